"""Recorded sessions of real providers, played through a tapped transport."""

import httpx
import pytest

import everycall
from tests.support import corpus

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens")


@corpus.each_sequence("background", "batch")
def test_each_finished_call_counts_once(sequence):
    with everycall.record() as run:
        for exchange in sequence["exchanges"]:
            sent, got = exchange["request"], exchange["response"]
            reply = httpx.Response(got["status"], headers=got["headers"], content=got["body"].encode())
            with httpx.Client(transport=httpx.MockTransport(lambda _, reply=reply: reply)) as client:
                client.request(sent["method"], sent["url"], content=sent.get("body") or None)
    for attempt, expected in zip(run.attempts, sequence["expected"]["calls"], strict=True):
        found = {
            "custom_id": attempt.params.get("custom_id"),
            "response_model": attempt.response_model,
            "text": attempt.text,
            "tool_calls": [call.name for call in attempt.tool_calls],
            "cost_usd": pytest.approx(attempt.cost_usd, rel=0.005),
            **{name: getattr(attempt.usage, name) for name in COUNTS},
        }
        assert {name: found[name] for name in expected} == expected
        assert attempt.cost_usd > 0
