"""Stops a rerun that hangs, with an alarm signal. Windows has none, and only the main thread can take one."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from everycall._pytest.sweep.cases import Stopped
from everycall._pytest.sweep.results import users_line

_REPEAT_S = 0.5


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.has_passed = False
        self.stopped_at: str | None = None

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise `Stopped` in the block after `seconds`, and again and again if it is swallowed."""
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier = signal.signal(signal.SIGALRM, self._stop)
        earlier_timer = signal.setitimer(signal.ITIMER_REAL, self.seconds, _REPEAT_S)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *earlier_timer)
            signal.signal(signal.SIGALRM, earlier)

    def _stop(self, _signal: int, frame: FrameType | None) -> None:
        if not self.has_passed:
            self.has_passed, self.stopped_at = True, users_line(traceback.walk_stack(frame))
        raise Stopped
