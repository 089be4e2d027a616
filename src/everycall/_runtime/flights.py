"""An attempt while it is in flight, on the calling thread.

Nothing here parses: it notes times and places, keeps references to bytes, and hands itself to the
recordings' workers. No method blocks, and a finaliser may call any of them. The worker reads a flight's
reply only after `ending` is set, and nothing is added after that.
"""

import sys
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from everycall._runtime.context import Listener, Place, application_span, here
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, Ending, attempt_ending_of
from everycall._runtime.ids import new_id
from everycall._wire.parsed import MAX_BODY

HEAD_BYTES = 64 * 2**10
TAIL_BYTES = 256 * 2**10

Headers = Iterable[tuple[bytes, bytes]] | Iterable[tuple[str, str]]
"""Pairs that will not change, and that can be read more than once."""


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
    """Where and when an attempt ran."""

    __slots__ = (
        "attributes",
        "call",
        "clock",
        "duration_s",
        "ending",
        "first_chunk_s",
        "id",
        "listeners",
        "source",
        "span",
        "started_at",
        "step",
    )

    def __init__(self, place: Place, source: str, waited_s: float = 0.0) -> None:
        self.id = new_id()
        self.source = source
        self.started_at = time.time() - waited_s
        self.clock = time.perf_counter() - waited_s
        self.first_chunk_s: float | None = None
        self.duration_s = 0.0
        self.ending: Ending | None = None
        self.listeners: list[Listener] = []
        self.span = application_span()
        self.call = place.call.join(self.clock) if place.call is not None else None
        self.step = step = place.active_step()
        self.attributes: list[Mapping[str, Any]] = []
        """Innermost first."""
        while step is not None:
            if step.attributes:
                self.attributes.append(step.attributes)
            step = step.parent

    def announce(self, listeners: tuple[Listener, ...], size: int) -> None:
        self.listeners = [listener for listener in listeners if listener.start(self, size)]

    def end(self, ending: Ending, size: int = 0) -> None:
        """Only the first end counts."""
        if self.ending is None:
            self.duration_s = time.perf_counter() - self.clock
            self.ending = ending
            for listener in self.listeners:
                listener.update(self, size)


class Body:
    """A body's bytes. Past `MAX_BODY`, only its head and its tail are kept."""

    __slots__ = ("data", "size", "tail")

    def __init__(self) -> None:
        self.data: bytes | bytearray = b""
        self.tail: bytearray | None = None
        self.size = 0

    def add(self, chunk: bytes | bytearray | memoryview) -> None:
        self.size += len(chunk)
        if self.size <= MAX_BODY:
            data = self.data
            if type(data) is bytearray:
                data += chunk
            else:
                self.data = bytearray(data) + chunk if data else bytes(chunk)
            return
        if self.tail is None:
            self.tail = bytearray(self.data[-TAIL_BYTES:])
            self.data = (bytes(self.data[:HEAD_BYTES]) + chunk[:HEAD_BYTES])[:HEAD_BYTES]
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

    __slots__ = (
        "caller",
        "reply_body",
        "reply_headers",
        "request_body",
        "request_headers",
        "route",
        "status",
        "uploading",
        "url",
        "wanted",
    )

    def __init__(
        self, place: Place, source: str, route: Any, url: object, headers: Headers, waited_s: float
    ) -> None:
        super().__init__(place, source, waited_s)
        self.route, self.url, self.request_headers = route, url, headers
        self.request_body: Body | None = None
        self.uploading = False
        self.status: int | None = None
        self.reply_headers: Headers = ()
        self.reply_body = Body()
        self.caller = _caller()
        self.wanted = True
        """The worker clears this if the request turns out not to be a model call."""

    def sent(self, chunk: bytes | bytearray | memoryview) -> None:
        if self.uploading and self.request_body is not None and self.ending is None:
            self.request_body.add(chunk)

    def sent_all(self) -> None:
        if self.uploading and self.request_body is not None and self.ending is None:
            self.uploading = False
            for listener in self.listeners:
                listener.update(self, len(self.request_body.data))

    def replied(self, status: int, headers: Headers) -> None:
        """`headers` must describe the chunks: leave out content-encoding if they arrive decoded."""
        self.sent_all()
        self.reply_headers = headers
        self.status = status

    def received(self, chunk: bytes | bytearray | memoryview) -> None:
        if self.ending is None and self.wanted and chunk:
            if self.first_chunk_s is None:
                self.first_chunk_s = time.perf_counter() - self.clock
            for listener in self.listeners:
                if listener.is_open:
                    return self.reply_body.add(chunk)

    def completed(self) -> None:
        """The reader reached the end of the body."""
        self.end(OK, len(self.reply_body.data))

    def closed(self) -> None:
        """The reader closed or dropped the reply. The parser knows whether its last event had come."""
        error = sys.exception()
        cancelled = error is not None and not isinstance(error, Exception | GeneratorExit | SystemExit)
        self.end(CANCELLED if cancelled else ABANDONED, len(self.reply_body.data))

    def failed(self, error: BaseException) -> None:
        """Sending or reading raised `error`, which may be a cancellation or GeneratorExit."""
        ending = CANCELLED if isinstance(error, SystemExit) else attempt_ending_of(error)
        self.end(ending, len(self.reply_body.data))


def begin(
    route: Any,
    url: object,
    headers: Headers,
    body: bytes | None,
    *,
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
    exchange = Exchange(place, source, route, url, headers, waited_s)
    if body is not None or uploading:
        exchange.request_body = Body()
        exchange.request_body.add(body or b"")
        exchange.uploading = uploading
    exchange.announce(listeners, min(len(body or b""), MAX_BODY))
    return exchange if exchange.listeners else None


def _caller() -> "weakref.ref[Any]":
    """The current task or thread. While it is held, the same caller always gives the same object."""
    try:
        task = sys.modules["asyncio"].current_task()
    except (KeyError, AttributeError, RuntimeError):
        task = None
    return weakref.ref(task or threading.current_thread())
