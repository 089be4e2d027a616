"""Finds an attempt's previous call, and what is new since.

Conversations interleave, so the previous call is not simply the one before. It is the earlier call, of
the same session and side task, that shares the most messages; of equals, the latest. Messages are compared
as a multiset, which also follows a sliding window, a compacted history and a changing first message.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

from everycall._records.attempts import Attempt

_MOST_CANDIDATES = 8
# Agents move these markers along the history from call to call; the message itself is not new.
_CACHE_MARKER = re.compile(
    rb',\s*"cache_control":\s*\{[^{}]*\}|"cache_control":\s*\{[^{}]*\},\s*|,\s*\{"cachePoint":\s*\{[^{}]*\}\}'
)


def _without_cache_markers(message: bytes) -> bytes:
    return _CACHE_MARKER.sub(b"", message) if b'"cache' in message else message


@dataclass(frozen=True, eq=False)
class Call:
    attempt: Attempt
    keys: list[bytes]


class History:
    """Remembers calls, which must be added in start order."""

    def __init__(self) -> None:
        self._key = cache(_without_cache_markers)
        self._last_sender: dict[tuple[str | None, str | None], dict[bytes, Call]] = defaultdict(dict)

    def _keys(self, attempt: Attempt) -> list[bytes]:
        return list(map(self._key, attempt.encoded.messages or ()))

    def add(self, attempt: Attempt) -> None:
        call = Call(attempt, self._keys(attempt))
        self._last_sender[attempt.session_id, attempt.aux_task].update(dict.fromkeys(call.keys, call))

    def previous(self, attempt: Attempt) -> Call | None:
        keys = self._keys(attempt)
        senders = self._last_sender[attempt.session_id, attempt.aux_task]
        votes = Counter(filter(None, map(senders.get, keys)))
        wanted = set(keys)
        return max(
            (call for call, _ in votes.most_common(_MOST_CANDIDATES)),
            key=lambda call: (len(wanted.intersection(call.keys)), call.attempt.started_at),
            default=None,
        )

    def difference(self, attempt: Attempt, previous: Call) -> dict[str, Any]:
        """`new` holds indexes into the attempt's messages; `dropped` counts those no longer sent."""
        keys = self._keys(attempt)
        start = len(previous.keys) if keys[: len(previous.keys)] == previous.keys else 0
        unmatched = Counter(previous.keys[start:])
        new = []
        for index, key in enumerate(keys[start:], start):
            if unmatched[key]:
                unmatched[key] -= 1
            else:
                new.append(index)
        return {
            "id": previous.attempt.id,
            "new": new,
            "dropped": unmatched.total(),
            "system_changed": attempt.system_prompt != previous.attempt.system_prompt,
        }
