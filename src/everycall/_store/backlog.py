"""The records that a sink has accepted and not yet written. The sink's lock guards it."""

from collections import deque
from itertools import islice

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.steps import Step

Record = Attempt | Step | FallbackEvent
Entry = tuple[Record, int]
"""With an event goes its number. With an attempt goes 1 if another run in the store has it too, else 0."""

MAX_RECORDS = 50_000
MAX_BYTES = 64 << 20
_BATCH_RECORDS = 4096
_RECORD_BYTES = 1000
_TOOL_CALL_BYTES = 200


class Backlog:
    """First in, first out. When it is full, it is the newest records that are lost.

    Attempts share most of their content, which is weighed once for each generation: the records that
    arrive while the writer is busy with earlier ones. A generation's weight is freed with its last record.
    """

    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self.accepted = 0
        self.settled = 0
        self._bytes = 0
        self._generations: deque[tuple[int, int]] = deque()
        self._newest_bytes = 0
        self._newest_parts: set[int] = set()

    def __len__(self) -> int:
        return len(self._entries)

    def is_half_full(self) -> bool:
        return len(self._entries) > MAX_RECORDS // 2 or self._bytes > MAX_BYTES // 2

    def add(self, entries: list[Entry], at_most: int | None) -> int:
        """Return the number of records lost for want of room."""
        # A bound that counts shared content again for each attempt is harmless with room to spare.
        has_places = len(self._entries) + len(entries) <= MAX_RECORDS
        if at_most is not None and has_places and self._bytes + at_most < MAX_BYTES // 4:
            self._accept(entries, at_most)
            return 0
        lost = 0
        for entry in entries:
            record, held = entry[0], self._newest_parts
            try:
                new = [part for part in _shared(record) if id(part) not in held]
                weight = _own_weight(record) + sum(map(len, new))
            except TypeError:  # A field is not of its type.
                lost += 1
                continue
            if self._entries and (len(self._entries) >= MAX_RECORDS or self._bytes + weight > MAX_BYTES):
                lost += is_final(record)
            else:
                held.update(map(id, new))
                self._accept([entry], weight)
        return lost

    def _accept(self, entries: list[Entry], weight: int) -> None:
        self._entries += entries
        self.accepted += len(entries)
        self._newest_bytes += weight
        self._bytes += weight

    def oldest(self) -> list[Entry]:
        """The next batch. It stays here until it is settled."""
        if not self._generations and self._entries:
            self._generations.append((self.accepted, self._newest_bytes))
            self._newest_bytes = 0
            self._newest_parts = set()
        count = self._generations[0][0] - self.settled if self._generations else 0
        return list(islice(self._entries, min(count, _BATCH_RECORDS)))

    def settle(self, count: int) -> None:
        for _ in range(count):
            self._entries.popleft()
        self.settled += count
        if self._generations and self._generations[0][0] <= self.settled:
            self._bytes -= self._generations.popleft()[1]

    def abandon(self) -> int:
        """Empty it for good, and return the number of records lost."""
        lost = sum(is_final(record) for record, _ in self._entries)
        self._entries.clear()
        self._newest_parts.clear()
        return lost


def is_final(record: Record) -> bool:
    """A start does not count as a loss of its own, since the end holds all that it did."""
    return getattr(record, "outcome", None) != "running"


def _shared(record: Record) -> tuple[bytes | str, ...]:
    """The content that other records may hold too."""
    if not isinstance(record, Attempt):
        return ()
    encoded = record.encoded
    return (*(encoded.messages or ()), *encoded.tools, encoded.params, record.system_prompt or "")


def _own_weight(record: Record) -> int:
    if isinstance(record, Attempt):
        encoded = record.encoded
        weight = 8 * len(encoded.messages or ()) + len(encoded.attributes) + len(record.text or "")
        for call in record.tool_calls:
            weight += _TOOL_CALL_BYTES + len(call.arguments or "")
    else:
        weight = len(record.encoded_attributes) if isinstance(record, Step) else 0
    return _RECORD_BYTES + weight + len(getattr(record, "error", None) or "")
