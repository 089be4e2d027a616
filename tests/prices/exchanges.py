"""Records one made-up exchange with a provider's real URL, which nothing is sent to."""

import json

import httpx
import pytest

import everycall
from tests.wire.samples import ASK, BEDROCK, CHAT, GEMINI, MESSAGES, RESPONSES, candidate, completion

GENERATE = f"{GEMINI}:generateContent"
CONVERSE = f"{BEDROCK}/converse".replace("4-5-v1", "4-5-20250929-v1")
SONNET = "claude-sonnet-4-5"


def recorded(url, reply, *, model="m", prices=None, headers=None, status=200, **fields):
    """The attempt, for a reply that is a JSON value or a list of a stream's frames."""
    streamed = isinstance(reply, list)
    body = b"".join(reply) if streamed else json.dumps(reply).encode()
    history = (
        {"input": "Hi"} if url.endswith(("/responses", "/embeddings")) else {"messages": ASK["messages"]}
    )
    if url.endswith("Content"):
        history = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    named = {} if "/model/" in url else {"model": model}
    transport = httpx.MockTransport(lambda _: httpx.Response(status, headers=headers, content=body))
    with everycall.record(prices=prices) as run, httpx.Client(transport=transport) as client:
        client.post(url, json={**named, "stream": streamed, **history, **fields})
    [attempt] = run.attempts
    return attempt


def dollars(amount):
    return pytest.approx(amount, rel=1e-9)


# Each of these is a URL and a reply with 1000 tokens in and 200 out.


def chat(model, url=CHAT, tier=None, **usage):
    counts = {"prompt_tokens": 1000, "completion_tokens": 200, **usage}
    return url, completion(model=model, usage=counts, service_tier=tier)


def response(model, *items, url=RESPONSES, tier=None, **usage):
    counts = {"input_tokens": 1000, "output_tokens": 200, **usage}
    return url, {
        "model": model,
        "status": "completed",
        "output": items,
        "usage": counts,
        "service_tier": tier,
    }


def message(model=SONNET, url=MESSAGES, *, fields=(), **usage):
    counts = {"input_tokens": 1000, "output_tokens": 200, **usage}
    reply = {"model": model, "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}
    return url, {**reply, "usage": counts, **dict(fields)}


def generated(model="gemini-2.5-flash", queries=None, sources=None, **usage):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 200, **usage}
    reply = candidate({"text": "Hi"}, finish="STOP", modelVersion=model, usageMetadata=counts)
    reply["candidates"][0]["groundingMetadata"] = {"webSearchQueries": queries, "groundingChunks": sources}
    return GENERATE, reply


def conversed(*blocks, url=CONVERSE, tier="default", **usage):
    counts = {"inputTokens": 1000, "outputTokens": 200, **usage}
    output = {"message": {"content": [*blocks, {"text": "Hi"}]}}
    return url, {"output": output, "stopReason": "end_turn", "usage": counts, "serviceTier": {"type": tier}}
