"""Stands between one request's stream and the caller. It does no I/O.

- Nothing passes until content comes; so far another leg can take over unseen.
- `first_chunk_s` runs from the request to that content. `idle_s` limits each wait for a chunk, except
  the first wait where `first_chunk_s` does that.
- A stream must give content or reach its last event, and one of a known API must reach its last event.
"""

from collections.abc import Callable
from dataclasses import dataclass

from everycall._fallback.errors import BrokenReply, ErrorReply, StreamTimeout
from everycall._fallback.shapes import PING, UNKNOWN, Sign, read_chunk
from everycall._runtime.guard import fault
from everycall._runtime.native import monotonic

MAX_HELD = 10_000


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
        is_content: Callable[[object, bool], bool],
        restart: Restart | None,
    ) -> None:
        self._first_chunk_s, self._idle_s, self._is_content = first_chunk_s, idle_s, is_content
        self._started = monotonic()
        self._held: list[object] = [] if restart is None else [restart]
        self._choices: dict[object, bool] = {}
        self._heard = self._known = self._last = self._done = self._is_idle_next = False
        self.is_open = False
        """Whether anything has been let through."""

    @property
    def has_deadline(self) -> bool:
        return self._first_chunk_s is not None or self._idle_s is not None

    @property
    def is_whole(self) -> bool:
        """Whether the answer's last event has come."""
        finished = bool(self._choices) and all(self._choices.values())
        return self._last or finished or (self._done and self.is_open)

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
        try:
            sign = read_chunk(chunk)
        except Exception:
            fault("reading a stream's chunk")
            sign = UNKNOWN
        if sign.error is not None:
            raise ErrorReply(sign.error)
        self._follow(sign)
        if self.is_open:
            return [chunk]
        # A ping that the caller will never see need not wait in line.
        if chunk is not PING:
            self._held.append(chunk)
        content = sign.content if chunk is sign else self._is_content(chunk, sign.content)
        return self._open() if content or len(self._held) >= MAX_HELD else []

    def finish(self) -> list[object]:
        """What was still held when the stream ended. Raises if it was empty or cut."""
        if not self.is_whole:
            if not self.is_open:
                raise BrokenReply("The stream ended without any content.")
            if self._known:
                raise BrokenReply("The stream ended before its last event, so the answer is cut short.")
        return self._open()

    def _follow(self, sign: Sign) -> None:
        self._known = self._known or sign.known
        if sign.last:
            self._last, self._done = self._last or sign.known, True
        elif sign.known and sign.content:
            # An SDK that runs tools itself streams several answers in a row.
            self._last = self._done = False
        for index in sign.opens:
            self._choices.setdefault(index, False)
        for index in sign.closes:
            self._choices[index] = True

    def _open(self) -> list[object]:
        held, self._held, self.is_open = self._held, [], True
        return held

    def _left_for_content(self) -> float | None:
        if self.is_open or self._first_chunk_s is None:
            return None
        return self._started + self._first_chunk_s - monotonic()
