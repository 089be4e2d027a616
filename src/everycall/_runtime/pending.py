"""An attempt that has started, as the calling thread holds it.

Nothing here parses: an attempt notes its times and context, keeps references to bytes, and hands itself to
the recordings' workers. No method blocks, and a finaliser may call any of them. A worker reads the reply only
after `ending` is set, and nothing is added after that.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct

from everycall._records.attempts import Source
from everycall._runtime import native
from everycall._runtime.context import Context, Listener, SpanContext
from everycall._runtime.endings import Ending
from everycall._runtime.ids import new_id
from everycall._runtime.steps import ActiveStep
from everycall._wire.parsed import MAX_BODY
from everycall._wire.sse import undecided_start

HEAD_BYTES = 64 * 2**10
TAIL_BYTES = 256 * 2**10
_OPENING_BRACE = ord("{")

Chunk = bytes | bytearray | memoryview


class CallLink(NamedTuple):
    """The fields of an `Attempt` that say which call it belongs to."""

    call_id: str
    leg: str | None
    retry_count: int
    lost_s: float


class FallbackCall:
    """One call of a `Fallback`, which puts it in the context so that its attempts join it, and sets `leg`."""

    __slots__ = ("_attempts", "_last_start", "id", "leg")

    def __init__(self) -> None:
        self.id = new_id()
        self.leg: str | None = None
        self._attempts = 0
        self._last_start = 0.0

    def join(self, clock: float) -> CallLink:
        """Add an attempt that starts now."""
        retry_count, lost_s = self._attempts, clock - self._last_start if self._attempts else 0.0
        self._attempts, self._last_start = retry_count + 1, clock
        return CallLink(self.id, self.leg, retry_count, lost_s)


class Opaque(Struct, eq=False):
    """Prints none of its fields. They may hold credentials, and error trackers print our frames' locals."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return []


class PendingAttempt(Opaque):
    """Where and when an attempt ran."""

    id: str
    source: Source
    started_at: float
    clock: float
    span: SpanContext | None
    listeners: tuple[Listener, ...]
    calling_line: str | None = None
    """The record's `caller`."""
    call: CallLink | None = None
    step: ActiveStep | None = None
    attributes: tuple[Mapping[str, Any], ...] = ()
    """Outermost first."""
    uploading: bool = False
    """Its request is still being sent, so it cannot be read yet."""
    first_chunk_s: float | None = None
    duration_s: float = 0.0
    ending: Ending | None = None

    def start(self, context: Context, size: int) -> None:
        """Tell the listeners, and keep those that accept. `size` is the bytes that the request holds."""
        if context.call is not None and self.listeners:
            self.call = context.call.join(self.clock)
        if context.step is not None:
            self.step = step = context.active_step()
            while step is not None:
                if step.attributes:
                    self.attributes = (step.attributes, *self.attributes)
                step = step.parent
        for listener in (among := self.listeners):
            if not listener.start(self, size, among):
                self.listeners = tuple(other for other in self.listeners if other is not listener)

    def postpone(self, seconds: float) -> None:
        """It really starts this much later than was noted, unless it is over, as a batch's result is."""
        if self.ending is None:
            self.started_at += seconds
            self.clock += seconds

    def end(self, ending: Ending, size: int = 0) -> None:
        """Only the first end counts."""
        if self.ending is None:
            self.duration_s = native.perf_counter() - self.clock
            self.ending = ending
            for listener in self.listeners:
                listener.update(self, size)


class BodyBuffer:
    """A body that comes in many chunks or is very large. Past `MAX_BODY`, only its ends are kept."""

    def __init__(self, first: Chunk = b"") -> None:
        self.data = bytearray()
        self.tail: bytearray | None = None
        self.recent: list[bytes] = []
        """Small chunks that follow `data`. While there is no tail, appending here is a cheap `add`."""
        self._left_out = 0
        self.add(first)

    def __len__(self) -> int:
        """The bytes held."""
        return len(self.data) + sum(map(len, self.recent))

    @property
    def size(self) -> int:
        """The bytes that came."""
        return len(self) + self._left_out

    def add(self, chunk: Chunk) -> None:
        self.data += b"".join(self.recent)
        self.recent.clear()
        size = len(self.data) + self._left_out + len(chunk)
        if size <= MAX_BODY:
            self.data += chunk
            return
        if self.tail is None:
            self.tail = self.data[-TAIL_BYTES:]
            self.data = (self.data[:HEAD_BYTES] + chunk[:HEAD_BYTES])[:HEAD_BYTES]
        self.tail += chunk[-TAIL_BYTES:]
        del self.tail[:-TAIL_BYTES]
        self._left_out = size - len(self.data)


def ends_of(body: bytes | BodyBuffer) -> tuple[bytes, bytes | None]:
    """The whole body and `None`, or its head and its tail."""
    if not isinstance(body, BodyBuffer):
        return body, None
    return b"".join((body.data, *body.recent)), None if body.tail is None else bytes(body.tail)


class Exchange(PendingAttempt, kw_only=True):
    """One HTTP request and its reply. A tap's `Capture` fills in the reply."""

    route: Any
    url: Hashable
    caller: object
    """What `current_caller` returned. Only attempts of one caller can be retries of each other."""
    request_headers: bytes
    """Packed, as are the reply's."""
    request_body: bytes | BodyBuffer | None
    status: int | None = None
    reply_headers: bytes = b""
    reply_body: bytes | BodyBuffer = b""
    undecided: bytes = b""
    """Until `first_chunk_s` is set: the last bytes to come, which may yet turn out to be a keep-alive."""
    decoded: bool = False
    """The library has undone the reply's content-encoding."""
    wanted: bool = True
    """The worker clears this if the request turns out not to be a model call."""

    def receive(self, chunk: Chunk) -> list[bytes] | None:
        """Keep a chunk of the reply. May return a list to which the next few small ones can be appended."""
        if (
            self.first_chunk_s is None
            and type(chunk) is bytes
            and chunk[0] == _OPENING_BRACE
            and not self.reply_body
        ):
            self.first_chunk_s = native.perf_counter() - self.clock
        elif self.first_chunk_s is None:
            undecided = undecided_start(self.undecided + chunk if self.undecided else chunk)
            if undecided is None:
                self.first_chunk_s = native.perf_counter() - self.clock
            self.undecided = undecided or b""
        if isinstance(self.reply_body, bytes) and not self.reply_body:
            self.reply_body = chunk if type(chunk) is bytes and len(chunk) <= MAX_BODY else BodyBuffer(chunk)
        elif self.wanted and any(listener.is_open for listener in self.listeners):
            if not isinstance(body := self.reply_body, BodyBuffer):
                self.reply_body = body = BodyBuffer(body)
            body.add(chunk)
            return body.recent if body.tail is None and self.first_chunk_s is not None else None
        return None
