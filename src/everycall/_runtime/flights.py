"""An attempt while it is in flight, on the calling thread.

Nothing here parses: it notes times and places, keeps references to bytes, and hands itself to the
recordings' workers. No method blocks, and a finaliser may call any of them. The worker reads a flight's
reply only after `ending` is set, and nothing is added after that.
"""

import itertools
import sys
import threading
import time
import weakref
from asyncio import _get_running_loop, current_task
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from everycall._runtime.context import Listener, Place, application_span, here
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, Ending, attempt_ending_of
from everycall._runtime.ids import new_id
from everycall._runtime.steps import ActiveStep
from everycall._wire.parsed import MAX_BODY

HEAD_BYTES = 64 * 2**10
TAIL_BYTES = 256 * 2**10

Headers = Iterable[tuple[bytes, bytes]] | Iterable[tuple[str, str]]
"""Pairs that can be read more than once."""
PackedHeaders = bytes | str
"""Names and values in turn, with a NUL between each two."""
Chunk = bytes | bytearray | memoryview

_flatten = itertools.chain.from_iterable


class Call:
    """A call whose attempts its maker knows of: a `Fallback` puts one in the place, and sets `leg`."""

    __slots__ = ("_attempts", "_last_start", "id", "leg")

    def __init__(self) -> None:
        self.id = new_id()
        self.leg: str | None = None
        self._attempts = 0
        self._last_start = 0.0

    def join(self, clock: float) -> tuple[str, str | None, int, float]:
        """Add an attempt that starts now. Returns its `call_id`, `leg`, `retry_count` and `lost_s`."""
        retry_count, lost_s = self._attempts, clock - self._last_start if self._attempts else 0.0
        self._attempts, self._last_start = retry_count + 1, clock
        return self.id, self.leg, retry_count, lost_s


class Flight:
    """Where and when an attempt ran. Defaults live on the class, where they cost a call nothing."""

    call: tuple[str, str | None, int, float] | None = None
    step: ActiveStep | None = None
    attributes: tuple[Mapping[str, Any], ...] = ()
    """Outermost first."""
    listeners: tuple[Listener, ...] = ()
    uploading = False
    """Its request is still being sent, so it cannot be read yet."""
    first_chunk_s: float | None = None
    duration_s = 0.0
    ending: Ending | None = None

    def __init__(self, place: Place, source: str, waited_s: float = 0.0) -> None:
        self.id = new_id()
        self.source = source
        self.started_at = time.time() - waited_s
        self.clock = time.perf_counter() - waited_s
        self.span = application_span()
        if place.call is not None:
            self.call = place.call.join(self.clock)
        if place.step is not None:
            self.step = step = place.active_step()
            while step is not None:
                if step.attributes:
                    self.attributes = (step.attributes, *self.attributes)
                step = step.parent

    def announce(self, listeners: tuple[Listener, ...], size: int) -> None:
        self.listeners = listeners
        for listener in listeners:
            if not listener.start(self, size):
                self.listeners = tuple(other for other in self.listeners if other is not listener)

    def end(self, ending: Ending, size: int = 0) -> None:
        """Only the first end counts."""
        if self.ending is None:
            self.duration_s = time.perf_counter() - self.clock
            self.ending = ending
            for listener in self.listeners:
                listener.update(self, size)


class Body:
    """A body that comes in many chunks or is very large. Past `MAX_BODY`, only its ends are kept."""

    __slots__ = ("data", "size", "tail")

    def __init__(self, first: Chunk = b"") -> None:
        self.data = bytearray()
        self.tail: bytearray | None = None
        self.size = 0
        self.add(first)

    def __len__(self) -> int:
        """The bytes held."""
        return len(self.data)

    def add(self, chunk: Chunk) -> None:
        self.size += len(chunk)
        if self.size <= MAX_BODY:
            self.data += chunk
            return
        if self.tail is None:
            self.tail = self.data[-TAIL_BYTES:]
            self.data = (self.data[:HEAD_BYTES] + chunk[:HEAD_BYTES])[:HEAD_BYTES]
        self.tail += chunk[-TAIL_BYTES:]
        del self.tail[:-TAIL_BYTES]

    def read(self) -> tuple[bytes, bytes | None]:
        """The whole body and `None`, or its head and its tail."""
        return bytes(self.data), None if self.tail is None else bytes(self.tail)


class Exchange(Flight):
    """One HTTP request and its reply, as a tap reports them.

    A tap calls `begin`; for a one-shot body `sent` and `sent_all`; then `replied`, `received` for each
    chunk, and one of `completed`, `closed` and `failed`. Calls after the end are ignored.
    """

    route: Any
    url: Hashable
    caller: object
    """Stands for the task or thread: while it is held, the same caller always gives the same object."""
    request_headers: PackedHeaders
    request_body: bytes | Body | None
    status: int | None = None
    reply_headers: PackedHeaders = b""
    reply_body: bytes | Body = b""
    wanted = True
    """The worker clears this if the request turns out not to be a model call."""

    def sent(self, chunk: Chunk) -> None:
        if self.uploading and isinstance(self.request_body, Body) and self.ending is None:
            self.request_body.add(chunk)

    def sent_all(self) -> None:
        if self.uploading and self.ending is None:
            self.uploading = False
            for listener in self.listeners:
                listener.update(self, len(self.request_body or b""))

    def replied(self, status: int, headers: Headers) -> None:
        """`headers` must describe the chunks: leave out content-encoding if they arrive decoded."""
        if self.uploading:
            self.sent_all()
        self.reply_headers = _pack(headers)
        self.status = status

    def received(self, chunk: Chunk) -> None:
        if self.ending is not None or not self.wanted or not chunk:
            return
        body = self.reply_body
        if isinstance(body, Body):
            for listener in self.listeners:
                if listener.is_open:
                    return body.add(chunk)
        elif body:
            self.reply_body = Body(body)
            self.reply_body.add(chunk)
        else:
            self.first_chunk_s = time.perf_counter() - self.clock
            self.reply_body = chunk if type(chunk) is bytes and len(chunk) <= MAX_BODY else Body(chunk)

    def completed(self) -> None:
        """The reader reached the end of the body."""
        self.end(OK, len(self.reply_body))

    def closed(self) -> None:
        """The reader closed or dropped the reply. The parser knows whether its last event had come."""
        error = sys.exception()
        cancelled = error is not None and not isinstance(error, Exception | GeneratorExit | SystemExit)
        self.end(CANCELLED if cancelled else ABANDONED, len(self.reply_body))

    def failed(self, error: BaseException) -> None:
        """Sending or reading raised `error`, which may be a cancellation or GeneratorExit."""
        ending = CANCELLED if isinstance(error, SystemExit) else attempt_ending_of(error)
        self.end(ending, len(self.reply_body))


class _Thread(threading.local):
    def __init__(self) -> None:
        self.token = object()


_thread = _Thread()


def begin(
    route: Any,
    url: Hashable,
    headers: Headers,
    body: bytes | None,
    uploading: bool = False,
    source: str = "live",
    waited_s: float = 0.0,
) -> Exchange | None:
    """Start an exchange, or return `None` if no recording sees this place.

    `url` is any immutable object whose `str` is the whole URL. `body` is `None` if it cannot be seen, or,
    with `uploading`, if it will come through `sent`. `waited_s` says how long ago the request left.
    """
    place = here()
    listeners = place.listeners()
    if not listeners:
        return None
    exchange = Exchange(place, source, waited_s)
    exchange.route, exchange.url, exchange.request_headers = route, url, _pack(headers)
    # The public get_running_loop says "none" by raising, which is slow.
    task = None if _get_running_loop() is None else current_task()
    exchange.caller = _thread.token if task is None else weakref.ref(task)
    kept: bytes | Body | None = body
    if uploading or (body is not None and (type(body) is not bytes or len(body) > MAX_BODY)):
        kept, exchange.uploading = Body(body or b""), uploading
    exchange.request_body = kept
    exchange.announce(listeners, len(kept or b""))
    return exchange if exchange.listeners else None


def _pack(headers: Any) -> PackedHeaders:
    """As one object, so that the many small ones are freed now, while they are still in the CPU's cache."""
    try:
        return b"\0".join(_flatten(headers))
    except TypeError:
        parts = (
            part.decode("latin-1") if isinstance(part, bytes) else str(part) for part in _flatten(headers)
        )
        return "\0".join(parts)
