"""The records that this process's recordings have lost so far.

A metric reads the count here, since word of a loss that came through an observer's queue could be lost too.
"""

from typing import Protocol

from everycall._runtime.locks import fork_safe_lock


class Loses(Protocol):
    @property
    def dropped(self) -> int: ...


class _Tally:
    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._open: set[Loses] = set()
        self._of_ended = 0

    def add(self, recording: Loses) -> None:
        with self._lock:
            self._open.add(recording)

    def end(self, recording: Loses) -> None:
        """Keep its count, and let go of it."""
        with self._lock:
            if recording in self._open:
                self._open.remove(recording)
                self._of_ended += recording.dropped

    def total(self) -> int:
        with self._lock:
            return self._of_ended + sum(each.dropped for each in list(self._open))


DROPPED = _Tally()
