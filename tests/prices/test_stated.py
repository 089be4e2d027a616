"""Costs that a reply, or a gateway's header, states."""

import pytest

import everycall
from everycall._prices import Prices
from tests.prices.exchanges import SONNET, chat, dollars, message, recorded, response
from tests.support.corpus import each_further_exchange
from tests.wire.samples import ask, chunk, data
from tests.wire.test_corpus import read

OPENROUTER = "https://openrouter.ai/api/v1"
ROUTED = {"cost": 0.0042, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.0042}}
GATEWAY = "http://gateway.test/v1"
HEADER = "x-litellm-response-cost"


@pytest.mark.parametrize(
    "exchange",
    [
        chat("openrouter/auto", f"{OPENROUTER}/chat/completions", **ROUTED),
        response("openrouter/auto", url=f"{OPENROUTER}/responses", **ROUTED),
        message("openrouter/auto", f"{OPENROUTER}/messages", **ROUTED),
        (f"{OPENROUTER}/embeddings", {"data": [], "usage": {"prompt_tokens": 3, **ROUTED}}),
        (f"{OPENROUTER}/chat/completions", data(chunk({"content": "Hi"}, "stop", usage=ROUTED))),
        chat("gpt-4o", cost=0.0002, is_byok=True, cost_details={"upstream_inference_cost": 0.004}),
        chat("grok-4.3", "https://api.x.ai/v1/chat/completions", cost_in_usd_ticks=42_000_000),
        chat("sonar", "https://api.perplexity.ai/chat/completions", cost={"total_cost": 0.0042}),
    ],
)
def test_stated_cost(exchange):
    """What the reply states beats the list. The upstream cost is added only with the user's own key."""
    attempt = recorded(*exchange)
    assert (attempt.cost_usd, attempt.cost_source) == (dollars(0.0042), "stated")
    assert attempt.estimated_cost_usd is None


@pytest.mark.parametrize(
    "exchange",
    [message("team-default", f"{GATEWAY}/messages"), chat("gpt-4o", f"{GATEWAY}/chat/completions")],
)
def test_gateway_header(exchange):
    """A gateway's header prices an alias that no list has, and beats the list."""
    attempt = recorded(*exchange, headers={HEADER: "0.0042"})
    assert (attempt.cost_usd, attempt.cost_source) == (0.0042, "stated")


@pytest.mark.parametrize("value", ["0", "0.0", "None", "", "nan", "inf", "-1"])
def test_header_that_is_no_cost(value):
    """A gateway that does not know the cost leaves it to the list."""
    attempt = recorded(*message(SONNET, f"{GATEWAY}/messages"), headers={HEADER: value})
    assert (attempt.cost_usd, attempt.cost_source) == (dollars(0.006), "list")


@pytest.mark.parametrize(
    "usage",
    [{"cost_in_usd_ticks": 0}, {"cost": 0}, {"cost": -1}, {"cost": "free"}, {"cost": 0.1, "is_byok": True}],
)
def test_field_that_is_no_cost(usage):
    """A placeholder, a bad value and half a bill are not believed, and the counts are still read."""
    attempt = recorded(*chat("gpt-4o", **usage))
    assert (attempt.cost_usd, attempt.cost_source) == (dollars(0.0045), "list")


def test_free_model():
    """OpenRouter's 0 is believed."""
    attempt = recorded(*chat("openai/gpt-4o", f"{OPENROUTER}/chat/completions", cost=0, is_byok=False))
    assert (attempt.cost_usd, attempt.cost_source) == (0, "stated")


def test_own_rates_come_first():
    """The user's rates beat a stated cost, unless they cannot price the reply."""
    own = recorded(*chat("gpt-4o", **ROUTED), prices={"gpt*": {"input": 1, "output": 5}})
    assert (own.cost_usd, own.cost_source) == (dollars(0.002), "own")
    for prices in ({"gpt*": {"input": 1}}, {"other": {"input": 1, "output": 5}}):
        assert recorded(*chat("gpt-4o", **ROUTED), prices=prices).cost_source == "stated"


def test_reported_cost():
    """A cost given to `report()` is the user's own."""
    with everycall.record() as run, everycall.attempt(model="gpt-4o") as attempt:
        attempt.report(usage=everycall.Usage(1000, 200), cost_usd=0.5)
    assert [(each.cost_usd, each.cost_source) for each in run.attempts] == [(0.5, "own")]


@each_further_exchange("cost")
def test_recorded_costs(exchange):
    """Each real reply that states its cost is priced at it, and a 0 that is no price is not believed."""
    cost = Prices().cost(ask(exchange.url, exchange.request_body), read(exchange), 1.79e9)
    if exchange.expected.get("cost_is_not_zero"):
        assert cost.source == "list" and cost.usd > 0
    else:
        assert (cost.usd, cost.source) == (pytest.approx(exchange.expected["cost_usd"], rel=0.005), "stated")
