"""The records that a sink has accepted and not yet written. The sink's lock guards it."""

from collections import deque

from msgspec import Struct

from everycall._records.memory import AnyRecord, Held, RecordMemory, is_final

MAX_RECORDS = 50_000
MAX_BYTES = 64 << 20
_BATCH_RECORDS = 4096
_BATCH_BYTES = 12 << 20


class QueuedRecord(Struct, gc=False):
    record: AnyRecord
    number: int
    """Counts the records that the sink has accepted. It tells apart two events that are otherwise equal."""
    repeated: bool
    """Another run in the store has this attempt too."""
    held: Held[AnyRecord]
    added_bytes: int


class Backlog:
    """First in, first out. When it is full, it is the newest records that are lost."""

    def __init__(self) -> None:
        self._queue: deque[QueuedRecord] = deque()
        self._memory = RecordMemory(share_above=MAX_BYTES // 4)
        self.accepted = 0

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def settled(self) -> int:
        """How many of the accepted records have left, written or not."""
        return self.accepted - len(self._queue)

    def is_half_full(self) -> bool:
        return len(self._queue) > MAX_RECORDS // 2 or self._memory.size > MAX_BYTES // 2

    def add(self, record: AnyRecord, repeated: bool) -> bool:
        """False if there is no room for it. An empty backlog has room for a record of any size."""
        memory, before = self._memory, self._memory.size
        held = memory.hold(record)
        if self._queue and (len(self._queue) >= MAX_RECORDS or memory.size > MAX_BYTES):
            memory.release(held)
            return False
        self._queue.append(QueuedRecord(held.record, self.accepted, repeated, held, memory.size - before))
        self.accepted += 1
        return True

    def oldest(self) -> list[QueuedRecord]:
        """The next batch, small enough for a short transaction. It stays here until it is settled."""
        batch, size = [], 0
        for queued in self._queue:
            batch.append(queued)
            size += queued.added_bytes
            if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
                break
        return batch

    def settle(self, count: int) -> None:
        for _ in range(count):
            self._memory.release(self._queue.popleft().held)

    def abandon(self) -> int:
        """Empty it, and return the number of records lost."""
        lost = sum(is_final(queued.record) for queued in self._queue)
        self._queue, self._memory = deque(), RecordMemory(share_above=MAX_BYTES // 4)
        return lost
