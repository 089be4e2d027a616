"""A `Fallback`'s own observers, which have no scope whose end would flush them."""

from collections.abc import Iterable

from everycall._records.events import FallbackEvent
from everycall._runtime import native
from everycall._runtime.context import Listener
from everycall._runtime.locks import fork_safe_lock
from everycall._runtime.observer_methods import distinct
from everycall._runtime.observers import Observers
from everycall._runtime.tasks import running_loop

_lock = fork_safe_lock()


class OwnObservers:
    def __init__(self, observers: Iterable[object]) -> None:
        self._given = distinct(observers)
        self._queues = [Observers([each]) for each in self._given]
        for given, queue in zip(self._given, self._queues, strict=True):
            if "on_fallback" not in queue.methods:
                label = given if isinstance(given, str) else type(given).__name__
                raise TypeError(
                    f"The observer {label} has no on_fallback, the one method that a Fallback calls. "
                    "To be told of attempts and steps, give it to record()."
                )
        self.is_empty = not self._queues
        self._is_started = False

    def tell(self, event: FallbackEvent, told: list[Listener]) -> None:
        """`told` are the recordings that took the event, and so will tell their own observers."""
        if not self._is_started:
            self._start()
        for given, queue in zip(self._given, self._queues, strict=True):
            if not any(listener.observes(given) for listener in told):
                queue.tell("on_fallback", event)

    def flush(self, timeout: float) -> bool:
        deadline = native.monotonic() + timeout
        late = [queue for queue in self._queues if not queue.flush(deadline - native.monotonic())]
        return not late

    def forget_queues(self) -> None:
        """For a forked child: the queued events are the parent's, and the threads are gone."""
        self._is_started = False
        for queue in self._queues:
            queue.start(None)

    def _start(self) -> None:
        """At the first event, since a Fallback is often made before the loop that its observers need."""
        with _lock:
            if self._is_started:
                return
            for queue in self._queues:
                queue.start(running_loop())
                queue.last_as_long_as(self)
            self._is_started = True
