"""Costs, from the user's rates and from genai-prices."""

import tracemalloc
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from everycall._prices import Prices, price_file
from everycall._records.attempts import Usage
from everycall._wire.parsed import Billing, ModelUsage, Reply, Request

NOW = datetime(2026, 12, 1, 12, tzinfo=UTC).timestamp()
USAGE = Usage(1000, 100, 600, 90, 40)
OWN = {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 3}


def cost(
    model, usage=USAGE, *, provider="127.0.0.1", prices=None, reply=None, at=NOW, billing=None, **fields
):
    request = Request(**{"api": "openai.chat", "provider": provider, "model": model, **fields})
    found = Prices(prices).cost(
        request, Reply(outcome="ok", response_model=reply, usage=usage, billing=billing), at
    )
    return found and found.usd


def listed(model, provider, usage=USAGE, at=NOW, context=None, **units):
    counts = usage.to_dict()
    counts["output_reasoning_tokens"] = counts.pop("reasoning_tokens")
    price = genai_prices.calc_price(
        genai_prices.Usage(**{name: count for name, count in counts.items() if count is not None}, **units),
        model,
        provider_id=provider,
        genai_request_timestamp=datetime.fromtimestamp(at, UTC),
        price_context=context,
    )
    return pytest.approx(float(price.total_price))


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_agrees_with_genai_prices(provider):
    """Models cost what genai-prices says: at tier edges, on other dates and at other times of day."""
    step = 1 + len(provider.models) // 150
    for model in provider.models[::step]:
        if not (found := provider.find_model(model.id)):
            continue
        dated = isinstance(found.prices, list)
        for at in (
            (NOW, NOW - 11 * 3600, NOW + 4.5 * 3600 - 1, NOW + 4.5 * 3600, NOW - 5e7) if dated else (NOW,)
        ):
            rates = found.get_prices(datetime.fromtimestamp(at, UTC))
            by_token = (
                rates.input_mtok is not None or rates.output_mtok is not None or not any(vars(rates).values())
            )
            edges = [tier.start + past for tier in getattr(rates.input_mtok, "tiers", ()) for past in (0, 1)]
            for usage in (USAGE, *(Usage(edge, 100, 600, 90) for edge in edges)):
                expected = listed(model.id, provider.id, usage, at) if by_token else None
                assert cost(model.id, usage, provider=provider.id, at=at) == expected, model.id


@pytest.mark.parametrize(
    ("model", "provider", "same_as"),
    [
        ("gpt-4o-mini", "127.0.0.1", ("gpt-4o-mini", "openai")),
        ("anthropic/claude-sonnet-4-5", "proxy.test", ("claude-sonnet-4-5", "anthropic")),
        ("models/gemini-2.5-flash", "google", ("gemini-2.5-flash", "google")),
        ("us.amazon.nova-micro-v1:0", "127.0.0.1", ("us.amazon.nova-micro-v1:0", "aws")),
        (
            "arn:aws:bedrock:r:1:inference-profile/us.amazon.nova-micro-v1:0",
            "aws",
            ("us.amazon.nova-micro-v1:0", "aws"),
        ),
    ],
)
def test_by_name(model, provider, same_as):
    """A known model is priced by its name behind an unknown host, and under a prefix."""
    assert cost(model, provider=provider) == listed(*same_as)


def test_which_name():
    """The reply's model is tried first, then the request's; an unknown one has no cost."""
    assert cost("gpt-4o", reply="gpt-4o-mini") == listed("gpt-4o-mini", "openai")
    assert cost("gpt-4o", reply="novel") == listed("gpt-4o", "openai")
    assert cost("novel") is None
    assert cost(None) is None
    assert cost("claude-sonnet-4-5", provider="groq") is None


@pytest.mark.parametrize(
    ("rates", "usage", "millionths"),
    [
        (OWN, USAGE, 310 * 2 + 600 * 0.5 + 90 * 3 + 100 * 10),
        ({"input": Decimal(2), "output": 10}, USAGE, 1000 * 2 + 100 * 10),
        (OWN, Usage(7, 1, 163), 163 * 0.5 + 10),
        (OWN, Usage(2168, 0, 2161, 2161), 2161 * 3.5),
        ({"input": 0, "output": 0}, Usage(None, 5), 0),
        (OWN, Usage(1000, None), None),
        (OWN, Usage(None, 100), None),
        ({"input": 2}, USAGE, None),
    ],
)
def test_own_rates(rates, usage, millionths):
    """Each bucket is priced once and never below zero, and a part is not passed off as the whole."""
    expected = None if millionths is None else pytest.approx(millionths / 1e6)
    assert cost("gpt-4o", usage, prices={"GPT-4*": rates, "*": OWN}) == expected


def test_own_rates_come_first():
    """A pattern that matches either name beats the listed price, and one that does not leaves it."""
    prices = {"mine[1]": OWN}
    assert cost("mine[1]", reply="gpt-4o", prices=prices) == cost("x", prices={"*": OWN})
    assert cost("gpt-4o", prices=prices) == listed("gpt-4o", "openai")


def test_reply_known_to_have_no_output():
    """A missing output count is no obstacle where the provider's total shows that there was none."""
    priced = cost("gpt-4o", Usage(1000), prices={"*": OWN}, billing=Billing(no_output=True))
    assert priced == pytest.approx(0.002)


def test_embeddings_need_no_output():
    """An embedding is priced by its input."""
    model = "text-embedding-3-small"
    assert cost(model, Usage(1000), api="openai.embeddings") == listed(model, "openai", Usage(1000))
    assert cost(model, Usage(1000), api="openai.embeddings", prices={"*": OWN}) == pytest.approx(0.002)


@pytest.mark.parametrize(
    ("model", "provider", "context", "units"),
    [
        ("gpt-5", "openai", {"service_tier": "flex"}, {}),
        ("claude-sonnet-4-5", "anthropic", {}, {"cache_write_1h_tokens": 90, "web_searches": 2}),
        ("gemini-2.5-flash-image", "google", {}, {"output_image_tokens": 50}),
    ],
)
def test_billing(model, provider, context, units):
    """Service tiers, and counts with rates of their own, change the cost as genai-prices says."""
    billed = cost(model, provider=provider, billing=Billing(tuple(context.items()), tuple(units.items())))
    assert billed == listed(model, provider, context=context, **units)
    assert billed != listed(model, provider)


def test_contradictory_units():
    """Where a special count cannot be right, the standard rates stand."""
    billing = Billing(units=(("cache_write_1h_tokens", 5000),))
    assert cost("claude-sonnet-4-5", billing=billing) == listed("claude-sonnet-4-5", "anthropic")


def test_advisors():
    """An advisor's tokens are priced at its own rates, and an unpriced one leaves the cost unknown."""
    both = cost("gpt-4o-mini", billing=Billing(other_models=(ModelUsage("gpt-4o", USAGE),)))
    assert both == pytest.approx(cost("gpt-4o-mini") + cost("gpt-4o"))
    assert cost("gpt-4o-mini", billing=Billing(other_models=(ModelUsage("novel", USAGE),))) is None


@pytest.mark.parametrize(
    ("prices", "error", "message"),
    [
        ([], TypeError, "must be a mapping"),
        ({"m": 1}, TypeError, "model pattern to its rates"),
        ({1: OWN}, TypeError, "model pattern to its rates"),
        ({"m": {"prompt": 1}}, ValueError, "unknown key 'prompt'; use input, output"),
        ({"m": {"output": 1}}, ValueError, "needs an 'input' rate"),
        ({"m": {"input": "1"}}, TypeError, "must be a number"),
        ({"m": {"input": True}}, TypeError, "must be a number"),
        ({"m": {"input": -1}}, ValueError, "not negative"),
        ({"m": {"input": float("nan")}}, ValueError, "finite"),
    ],
)
def test_bad_rates(prices, error, message):
    """A mistake in `prices` raises at once, and says what to write."""
    with pytest.raises(error, match=message):
        Prices(prices)


def test_cache_is_bounded(monkeypatch):
    """Ever new model names do not grow memory."""
    # Searching the list is beside the point, and very slow while allocations are traced.
    monkeypatch.setattr(price_file, "providers", tuple)
    prices, request = Prices({"*": OWN}), Request(api="openai.chat")
    prices.rates(request, NOW, response_model="novel")
    tracemalloc.start()
    try:
        for number in range(10_000):
            prices.cost(request, Reply(outcome="ok", response_model=f"{number:0200}", usage=USAGE), NOW)
        assert tracemalloc.get_traced_memory()[0] < 2**20
    finally:
        tracemalloc.stop()
