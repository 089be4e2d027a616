"""Estimates for replies without usage."""

import base64
import json
import random

import pytest

from everycall._prices import estimate_input_tokens, estimate_output_tokens
from everycall._wire.parsed import Reply
from tests.prices.exchanges import chat, dollars, recorded
from tests.wire.samples import CHAT, MESSAGES, RESPONSES, ask, chunk, data

# Ten tokens, with OpenAI's tokenisers.
SENTENCE = "The quick brown fox jumps over the lazy dog. "
STREAM = [*data(chunk({"content": SENTENCE * 20}, "stop")), b"data: [DONE]\n\n"]


def asked(content, model="gpt-4o", url=CHAT, dumps=json.dumps, **fields):
    return ask(
        url, dumps({"model": model, "messages": [{"role": "user", "content": content}], **fields}).encode()
    )


def test_stream_without_usage():
    """The estimate stands apart: usage and cost stay unknown."""
    attempt = recorded(CHAT, STREAM, model="gpt-4o", messages=[{"role": "user", "content": SENTENCE * 100}])
    assert (attempt.usage, attempt.cost_usd, attempt.cost_source) == (None, None, None)
    assert attempt.estimated_cost_usd == pytest.approx((1000 * 2.5 + 200 * 10) / 1e6, rel=0.1)


def test_own_rates():
    """An estimate uses the user's rates."""
    attempt = recorded(CHAT, STREAM, prices={"m": {"input": 0, "output": 1e6}})
    assert attempt.estimated_cost_usd == dollars(201)


@pytest.mark.parametrize(
    ("exchange", "options"),
    [
        (chat("gpt-4o"), {}),
        ((CHAT, STREAM), {"model": "unlisted"}),
        ((CHAT, {"error": {"message": "Slow down."}}), {"status": 429}),
        ((CHAT, data({"error": {"message": "Overloaded."}})), {}),
        ((RESPONSES, {"status": "queued", "output": []}), {}),
    ],
    ids=["usage", "no price", "rejected", "failed at once", "queued"],
)
def test_no_estimate(exchange, options):
    """There is no guess beside a count, without a price, or for work that was not done."""
    assert recorded(*exchange, **{"model": "gpt-4o", **options}).estimated_cost_usd is None


def test_spelling_of_json_does_not_count():
    """Indentation, escapes and blocks change the bytes but hardly the estimate."""
    text = '東京は日本の首都です。\n{"a": 1}' * 20
    plain = estimate_input_tokens(asked(text, dumps=lambda body: json.dumps(body, ensure_ascii=False)))
    blocks = asked([{"type": "text", "text": text}], dumps=lambda body: json.dumps(body, indent=8))
    assert estimate_input_tokens(blocks) == pytest.approx(plain, abs=3)


def test_system_prompt_counts_once():
    """A system prompt weighs the same as a field and as a message."""
    system, user = SENTENCE * 100, {"role": "user", "content": "Hi"}
    as_message = ask(CHAT, {"model": "gpt-4o", "messages": [{"role": "system", "content": system}, user]})
    as_field = asked("Hi", url=MESSAGES, system=system)
    assert estimate_input_tokens(as_message) == pytest.approx(estimate_input_tokens(as_field), abs=3)


def test_base64_is_not_text():
    """An image counts the same at any size, and a signature not at all."""
    blob = base64.b64encode(random.Random(0).randbytes(300_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{blob}"}}
    assert estimate_input_tokens(asked([image])) == pytest.approx(1000, abs=20)
    assert estimate_input_tokens(asked([{"type": "thinking", "signature": blob}])) < 20


def test_output():
    """Reasoning counts, shown or not, and a reply that hit its limit has that many tokens."""

    def tokens(request, **fields):
        return estimate_output_tokens(request, Reply(outcome="ok", text=SENTENCE, **fields))

    plain = tokens(asked("Hi"))
    assert tokens(asked("Hi"), reasoning=SENTENCE * 3) == plain + 30
    assert tokens(asked("Hi", "o3")) > 2 * plain
    assert tokens(asked("Hi", "gpt-5", reasoning_effort="minimal")) == plain
    assert tokens(asked("Hi", max_tokens=77), finish_reason="length") == 77
