"""The interpreter's own clocks, locks and threads, whatever the program has replaced them with.

freezegun and mocks replace the functions of `time`. gevent and eventlet turn threads into greenlets, which
share one real thread. Tracers wrap `threading.Thread`, and copy a request's context into each new one.
Our queues, deadlines and records must work under all of them, whether they came before us or after.

So the names here come from private copies of the built-in modules, which nobody else can reach. Use them
for everything but the user's own code and the user's own waits.
"""

import importlib.machinery
import importlib.util
import sys
import threading
import time as _programs_time
from _queue import Empty, SimpleQueue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = [
    "Condition",
    "Empty",
    "Latch",
    "Lock",
    "RLock",
    "SimpleQueue",
    "Thread",
    "get_ident",
    "monotonic",
    "perf_counter",
    "sleep",
    "time",
]

T = TypeVar("T")

_GREEN_LIBRARIES = ("gevent", "eventlet")
_GREEN_POLL_S = 0.002
_START_WAIT_S = 1.0


def _private_copy(name: str) -> Any:
    spec = importlib.machinery.BuiltinImporter.find_spec(name)
    assert spec is not None and spec.loader is not None, f"{name} is built into every CPython"
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import _thread
    import time as _time
else:
    _thread, _time = _private_copy("_thread"), _private_copy("time")

time, monotonic, perf_counter, sleep = _time.time, _time.monotonic, _time.perf_counter, _time.sleep
Lock, RLock, get_ident = _thread.allocate_lock, _thread.RLock, _thread.get_ident

_own_threads: set[int] = set()


def is_green() -> bool:
    """Whether the caller is one of many greenlets on a thread, so that a real wait would stop them all."""
    library = str(getattr(_programs_time.sleep, "__module__", "")).partition(".")[0]
    return library in _GREEN_LIBRARIES and get_ident() not in _own_threads


class Latch:
    """Starts closed, and is opened once. Any number of threads may wait for that."""

    __slots__ = ("_closed", "is_open")

    def __init__(self) -> None:
        self.is_open = False
        self._closed = Lock()
        self._closed.acquire()

    def open(self) -> None:
        self.is_open = True
        self._closed.release()

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether it opened within `timeout` seconds. Other greenlets run meanwhile."""
        if not self.is_open and is_green():
            began = monotonic()
            while not self.is_open and (timeout is None or monotonic() - began < timeout):
                _programs_time.sleep(_GREEN_POLL_S)
        elif not self.is_open and self._closed.acquire(timeout=-1 if timeout is None else max(timeout, 0.0)):
            self._closed.release()
        return self.is_open


class Condition:
    """The part of `threading.Condition` that we use. Wait only while holding it once."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._waiters: deque[Latch] = deque()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def notify_all(self) -> None:
        while self._waiters:
            self._waiters.popleft().open()

    def wait(self, timeout: float | None = None) -> None:
        self._waiters.append(waiter := Latch())
        self._lock.release()
        try:
            waiter.wait(timeout)
        finally:
            self._lock.acquire()
            if not waiter.is_open:
                self._waiters.remove(waiter)

    def wait_for(self, predicate: Callable[[], T], timeout: float) -> T:
        deadline = monotonic() + timeout
        while not (result := predicate()) and (left := deadline - monotonic()) > 0:
            self.wait(left)
        return result


class Thread:
    """A real daemon thread, started at once. Raises `RuntimeError` if the interpreter can start none."""

    def __init__(self, name: str, target: Callable[[], object]) -> None:
        self._ended = Latch()
        self._ident: int | None = None
        self._starting = Lock()
        self._starting.acquire()
        _thread.start_new_thread(self._run, (name, target))
        self._starting.acquire(timeout=_START_WAIT_S)

    def is_alive(self) -> bool:
        return not self._ended.is_open

    def is_current(self) -> bool:
        return self._ident == get_ident() and self.is_alive()

    def join(self, timeout: float | None = None) -> None:
        self._ended.wait(timeout)

    def _run(self, name: str, target: Callable[[], object]) -> None:
        self._ident = ident = get_ident()
        _own_threads.add(ident)
        # `threading` lists a thread that it did not start as a dummy, which a program could not join.
        listed: Any = threading.current_thread()
        listed.name, listed.join, listed.is_alive = name, self.join, self.is_alive
        self._starting.release()
        # Debuggers and coverage.py follow the user's observers through these.
        sys.settrace(threading.gettrace())
        sys.setprofile(threading.getprofile())
        try:
            target()
        finally:
            # Before Python 3.13 a dummy is listed for ever.
            with suppress(AttributeError, KeyError):
                del threading._active[listed.ident]  # type: ignore[attr-defined]  # noqa: SLF001
            _own_threads.discard(ident)
            self._ended.open()
