"""Tells observers of records, so that none can delay a call or another observer.

Each observer has a bounded queue of its own, and gets its records one at a time, in order. An `async`
method runs on the loop given at the start while that loop is running, and otherwise on a private one.
A queue that nobody could wait for gets its wait when the interpreter exits.
"""

import atexit
import inspect
import os
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from everycall._records.redaction import Redactor
from everycall._runtime import native
from everycall._runtime.context import MUTED, InContext
from everycall._runtime.endings import message_of
from everycall._runtime.guard import log
from everycall._runtime.locks import at_fork, fork_safe_lock
from everycall._runtime.observer_methods import Methods, label_of, resolve
from everycall._runtime.queues import WorkerQueue
from everycall._runtime.tasks import running_loop

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Runner

MAX_QUEUED = 20_000
MAX_QUEUED_BYTES = 128 * 2**20
EXIT_WAIT_S = 2.0
_LOOP_POLL_S = 0.05
_SHUTDOWN_S = 1.0

_lock = fork_safe_lock()
# A channel with work left is kept alive by its thread.
_unwaited: "weakref.WeakSet[_Channel]" = weakref.WeakSet()


class _Delivery(NamedTuple):
    method: str
    arguments: tuple[object, ...] = ()
    size: int = 0


class Observers:
    """A checked list of observers. Call `start` before the first `tell`."""

    def __init__(self, observers: Iterable[object]) -> None:
        self._resolved = resolve(observers)
        self._channels: list[_Channel] = []
        self.methods = frozenset(name for _, methods in self._resolved for name in methods)
        """The names that some observer has, so that nothing is built for the others."""

    def start(self, loop: "AbstractEventLoop | None") -> None:
        """Open fresh queues, as a forked child also must."""
        self._channels = [_Channel(label_of(each), methods, loop) for each, methods in self._resolved]

    def __contains__(self, observer: object) -> bool:
        return any(each is observer for each, _ in self._resolved)

    @property
    def dropped(self) -> int:
        return sum(channel.dropped for channel in self._channels)

    def tell(self, method: str, record: object, size: int = 0) -> None:
        if method in self.methods:
            for channel in self._channels:
                channel.offer(method, record, size)

    def flush(self, timeout: float) -> bool:
        return not _late(self._waitable(), timeout)

    def close(self, timeout: float) -> None:
        """Call each `close` last. What an observer has not taken within `timeout` is dropped."""
        for channel in self._channels:
            channel.finish()
        waitable = self._waitable()
        late = _late(waitable, timeout)
        for channel in self._channels:
            if channel in late:
                channel.give_up(timeout, "the recording")
            elif channel not in waitable:
                channel.wait_at_exit()
            channel.queue.close(0.5 if channel in waitable and channel not in late else 0.0)

    def last_as_long_as(self, owner: object) -> None:
        """For observers that have no scope, and so no `close`: their threads end when `owner` is gone."""
        for channel in self._channels:
            channel.wait_at_exit()
            weakref.finalize(owner, channel.retire).atexit = False

    def _waitable(self) -> "list[_Channel]":
        """Waiting on a loop's own thread for an observer that needs the loop would only stall both."""
        loop = running_loop()
        return [each for each in self._channels if loop is None or each.needed_loop is not loop]


def _late(channels: "Sequence[_Channel]", timeout: float) -> "list[_Channel]":
    deadline = native.monotonic() + timeout
    markers = [(channel, channel.queue.mark()) for channel in channels]
    return [channel for channel, marker in markers if not marker.wait(deadline - native.monotonic())]


@atexit.register
def _wait_for_the_rest() -> None:
    with _lock:
        channels = list(_unwaited)
    for channel in _late(channels, EXIT_WAIT_S):
        channel.give_up(EXIT_WAIT_S, "the program")


at_fork(after_in_child=_unwaited.clear)


class _Channel:
    """One observer's queue."""

    def __init__(self, label: str, methods: Methods, loop: "AbstractEventLoop | None") -> None:
        self._label, self._methods, self._loop = label, methods, loop
        self.needed_loop = loop if any(map(inspect.iscoroutinefunction, methods.values())) else None
        self.queue: WorkerQueue[_Delivery] = WorkerQueue("observer", self._deliver, batch=1, pause=0.0)
        self.dropped = 0
        self._bytes_in = self._bytes_out = 0
        self._logged = self._given_up = self._busy = False
        self._runner: Runner | None = None
        self._pid = os.getpid()

    def offer(self, method: str, record: object, size: int) -> None:
        if method not in self._methods:
            return
        if len(self.queue) >= MAX_QUEUED or self._bytes_in - self._bytes_out > MAX_QUEUED_BYTES:
            self.dropped += 1
            self._log_once("is too slow or stuck: its queue is full, and it is losing records")
        else:
            self._bytes_in += size
            self.queue.put(_Delivery(method, (record,), size))

    def finish(self) -> None:
        if (
            "close" in self._methods
            or self.needed_loop is not None
            or self._busy
            or self._runner
            or self.queue
        ):
            self.queue.put(_Delivery("close"))

    def wait_at_exit(self) -> None:
        with _lock:
            _unwaited.add(self)

    def retire(self) -> None:
        """Deliver what is queued and let the thread end, without calling the observer's `close`."""
        if self._pid != os.getpid():
            return  # What is queued is the parent's to deliver.
        self._methods = {name: method for name, method in self._methods.items() if name != "close"}
        self.finish()
        self.queue.close()

    def give_up(self, waited: float, ended: str) -> None:
        self._given_up = True
        lost = self._busy + sum(each.method != "close" for each in self.queue.discard())
        self.dropped += lost
        self._log_once(f"did not finish within {waited:g} s of the end of {ended}; it lost {lost} records")
        self.finish()

    def _log_once(self, trouble: str) -> None:
        if not self._logged:
            self._logged = True
            log.warning("The everycall observer %s %s. Later trouble is not logged.", self._label, trouble)

    def _deliver(self, batch: list[_Delivery]) -> None:
        [(name, arguments, size)] = batch
        self._busy = name != "close"
        try:
            result = self._methods[name](*arguments) if name in self._methods else None
            if result is not None and inspect.isawaitable(result):
                self._await(result)
        except BaseException as error:
            # The thread is ours: no cancellation or Ctrl-C of the user's gets here.
            reason = Redactor().text(message_of(error))
            self._log_once(f"raised in {name}: {type(error).__name__}: {reason}")
        finally:
            self._busy = False
            self._bytes_out += size
        if name == "close" and self._runner is not None:
            self._runner.close()
            self._runner = None

    def _await(self, pending: Awaitable[object]) -> None:
        import asyncio

        unclaimed = [pending]
        if self._loop is not None and self._loop.is_running():
            is_done = self._run_on(self._loop, lambda: _claim(unclaimed))
            if not (is_done or unclaimed or self._given_up):
                self.dropped += self._busy
                self._log_once("was cut short, as happens when its event loop ends before it does")
                # A loop that is shutting down runs a few more times, and would cut the next one short too.
                deadline = native.monotonic() + _SHUTDOWN_S
                while not self._loop.is_closed() and native.monotonic() < deadline:
                    native.sleep(_LOOP_POLL_S / 10)
        if unclaimed:
            # With a factory, the runner leaves the thread's current loop alone.
            self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
            self._runner.run(_claim(unclaimed))

    def _run_on(self, loop: "AbstractEventLoop", make: Callable[[], Coroutine[Any, Any, None]]) -> bool:
        """Run a coroutine on the application's loop, while that loop runs. False if it did not finish."""
        from concurrent.futures import Future, wait

        done: Future[BaseException | None] = Future()
        tasks = []

        def begin() -> None:
            tasks.append(task := loop.create_task(make()))
            task.add_done_callback(lambda _: done.set_result(None if task.cancelled() else task.exception()))

        try:
            loop.call_soon_threadsafe(begin)
            while not wait([done], _LOOP_POLL_S).done:
                if self._given_up and tasks:
                    loop.call_soon_threadsafe(tasks[0].cancel)
                    return False
                if not (loop.is_running() or done.done()):
                    return False
        except RuntimeError:  # The loop has closed.
            return False
        if error := done.result():
            raise error
        return not tasks[0].cancelled()


async def _claim(unclaimed: list[Awaitable[object]]) -> None:
    """Await the one item, unless another loop has taken it."""
    try:
        pending = unclaimed.pop()
    except IndexError:
        return
    try:
        with InContext(MUTED):
            await pending
    except SystemExit as error:
        raise RuntimeError("it called sys.exit(), which would have stopped the loop") from error
