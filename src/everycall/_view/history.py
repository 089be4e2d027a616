"""Finds an attempt's previous call, and what is new since.

Conversations interleave, so the previous call is not simply the one before. It is the earlier call, of
the same session and side task, that shares the most messages; of equals, the latest. Messages are compared
as a multiset, which also follows a sliding window, a compacted history and a changing first message.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import TypedDict

from everycall._records.attempts import Attempt
from everycall._records.conversation import Message
from everycall._wire.conversation import read_message

_MOST_CANDIDATES = 8


@dataclass(frozen=True, eq=False)
class EarlierCall:
    attempt: Attempt
    message_ids: list[int]


class Difference(TypedDict):
    """How an attempt's prompt differs from that of its previous call, whose attempt has the id `id`."""

    id: str
    new: list[int]
    """Indexes into the attempt's messages."""
    dropped: int
    """How many messages are no longer sent."""
    system_changed: bool


class History:
    """Remembers calls, which must be added in start order."""

    def __init__(self) -> None:
        ids: dict[Message, int] = {}
        # Messages that say the same have one id, however they are written and wherever a cache marker is.
        self._id = cache(
            lambda api, data: ids.setdefault(read_message(api, data).without_cache_markers(), len(ids))
        )
        # For each session and side task, the latest call that sent each message.
        self._senders: dict[tuple[str | None, str | None], dict[int, EarlierCall]] = defaultdict(dict)

    def _message_ids(self, attempt: Attempt) -> list[int]:
        return [self._id(attempt.api, data) for data in attempt.encoded.messages or ()]

    def add(self, attempt: Attempt) -> None:
        call = EarlierCall(attempt, self._message_ids(attempt))
        self._senders[attempt.session_id, attempt.aux_task].update(dict.fromkeys(call.message_ids, call))

    def previous(self, attempt: Attempt) -> EarlierCall | None:
        ids = self._message_ids(attempt)
        senders = self._senders[attempt.session_id, attempt.aux_task]
        votes = Counter(filter(None, map(senders.get, ids)))
        wanted = set(ids)
        return max(
            (call for call, _ in votes.most_common(_MOST_CANDIDATES)),
            key=lambda call: (len(wanted.intersection(call.message_ids)), call.attempt.started_at),
            default=None,
        )

    def difference(self, attempt: Attempt, previous: EarlierCall) -> Difference:
        ids, before = self._message_ids(attempt), previous.message_ids
        start = len(before) if ids[: len(before)] == before else 0
        unmatched = Counter(before[start:])
        new = []
        for index, message_id in enumerate(ids[start:], start):
            if unmatched[message_id]:
                unmatched[message_id] -= 1
            else:
                new.append(index)
        system_changed = attempt.system_prompt != previous.attempt.system_prompt
        return Difference(
            id=previous.attempt.id, new=new, dropped=unmatched.total(), system_changed=system_changed
        )
