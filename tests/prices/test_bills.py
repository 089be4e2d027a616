"""List prices and own rates are right or absent, whatever else the reply says was billed."""

import pytest

from everycall._prices import Cost, Prices
from everycall._records.attempts import Usage
from everycall._wire.parsed import Billing, Reply, Request
from tests.prices.exchanges import SONNET, chat, conversed, dollars, generated, message, recorded, response
from tests.wire.samples import MESSAGES, RESPONSES, named

SEARCH = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
CLAUDE_RATES = {"*claude*": {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}}
TWO_MODELS = {"big": {"input": 10, "output": 50}, "small": {"input": 5, "output": 25}}
AWS = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
PERPLEXITY = "https://api.perplexity.ai/chat/completions"
XAI = "https://api.x.ai/v1/responses"
NOVA = f"{AWS}/us.amazon.nova-micro-v1:0/converse"


def cost(exchange, **options):
    return recorded(*exchange, **options).cost_usd


@pytest.mark.parametrize(
    ("with_tools", "without", "fee"),
    [
        (response("gpt-5", SEARCH, SEARCH), response("gpt-5"), 0.02),
        (response("gpt-5", {**SEARCH, "action": {"type": "open_page"}}), response("gpt-5"), 0),
        (response("gpt-5", {**SEARCH, "status": "failed"}), response("gpt-5"), 0),
        (response("gpt-5", {"type": "file_search_call"}), response("gpt-5"), 0.0025),
        (message(server_tool_use={"web_search_requests": 3}), message(), 0.03),
        (generated("gemini-2.5-pro", ["a", "b"]), generated("gemini-2.5-pro"), 0.035),
        (
            generated("gemini-3-flash-preview", ["a", "b", "a", ""]),
            generated("gemini-3-flash-preview"),
            0.028,
        ),
        (
            chat("sonar-deep-research", PERPLEXITY, num_search_queries=4),
            chat("sonar-deep-research", PERPLEXITY),
            0.02,
        ),
        (
            chat("sonar", PERPLEXITY, search_context_size="medium"),
            chat("sonar", PERPLEXITY, search_context_size="low"),
            0.003,
        ),
    ],
)
def test_tool_fees(with_tools, without, fee):
    """A provider's own tools add their fees to the tokens."""
    attempt = recorded(*with_tools)
    assert (attempt.cost_usd, attempt.unpriced_fees) == (dollars(cost(without) + fee), ())


@pytest.mark.parametrize("repeats_output", [True, False])
def test_streamed_tool_fees(repeats_output):
    """A stream's searches are billed once, whether or not its last event lists them again."""
    _, last = response("gpt-5", *[SEARCH] * 2 * repeats_output)
    items = [{"type": f"response.output_item.{stage}", "item": SEARCH} for stage in ("added", "done") * 2]
    events = named(*items, {"type": "response.completed", "response": last})
    assert cost((RESPONSES, events)) == dollars(cost(response("gpt-5")) + 0.02)


@pytest.mark.parametrize(
    ("exchange", "fee"),
    [
        (response("gpt-5", {"type": "code_interpreter_call"}), "code_execution"),
        (response("gpt-5", {"type": "image_generation_call"}), "image_generation"),
        (response("grok-4-0709", SEARCH, url=XAI), "web_search"),
        (response("grok-4-0709", {"type": "x_search_call"}, url=XAI), "x_search"),
        (generated(sources=[{"maps": {"title": "Oslo"}}]), "maps_search"),
        (chat("gpt-4o-search-preview"), "web_search"),
        (
            conversed({"toolUse": {"type": "server_tool_use", "name": "nova_grounding"}}, url=NOVA),
            "web_search",
        ),
    ],
)
def test_fee_without_a_price(exchange, fee):
    """The tokens are priced and the fee is named, until the user gives its price."""
    attempt = recorded(*exchange)
    assert attempt.cost_usd > 0 and attempt.unpriced_fees == (fee,)
    priced = recorded(*exchange, prices={"*": {"input": 1, "output": 5, fee: 30}})
    assert (priced.cost_usd, priced.unpriced_fees) == (dollars(0.032), ())


def test_own_rates_keep_every_part():
    """Own rates that name neither still pay for one-hour cache writes and for searches."""
    hour = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
    on_aws = {"cacheWriteInputTokens": 10_000, "cacheDetails": [{"ttl": "1h", "inputTokens": 10_000}]}
    assert cost(message(**hour), prices=CLAUDE_RATES) == dollars(0.066)
    assert cost(conversed(**on_aws), prices=CLAUDE_RATES) == dollars(0.066)
    assert cost(message(**hour), prices={"*": {"input": 3, "output": 15, "cache_write_1h": 5}}) == dollars(
        0.056
    )
    for model in (SONNET, "claude-not-listed-yet"):
        searched = message(model, server_tool_use={"web_search_requests": 3})
        assert cost(searched, prices=CLAUDE_RATES) == dollars(0.036)


def test_free_model_has_free_tools():
    """A model that the user serves under a maker's name does not pay the maker's fees."""
    attempt = recorded(*response("gpt-5", SEARCH), prices={"*": {"input": 0, "output": 0}})
    assert (attempt.cost_usd, attempt.unpriced_fees) == (0, ())


def fallback(declined_output, category=None):
    declined = {"type": "message", "model": "big", "input_tokens": 1000, "output_tokens": declined_output}
    answered = {"type": "fallback_message", "model": "small", "input_tokens": 1000, "output_tokens": 200}
    content = [{"type": "fallback", "trigger": {"category": category}}, {"type": "text", "text": "Hi"}]
    return message("small", iterations=[declined, answered], fields={"content": content})


@pytest.mark.parametrize(
    ("exchange", "bill"), [(fallback(100), 0.025), (fallback(0, "cyber"), 0.010), (fallback(0, "bio"), 0.020)]
)
def test_server_side_fallback(exchange, bill):
    """Each model is paid at its own rates, but for one that declined free of charge."""
    attempt = recorded(*exchange, model="big", prices=TWO_MODELS)
    assert (attempt.cost_usd, attempt.usage) == (dollars(bill), Usage(1000, 200))


def test_fallback_within_a_stream():
    """The answer is priced as the model that gave it, though the stream began under another's name."""
    start = {
        "type": "message_start",
        "message": {"model": "big", "content": [], "usage": {"input_tokens": 1000}},
    }
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": fallback(100)[1]["usage"]}
    exchange = MESSAGES, named(start, end, {"type": "message_stop"})
    assert cost(exchange, model="big", prices=TWO_MODELS) == dollars(0.025)
    assert cost(exchange, model="big", prices={"big": TWO_MODELS["big"]}) is None


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("output", "category", "bill"), [(0, None, 0), (0, "cyber", 0), (0, "bio", 0.003), (200, "cyber", 0.006)]
)
def test_refusal(output, category, bill, streamed):
    """A refusal before any output is free, unless its category is a billed one. Its usage is kept."""
    stop = {"stop_reason": "refusal", "stop_details": {"category": category}}
    url, reply = message(output_tokens=output, fields={"content": [], **stop})
    if streamed:
        start = {"type": "message_start", "message": {**reply, "stop_reason": None, "stop_details": None}}
        end = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": output}}
        reply = named(start, end, {"type": "message_stop"})
    attempt = recorded(url, reply)
    assert (attempt.cost_usd, attempt.usage) == (dollars(bill), Usage(1000, output))


@pytest.mark.parametrize(
    ("later", "usage"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, Usage(1500, 300, 500)),
        ({"input_tokens": 0}, Usage(1500, 300, 500)),
        ({"input_tokens": 1500, "cache_read_input_tokens": 0}, Usage(1500, 300, 0)),
        ({"input_tokens": 0, "cache_read_input_tokens": 1500}, Usage(1500, 300, 1500)),
    ],
)
def test_placeholder_counts(later, usage):
    """A stream's later 0 replaces a count only where the prompt's tokens are somewhere else."""
    _, start = message(output_tokens=1, cache_read_input_tokens=500)
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {**later, "output_tokens": 300},
    }
    assert recorded(MESSAGES, named({"type": "message_start", "message": start}, end)).usage == usage


@pytest.mark.parametrize("host", [AWS, "http://proxy.test/model"])
@pytest.mark.parametrize(
    ("bedrock_id", "name", "bill"),
    [
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929", 0.0060),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5-20250929", 0.0066),
        ("anthropic.claude-sonnet-4-6", "claude-sonnet-4-6", 0.0066),
    ],
)
def test_bedrock_scope(host, bedrock_id, name, bill):
    """Bedrock's id decides between the global and the regional price, on any host and API."""
    assert cost(message(name, f"{host}/{bedrock_id}/invoke"), anthropic_version="1") == dollars(bill)
    assert cost(conversed(url=f"{host}/{bedrock_id}/converse")) == dollars(bill)
    assert cost(chat(name, "http://proxy.test/chat/completions"), model=f"bedrock/{bedrock_id}") == dollars(
        bill
    )


@pytest.mark.parametrize(
    ("tiered", "standard", "factor"),
    [
        (generated(serviceTier="priority"), generated(), 1.8),
        (generated(serviceTier="flex"), generated(), 0.5),
        (generated(trafficType="ON_DEMAND_PRIORITY"), generated(), 1.8),
        (generated(trafficType="ON_DEMAND_FLEX"), generated(), 0.5),
        (generated(trafficType=4), generated(), 0.5),
        (generated(trafficType="ON_DEMAND"), generated(), 1),
        (generated(serviceTier="SERVICE_TIER_UNSPECIFIED"), generated(), 1),
        (chat("gpt-5", tier="flex"), chat("gpt-5"), 0.5),
        (response("gpt-5", tier="priority"), response("gpt-5"), 2),
        (message(service_tier="batch"), message(), 0.5),
        (message("claude-sonnet-4-6", inference_geo="us"), message("claude-sonnet-4-6"), 1.1),
        (conversed(url=NOVA, tier="flex"), conversed(url=NOVA), 0.5),
        (conversed(url=NOVA, tier="priority"), conversed(url=NOVA), 1.75),
    ],
)
def test_tiers(tiered, standard, factor):
    """A service tier changes the price of tokens by its published factor."""
    assert cost(tiered) == dollars(cost(standard) * factor)


@pytest.mark.parametrize(
    "exchange",
    [
        chat("gpt-3.5-turbo", tier="priority"),
        chat("gpt-5", tier="scale"),
        generated(trafficType="PROVISIONED_THROUGHPUT"),
        message(speed="fast"),
        conversed(tier="reserved"),
    ],
)
def test_tier_without_a_price(exchange):
    """A tier whose price is unknown is not passed off as the standard one."""
    attempt = recorded(*exchange)
    assert (attempt.usage, attempt.cost_usd, attempt.cost_source) == (Usage(1000, 200), None, None)


def priced(provider, model, usage, billing=None, own=None):
    request = Request(api="openai.chat", provider=provider, model=model)
    return Prices(own).cost(request, Reply(outcome="ok", usage=usage, billing=billing), 1.795e9)


@pytest.mark.parametrize("own", [None, {"*": {"input": 1, "output": 5}}])
@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-4o"),
        ("anthropic", SONNET),
        ("google", "gemini-2.5-pro"),
        ("mistral", "mistral-large-latest"),
    ],
)
def test_batch(provider, model, own):
    """A batch's tokens cost half, at list prices and at the user's own."""
    standard = priced(provider, model, Usage(1000, 200), own=own)
    assert priced(provider, model, Usage(1000, 200), Billing(batch=True), own).usd == dollars(
        standard.usd / 2
    )


def test_billed_counts():
    """Where a provider bills other counts than it used, those are priced."""
    found = priced("cohere", "command-a", Usage(510, 9), Billing(billed_usage=Usage(11, 7)))
    assert found.usd == dollars((11 * 2.5 + 7 * 10) / 1e6)


def test_billed_apiece():
    """Pages and searches are priced without tokens, where they have a price."""
    searches, own = Billing(units=(("rerank_searches", 2),)), {"rerank*": {"input": 0, "rerank_search": 2}}
    assert priced("cohere", "rerank-v3.5", None, searches, own) == Cost(0.004, "own")
    assert priced("cohere", "rerank-v5.0-pro", None, searches) is None
    assert (
        priced("mistral", "mistral-ocr-2505", None, Billing(units=(("input_document_pages", 3),))).usd
        == 0.003
    )


def test_cached_audio():
    """Each token is priced once, as text or audio, cached or not."""
    units = ("input_audio_tokens", 600), ("cache_audio_read_tokens", 200), ("output_audio_tokens", 150)
    found = priced("openai", "gpt-realtime", Usage(1000, 200, 300), Billing(units=units))
    assert found.usd == dollars((300 * 4 + 300 * 0.4 + 400 * 32 + 50 * 16 + 150 * 64) / 1e6)
