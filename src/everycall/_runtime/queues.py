"""An ordered queue with a thread of its own.

- `put` takes no lock that it could wait for, so finalisers and signal handlers may call it at any moment.
- The thread starts with the first item, and ends when the queue has been idle for a while or is closed.
- Where no thread can start, as while Python 3.12 exits, `mark` handles the items itself.
- The queue sets no bound: its owner knows what may be dropped, and checks `len` first.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from math import inf
from typing import Any, Generic, TypeVar

from everycall._runtime import native
from everycall._runtime.context import MUTED, InContext
from everycall._runtime.guard import fault
from everycall._runtime.native import Empty, Latch, SimpleQueue, monotonic
from everycall._runtime.threads import spawn

T = TypeVar("T")

IDLE_S = 30.0
_MARK = object()
"""Among the items, stands for the oldest marker."""


class WorkerQueue(Generic[T]):
    def __init__(self, name: str, handle: Callable[[list[T]], None], *, batch: int, pause: float) -> None:
        """`handle` gets up to `batch` items at a time, after they have gathered for 1 to 2.8 `pause`s."""
        self._name, self._handle, self._batch, self._pause = name, handle, batch, pause
        self._items: deque[Any] = deque()
        self._markers: deque[Latch] = deque()
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self._hurries: SimpleQueue[None] = SimpleQueue()
        self._awake = self._closed = False
        self._since = self._due = 0.0
        self._running = native.Lock()
        self._thread: native.Thread | None = None

    def __len__(self) -> int:
        return len(self._items)

    @property
    def idle(self) -> bool:
        """Nothing is waiting or being handled."""
        return not (self._items or self._awake)

    @property
    def due_in_s(self) -> float:
        """The time left until work is next due. Negative if a pause is over, and its work is not done."""
        return self._due - monotonic() if self._awake else self._pause

    def put(self, item: T) -> bool:
        """False if no thread could be started, so that the item waits for a `mark`."""
        self._items.append(item)
        return self._awake or self._wake()

    def hurry(self) -> None:
        """Cut the current pause short."""
        if self._pause and self._hurries.empty():
            self._hurries.put(None)

    def wait(self, timeout: float) -> bool:
        """Wait until everything put so far has been handled. False if that takes over `timeout` seconds."""
        deadline = monotonic() + timeout
        return self.mark(deadline).wait(deadline - monotonic())

    def mark(self, deadline: float = inf) -> Latch:
        """A latch that opens when everything put so far has been handled.

        If this has to handle the items itself, it begins none after the monotonic time `deadline`.
        """
        marker = Latch()
        if self._is_own_thread() or self.idle:
            marker.open()
        else:
            self._markers.append(marker)
            self._items.append(_MARK)
            self.hurry()
            if not self._wake():
                self._work_on_callers_thread(deadline)
        return marker

    def close(self, timeout: float = 0.0) -> None:
        """Let the thread end as soon as the queue is empty, and wait up to `timeout` for that."""
        self._closed = True
        self._wakes.put(None)
        self.hurry()
        if timeout > 0 and self._thread is not None and not self._thread.is_current():
            self._thread.join(timeout)

    def discard(self) -> list[T]:
        """Take back what has not been handled."""
        taken: list[T] = []
        self._empty_into(taken.extend, self._batch)
        return taken

    def _is_own_thread(self) -> bool:
        return self._thread is not None and self._thread.is_current()

    def _wake(self) -> bool:
        """False if no thread can be started, as during interpreter shutdown."""
        if not self._awake:
            self._since = monotonic()
            self._due = self._since + self._pause
        self._awake = True
        self._wakes.put(None)
        if self._running.acquire(blocking=False):
            try:
                self._thread = spawn(self._name, self._work)
            except RuntimeError:
                self._awake = False
                self._wakes.get()
                self._running.release()
                return False
        return True

    def _work_on_callers_thread(self, deadline: float) -> None:
        """Do the thread's work on the caller's, unless another caller is doing it."""
        if self._running.acquire(blocking=False):
            self._awake = True
            try:
                with InContext(MUTED):
                    self._empty_into(self._guarded, 1, deadline)
            finally:
                self._awake = False
                self._running.release()

    def _work(self) -> None:
        while True:
            try:
                self._wakes.get(timeout=IDLE_S)
            except Empty:
                idle = True
            else:
                idle = False
                self._serve()
            if idle or self._closed:
                self._running.release()
                # A producer may have woken us after our last look, and found the thread still running.
                if self._wakes.empty() or not self._running.acquire(blocking=False):
                    return

    def _serve(self) -> None:
        while True:
            if self._pause and not self._closed:
                self._gather()
            # A stale wake-up gets here too, and the queue must not look idle while it works.
            self._awake = True
            waiting, began = len(self._items), monotonic()
            self._empty_into(self._guarded, self._batch)
            self._since, self._due = began, began + self._patience(waiting)
            # After a busy spell more is likely, and looking again is cheaper than being woken.
            if not (waiting and self._pause and not self._closed):
                self._awake = False
                if not self._items:
                    return

    def _gather(self) -> None:
        """Wait until the batch is due, or is hurried."""
        while True:
            with suppress(Empty):
                return self._hurries.get(timeout=max(self._due - monotonic(), 0.0))
            due = self._since + self._patience(len(self._items))
            if due <= monotonic():
                return
            self._due = due

    def _patience(self, waiting: int) -> float:
        """Each batch has a fixed cost, so the heavier the traffic, the fewer there are."""
        return self._pause * (2.8 if waiting >= 8 else 2 if waiting >= 4 else 1)

    def _guarded(self, batch: list[T]) -> None:
        try:
            self._handle(batch)
        except BaseException as error:
            # On our own thread, nothing is the user's Ctrl-C, and the thread must outlive it.
            if not (isinstance(error, Exception) or self._is_own_thread()):
                raise
            fault("handling a batch of records")

    def _empty_into(self, handle: Callable[[list[T]], None], most: int, deadline: float = inf) -> None:
        """Stop once the queue has been seen empty: what comes meanwhile is not worth a batch of its own."""
        while self._items and monotonic() < deadline:
            batch: list[T] = []
            marker = None
            with suppress(IndexError):
                batch += islice(iter(self._items.popleft, _MARK), most)
                if len(batch) < most:
                    marker = self._markers.popleft()
            was_last = not self._items
            if batch:
                handle(batch)
            del batch  # Whoever waits for the marker finds the memory free.
            if marker is not None:
                marker.open()
            elif was_last:
                return
