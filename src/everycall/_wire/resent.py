"""Reads a request whose history was read before, in a time that follows only what is new.

A body that begins with the very bytes of an earlier one, up to the end of one of its messages, has the same
messages up to there. So they are cut out, the rest is decoded, and the earlier ones are put back.
"""

from collections import deque

from msgspec import Raw
from xxhash import xxh3_64_intdigest

from everycall._records.cache import Cache
from everycall._wire import repair
from everycall._wire.apis.fields import FIELDS, Fields

MAX_BYTES = 16 * 2**20
_MAX_HISTORIES = 64
_MAX_SEEN = 128
_LEAST_BYTES = 16 * 1024
_UNSETTLED_MESSAGES = 3
"""The last few may yet change, as when a client moves its cache marker."""
_MOST_NEW_MESSAGES = 16
"""A history that has grown by more is read whole again, and remembered anew."""


class KnownHistory:
    """The leading messages of an earlier request."""

    def __init__(self, body: bytes, field: str, messages: list[Raw], cut_from: int, cut_to: int) -> None:
        self.messages, self.size = messages, len(body)
        self._start, self._field, self._cut_from = memoryview(body)[:cut_to], field, cut_from

    def begins(self, body: bytes) -> bool:
        return body.startswith(self._start)

    def read_fields(self, body: bytes) -> Fields | None:
        """What `FIELDS.read` gives for a body that this `begins`."""
        fields = _read_without(body, self._cut_from, len(self._start))
        history = fields.get(self._field) if fields else None
        if type(history) is not list or history[:1] != self.messages[:1]:
            return FIELDS.read(repair.valid_utf8(body))
        history[:1] = self.messages
        return fields


class KnownHistories:
    """Those of the latest long requests."""

    def __init__(self) -> None:
        self._newest_first: deque[KnownHistory] = deque()
        self._size = 0
        self._seen: Cache[int, bool] = Cache(_MAX_SEEN)

    def find(self, body: bytes) -> KnownHistory | None:
        for known in self._newest_first if len(body) >= _LEAST_BYTES else ():
            if known.begins(body):
                return known
        return None

    def note(self, body: bytes, messages: list[Raw], known: KnownHistory | None) -> None:
        """Learn from a request that has been read. `known` is what `find` gave for it."""
        if known is not None:
            # Its messages point into the earlier body, so the next request is read whole.
            if len(messages) - len(known.messages) > _MOST_NEW_MESSAGES + _UNSETTLED_MESSAGES:
                self._forget(known)
        elif self._is_worth_knowing(body, messages) and (new := _history_in(body, messages)):
            self._newest_first.appendleft(new)
            self._size += new.size
            while len(self._newest_first) > _MAX_HISTORIES or self._size > MAX_BYTES:
                self._forget(self._newest_first[-1])

    def _is_worth_knowing(self, body: bytes, messages: list[Raw]) -> bool:
        """Only a history that has been resent once is, which its second message tells well enough."""
        if not _LEAST_BYTES <= len(body) <= MAX_BYTES // 4 or len(messages) < _UNSETTLED_MESSAGES + 2:
            return False
        is_resent = bool(self._seen.get(key := xxh3_64_intdigest(messages[1])))
        self._seen.put(key, True)
        return is_resent

    def _forget(self, known: KnownHistory) -> None:
        self._newest_first.remove(known)
        self._size -= known.size


def _history_in(body: bytes, messages: list[Raw]) -> KnownHistory | None:
    """Work out where the settled messages stand, all but the first, and check that by cutting them out."""
    settled, rest = messages[:-_UNSETTLED_MESSAGES], messages[-_UNSETTLED_MESSAGES:]
    if (first_at := body.find(settled[0])) < 0:
        return None
    cut_from = first_at + len(settled[0])
    separator = body.find(settled[1], cut_from) - cut_from
    cut_to = cut_from + sum(map(len, settled[1:])) + separator * (len(settled) - 1)
    if separator < 0 or cut_to - cut_from < len(body) // 4:
        return None
    for field, value in (_read_without(body, cut_from, cut_to) or {}).items():
        if type(value) is list and value == [settled[0], *rest]:
            return KnownHistory(body, field, settled, cut_from, cut_to)
    return None


def _read_without(body: bytes, start: int, end: int) -> Fields | None:
    return FIELDS.read(repair.valid_utf8(body[:start] + body[end:]))
