"""A `Fallback`'s own observers, which have no scope whose end would flush them."""

import atexit
import time
import weakref
from collections.abc import Iterable

from everycall._records.events import FallbackEvent
from everycall._runtime.context import Listener
from everycall._runtime.locks import fork_safe_lock
from everycall._runtime.observers import Observers, running_loop

EXIT_WAIT_S = 2.0

_lock = fork_safe_lock()
# The queues outlive their audience until they are empty.
_started: list[tuple["weakref.ref[Audience]", list[Observers]]] = []


class Audience:
    def __init__(self, observers: Iterable[object]) -> None:
        if isinstance(observers, str) or not isinstance(observers, Iterable):
            raise TypeError("`observers` takes a list. Write `observers=[observer]`.")
        unique = {each if isinstance(each, str) else id(each): each for each in observers}
        self._given = list(unique.values())
        self._queues = [Observers([each]) for each in self._given]
        for given, queue in zip(self._given, self._queues, strict=True):
            if "on_fallback" not in queue.methods:
                label = given if isinstance(given, str) else type(given).__name__
                raise TypeError(
                    f"The observer {label} has no on_fallback, the one method that a Fallback calls. "
                    "To be told of attempts and steps, give it to record()."
                )
        self.is_empty = not self._queues
        self.is_started = False

    def tell(self, event: FallbackEvent, told: list[Listener]) -> None:
        """`told` are the recordings that took the event, and so will tell their own observers."""
        if not self.is_started:
            self._start()
        for given, queue in zip(self._given, self._queues, strict=True):
            if not any(listener.observes(given) for listener in told):
                queue.tell("on_fallback", event)

    def flush(self, timeout: float) -> bool:
        return _flush(self._queues, timeout)

    def _start(self) -> None:
        """At the first event, since a Fallback is often made before the loop that its observers need."""
        with _lock:
            if self.is_started:
                return
            for queue in self._queues:
                queue.start(running_loop())
            _started[:] = [(owner, queues) for owner, queues in _started if owner() or not _flush(queues, 0)]
            _started.append((weakref.ref(self), self._queues))
            self.is_started = True


def _flush(queues: list[Observers], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    late = [queue for queue in queues if not queue.flush(deadline - time.monotonic())]
    return not late


@atexit.register
def _flush_all() -> None:
    _flush([queue for _, queues in _started for queue in queues], EXIT_WAIT_S)


def forget_queues() -> None:
    """For a forked child: the queued events are the parent's, and the threads are gone."""
    for owner, queues in _started:
        if audience := owner():
            audience.is_started = False
        for queue in queues:
            queue.start(None)
    _started.clear()
