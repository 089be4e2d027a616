"""Recorded provider traffic, read from ../shared/wire when that folder is there."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "wire"
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
_NOT_READ_YET = ("reasoning", "refusal", "server_tool_calls")


@dataclass(frozen=True)
class Exchange:
    id: str
    api: str
    stream: bool
    url: str
    request_headers: dict
    request_body: bytes
    status: int
    headers: dict
    body: bytes
    expected: dict

    def check(self, result):
        """Assert that a parsed reply, or an attempt, has this exchange's expected values."""
        if self.expected["error"]:
            assert result.outcome == "error"
            return
        assert result.incomplete is None
        assert {
            "response_model": result.response_model,
            **{name: getattr(result.usage, name, None) for name in _COUNTS},
            "provider_finish_reason": result.provider_finish_reason,
            "text": result.text,
            "tool_calls": [call.name for call in result.tool_calls],
            "error": result.outcome != "ok",
        } == {name: value for name, value in self.expected.items() if name not in _NOT_READ_YET}


def _body(side):
    return base64.b64decode(side["body_base64"]) if "body_base64" in side else side["body"].encode()


@cache
def load(pattern="*.jsonl"):
    """The exchanges in the files that match; none where the folder is absent."""
    rows = [
        json.loads(line) for path in sorted(FOLDER.glob(pattern)) for line in path.read_bytes().splitlines()
    ]
    return tuple(
        Exchange(
            row["id"],
            row["api"],
            row["stream"],
            row["request"]["url"],
            row["request"]["headers"],
            _body(row["request"]),
            row["response"]["status"],
            row["response"]["headers"],
            _body(row["response"]),
            row["expected"],
        )
        for row in rows
    )


def each_exchange(pattern="*.jsonl", streams_only=False):
    """Parametrise a test's `exchange` argument, or skip the test. `disputed.ndjson` has the unclear ones."""
    absent = pytest.mark.skip(reason="the recorded traffic in ../shared/wire is absent")
    chosen = (each for each in load(pattern) if not streams_only or (each.stream and each.status == 200))
    cases = [pytest.param(exchange, id=exchange.id) for exchange in chosen]
    return pytest.mark.parametrize("exchange", cases or [pytest.param(None, marks=absent)])
