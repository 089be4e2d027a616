"""Stands between one request's stream and the caller. It does no I/O.

- Nothing passes until content comes; so far another leg can take over unseen.
- `first_chunk_s` runs from the request to that content. `idle_s` limits each wait for a chunk, except
  the first wait where `first_chunk_s` does that.
- The judge says which chunks are content, and whether the stream failed, is empty or is cut.
"""

from dataclasses import dataclass

from everycall._fallback.errors import StreamTimeout, raise_for
from everycall._runtime.guard import fault
from everycall._runtime.native import monotonic
from everycall._wire.judges import Override, StreamJudge

MAX_HELD = 10_000
PING = object()
"""A chunk that shows only that bytes have come. It is never held back, and passes once the gate is open."""


@dataclass(frozen=True)
class Restart:
    """Comes in a stream under `on_partial="restart"`: discard what came before, a whole answer follows."""

    leg: str
    """The name of the leg that gives the new answer."""


class Gate:
    def __init__(
        self,
        first_chunk_s: float | None,
        idle_s: float | None,
        judge: StreamJudge,
        is_content: Override,
        restart: Restart | None,
    ) -> None:
        self._first_chunk_s, self._idle_s, self._is_content = first_chunk_s, idle_s, is_content
        self._started = monotonic()
        self._held: list[object] = [] if restart is None else [restart]
        self.judge = judge
        self._heard = self._is_idle_next = False
        self.is_open = False
        """Whether anything has been let through."""

    @property
    def has_deadline(self) -> bool:
        return self._first_chunk_s is not None or self._idle_s is not None

    def patience(self) -> float | None:
        """How long the next chunk may take. Raises if the time for the first content has run out."""
        left = self._left_for_content()
        self._is_idle_next = left is None or (self._heard and left > (self._idle_s or left))
        if left is not None and left <= 0:
            raise self.timeout()
        return self._idle_s if self._is_idle_next else left

    def timeout(self) -> StreamTimeout:
        """The error for a wait that passed `patience`."""
        if self._is_idle_next:
            return StreamTimeout(f"The stream was silent for idle_seconds={self._idle_s:g}.")
        return StreamTimeout(f"No content came within first_chunk_seconds={self._first_chunk_s:g}.")

    def take(self, chunk: object) -> list[object]:
        """The chunks that may go on now. Raises if this one is an error."""
        self._heard = True
        if chunk is PING:
            return [chunk] if self.is_open else []
        try:
            failure = self.judge.read(chunk)
            passes = self.is_open or (failure is None and self.judge.is_content(chunk, self._is_content))
        except Exception:
            fault("reading a stream's chunk")
            failure, passes = None, True
        raise_for(failure)
        self._held.append(chunk)
        return self._open() if passes or len(self._held) >= MAX_HELD else []

    def finish(self) -> list[object]:
        """What was still held when the stream ended. Raises if it was empty or cut."""
        raise_for(self.judge.finish(self.is_open))
        return self._open()

    def _open(self) -> list[object]:
        held, self._held, self.is_open = self._held, [], True
        return held

    def _left_for_content(self) -> float | None:
        if self.is_open or self._first_chunk_s is None:
            return None
        return self._started + self._first_chunk_s - monotonic()
