"""Recorded provider traffic, read from ../shared/wire and ../shared/wire-more when they are there."""

import base64
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "wire"
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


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
        found = {
            "response_model": result.response_model,
            **{name: getattr(result.usage, name, None) for name in _COUNTS},
            "provider_finish_reason": result.provider_finish_reason,
            "text": result.text,
            "tool_calls": [call.name for call in result.tool_calls],
            "error": result.outcome != "ok",
        }
        assert found == {name: self.expected[name] for name in found}

    def check_whole_reply(self, result):
        """As `check`, and also the reasoning, the refusal and the tools that the provider ran."""
        self.check(result)
        if not self.expected["error"]:
            assert _without_spaces(result.reasoning) == _without_spaces(self.expected["reasoning"])
            assert result.refusal == self.expected["refusal"]
            if "server_tool_calls" in self.expected:
                assert len(result.server_tool_calls) == self.expected["server_tool_calls"]


def _without_spaces(text):
    return text and "".join(text.split())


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


def each_exchange(*patterns, streams_only=False):
    """Parametrise a test's `exchange` argument, or skip the test. `disputed.ndjson` has the unclear ones."""
    absent = pytest.mark.skip(reason="the recorded traffic in ../shared/wire is absent")
    exchanges = (each for pattern in patterns or ["*.jsonl"] for each in load(pattern))
    chosen = (each for each in exchanges if not streams_only or (each.stream and each.status == 200))
    cases = [pytest.param(exchange, id=exchange.id) for exchange in chosen]
    return pytest.mark.parametrize("exchange", cases or [pytest.param(None, marks=absent)])


def each_further_exchange(*groups, streams_only=False):
    """As `each_exchange`, for these files of wire-more, named without their extension."""
    return each_exchange(*(f"../wire-more/{group}.jsonl" for group in groups), streams_only=streams_only)


def each_sequence(*kinds):
    """Parametrise a test's `sequence` argument with wire-more's sessions of these kinds, or skip the test."""
    absent = pytest.mark.skip(reason="the recorded traffic in ../shared/wire-more is absent")
    path = FOLDER.parent / "wire-more" / "sequences.ndjson"
    rows = map(json.loads, path.read_bytes().splitlines() if path.exists() else ())
    cases = [pytest.param(row, id=row["id"]) for row in rows if row["kind"] in kinds]
    return pytest.mark.parametrize("sequence", cases or [pytest.param(None, marks=absent)])
