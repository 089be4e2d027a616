"""The calling thread's side of a recording: a bounded way into the worker's queue.

When the backlog is full, new work is refused whole and counted. News of work already accepted is never
refused, so every start that the worker sees gets its end. There is no worker until there is work.
"""

import itertools
from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any, Protocol

from everycall._runtime import native
from everycall._runtime.context import Listener, PrivacyRules
from everycall._runtime.guard import fault
from everycall._runtime.native import monotonic

if TYPE_CHECKING:
    from everycall._recording.work_items import WorkItem
    from everycall._runtime.queues import WorkerQueue

MAX_BACKLOG_BYTES = 256 * 2**20
_HURRY_BYTES = 8 * 2**20
_OVERHEAD_BYTES = 1024
_LOOK_EVERY_S = 0.002
_GIVE_WAY_S = 0.0001
_CALLER_WORKS_S = 0.05
"""How long a caller does the worker's job, where no thread can start."""


class Worker(Protocol):
    """What the inbox needs of the pipeline behind it."""

    item_type: "type[WorkItem]"

    @property
    def observers(self) -> Container[object]: ...

    def flush(self) -> bool: ...

    def due_in_s(self) -> float:
        """How long before our threads may be late. Negative if they are."""


class Inbox:
    """A task's context may keep an inbox long after its recording, so a closed one refers to nothing."""

    def __init__(self, run_id: str, rules: PrivacyRules, *, heeds_others: bool = False) -> None:
        """With `heeds_others`, work is also held to the rules of every other recording that sees it."""
        self.run_id, self.rules, self._heeds_others = run_id, rules, heeds_others
        self.close()
        self.refused = 0

    def open(self, start_worker: Callable[[], object]) -> None:
        """The first work calls `start_worker`, which must `connect` one."""
        self._start_worker: Callable[[], object] | None = start_worker
        self._queue: WorkerQueue[WorkItem] | None = None
        self._worker: Worker | None = None
        self._refusing = native.RLock()
        self._bytes_in = self._bytes_out = self.refused = 0
        self._next_look = 0.0
        self._accepted = itertools.count()  # Unlike `+= 1`, exact across threads without a lock.
        self.is_open = True

    def connect(self, queue: "WorkerQueue[WorkItem]", worker: Worker) -> None:
        """No other thread may `close` it meanwhile."""
        if self.is_open:
            self._item = worker.item_type
            self._worker, self._queue = worker, queue

    def close(self) -> None:
        self.is_open, self._queue, self._worker, self._start_worker = False, None, None, None

    def count_accepted(self) -> int:
        """How many starts it took in all. Ask once, after closing it."""
        return next(self._accepted)

    def observes(self, observer: object) -> bool:
        return (worker := self._worker) is not None and observer in worker.observers

    def flush(self) -> None:
        if (worker := self._worker) is not None:
            worker.flush()

    def start(self, work: Any, size: int, among: tuple[Listener, ...]) -> bool:
        queue = self._queue
        if queue is None and (queue := self._queue_for_first(work, among)) is None:
            return False
        backlog = self._bytes_in - self._bytes_out
        if backlog > _HURRY_BYTES:
            queue.hurry()
            if backlog > MAX_BACKLOG_BYTES and len(queue):
                with self._refusing:
                    self.refused += 1
                return False
        size += _OVERHEAD_BYTES
        self._bytes_in += size
        next(self._accepted)
        rules = _strictest(among) if self._heeds_others and len(among) > 1 else None
        queue.put(self._item(work, True, size, rules))
        if monotonic() > self._next_look:
            self._give_way()
        return True

    def _queue_for_first(self, work: Any, among: tuple[Listener, ...]) -> "WorkerQueue[WorkItem] | None":
        began = monotonic()
        queue = self._first_queue()
        if queue is None and self.is_open:
            with self._refusing:
                self.refused += 1
        elif queue is not None and among[0] is self and hasattr(work, "postpone"):
            # Importing the worker's code has held the work up, and is no part of its duration.
            work.postpone(monotonic() - began)
        return queue

    def _first_queue(self) -> "WorkerQueue[WorkItem] | None":
        if (start_worker := self._start_worker) is not None:
            try:
                start_worker()
            except Exception:
                fault("starting a recording's worker")
        return self._queue

    def _give_way(self) -> None:
        """Let our threads have the GIL if they are late.

        A thread that drops the GIL often and only for an instant, as the openai SDK does for each request
        id, restarts the interpreter's fairness timer each time. Unless it also waits for real, it can
        keep our threads from running for seconds.
        """
        due_in_s = 0.0 if (worker := self._worker) is None else worker.due_in_s()
        if due_in_s < 0:
            native.sleep(_GIVE_WAY_S)
        self._next_look = monotonic() + max(due_in_s, _LOOK_EVERY_S)

    def update(self, work: Any, size: int = 0) -> None:
        queue = self._queue
        if queue is not None or (queue := self._first_queue()) is not None:
            self._bytes_in += size
            if not queue.put(self._item(work, False, size)):
                # Python 3.12 starts no thread once the main one has ended, and others may go on for hours.
                queue.mark(monotonic() + _CALLER_WORKS_S)

    def handled(self, size: int, *, holds_more: bool) -> None:
        """The worker has let go of `size` bytes. With `holds_more`, it is in the middle of a batch."""
        # Threads add without a lock, so the count may drift; an empty queue sets it right.
        self._bytes_out = self._bytes_out + size if holds_more or self._queue else self._bytes_in


def _strictest(listeners: tuple[Listener, ...]) -> PrivacyRules:
    """The innermost recording's redaction runs first, so that it sees the text that it was written for."""
    rules = [listener.rules for listener in reversed(listeners)]
    return PrivacyRules(all(each.content for each in rules), sum((each.redact for each in rules), ()))
