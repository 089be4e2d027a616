"""What every tap does with a request that may be a model call.

- A `Watch` passes the news of one request on. Its methods never raise, and only its first end counts.
- Only the library's reply holds a watch, and a watch holds nothing of the library's. So a dropped reply is
  freed as it would be without us, and freeing it ends the watch.
- Where taps nest, one of them records: see `nesting`.
"""

import sys
import threading
import weakref
from asyncio import _get_running_loop, current_task
from collections.abc import Hashable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from everycall._runtime import native
from everycall._runtime.context import application_span, current_context
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, Ending, attempt_ending_of
from everycall._runtime.guard import fault
from everycall._runtime.headers import Headers, as_text, pack
from everycall._runtime.ids import new_id
from everycall._runtime.pending import BodyBuffer, Exchange
from everycall._taps import stand_ins
from everycall._taps.nesting import outer_send
from everycall._taps.stand_ins import Answer, Canned, Chunk, Sink
from everycall._wire.parsed import MAX_BODY
from everycall._wire.routes import Route

_SMALL = 4096
_RECENT = 128
_is_open = attrgetter("is_open")


class Watch(Struct, eq=False):
    """A tap calls `sent` and `sent_all` for a one-shot body; then `replied`, `received` for each chunk, and
    one of `completed`, `closed` and `failed`."""

    exchange: Exchange | None = None
    """`None` once it has ended."""
    canned: Canned | None = None
    """If set, the tap must send nothing and give this reply."""
    sink: Sink | None = None
    """A stand-in that listens to the real reply."""
    recent: list[bytes] | None = None
    """The reply's `Body.recent`, while a stream's chunks may go there with no other check."""

    def sent(self, chunk: Chunk | str) -> None:
        try:
            exchange = self.exchange
            if exchange is not None and exchange.uploading and isinstance(exchange.request_body, BodyBuffer):
                exchange.request_body.add(chunk.encode() if isinstance(chunk, str) else chunk)
        except Exception:
            fault("noting a request's body")

    def sent_all(self) -> None:
        try:
            if (exchange := self.exchange) is not None and exchange.uploading:
                exchange.uploading = False
                for listener in exchange.listeners:
                    listener.update(exchange, len(exchange.request_body or b""))
        except Exception:
            fault("noting a request's end")

    def replied(self, status: int, headers: Headers, decoded: bool = False) -> None:
        """`decoded` says that the library has undone any content-encoding."""
        if (exchange := self.exchange) is None:
            return
        try:
            if exchange.uploading:
                self.sent_all()
            exchange.reply_headers = pack(headers)
            if decoded:
                exchange.decoded = True
            exchange.status = status
            if self.sink is not None:
                self.sink.replied(status, _without_encoding(headers) if decoded else headers)
        except Exception:
            fault("noting a reply's headers")

    def received(self, chunk: Chunk) -> None:
        try:
            recent = self.recent
            if recent is not None and type(chunk) is bytes and len(chunk) < _SMALL and len(recent) < _RECENT:
                recent.append(chunk)
            elif (exchange := self.exchange) is not None:
                if self.sink is not None:
                    self.sink.received(chunk)
                if exchange.reply_body:
                    self._grow(exchange, chunk)
                elif chunk:
                    exchange.first_chunk_s = native.perf_counter() - exchange.clock
                    exchange.reply_body = (
                        chunk if type(chunk) is bytes and len(chunk) <= MAX_BODY else BodyBuffer(chunk)
                    )
        except Exception:
            fault("noting a reply's body")

    def _grow(self, exchange: Exchange, chunk: Chunk) -> None:
        self.recent = None
        if exchange.wanted and any(map(_is_open, exchange.listeners)):
            if not isinstance(body := exchange.reply_body, BodyBuffer):
                exchange.reply_body = body = BodyBuffer(body)
            body.add(chunk)
            if self.sink is None and body.tail is None:
                self.recent = body.recent

    def completed(self) -> None:
        """The reader reached the end of the body."""
        if self.sink is not None:
            self._tell("completed")
        self._end(OK)

    def closed(self) -> None:
        """The reader closed or dropped the reply. The parser knows whether its last event had come."""
        if self.exchange is not None:
            self._tell("closed")
            error = sys.exception()
            cancelled = error is not None and not isinstance(error, Exception | GeneratorExit | SystemExit)
            self._end(CANCELLED if cancelled else ABANDONED)

    __del__ = closed

    def failed(self, error: BaseException) -> None:
        """Sending or reading raised `error`, which may be a cancellation or GeneratorExit."""
        self._tell("failed", error)
        self._end(CANCELLED if isinstance(error, SystemExit) else attempt_ending_of(error))

    def _tell(self, ending: str, *error: BaseException) -> None:
        sink, self.sink = self.sink, None
        try:
            if sink is not None:
                getattr(sink, ending)(*error)
        except Exception:
            fault("ending a stand-in's reply")

    def _end(self, ending: Ending) -> None:
        if (exchange := self.exchange) is not None:
            self.exchange = self.recent = None
            try:
                exchange.end(ending, len(exchange.reply_body))
            except Exception:
                fault("ending an attempt")


def _without_encoding(headers: Any) -> Headers:
    return [header for header in headers if as_text(header[0]).lower() != "content-encoding"]


def watch(
    route: Route,
    url: Hashable,
    headers: Headers,
    body: bytes | None,
    uploading: bool = False,
    answered: bool = False,
) -> Watch | None:
    """Start to watch a request that is about to leave. `None` if nobody wants to know of it.

    While `stand_ins.active`, the tap must have read the whole body, unless the request is already `answered`.
    """
    if (outer := outer_send()) is not None:
        outer.passed_on = True
        if outer.recording and outer.route is route and (None in (body, outer.body) or outer.body == body):
            return None
        answered = answered or outer.asked
    answer = None
    if stand_ins.active and not answered and body is not None:
        answer = stand_ins.ask(route, url, headers, body)
    return record(route, url, headers, body, uploading, answer)


def record(
    route: Route,
    url: Hashable,
    headers: Headers,
    body: bytes | None,
    uploading: bool = False,
    answer: Answer = None,
    waited_s: float = 0.0,
) -> Watch | None:
    """Start an attempt, whatever taps are above. `answer` is what the stand-ins said.

    `url` is any immutable object whose `str` is the whole URL. `body` is `None` if it cannot be seen, or,
    with `uploading`, if it will come through `sent`. `waited_s` says how long ago the request left.
    """
    context = current_context()
    listeners = context.listeners()
    if answer is None:
        if not listeners:
            return None
        watching = Watch()
    else:
        watching = Watch(None, answer) if isinstance(answer, Canned) else Watch(None, None, answer)
    try:
        # The public get_running_loop says "none" by raising, which is slow.
        task = None if _get_running_loop() is None else current_task()
        exchange = Exchange(
            new_id(),
            "live" if watching.canned is None else watching.canned.source,
            native.time() - waited_s,
            native.perf_counter() - waited_s,
            application_span(),
            listeners,
            route=route,
            url=url,
            caller=_thread.token if task is None else weakref.ref(task),
            request_headers=pack(headers),
            request_body=body,
        )
        watching.exchange = exchange
        if type(body) is bytes and len(body) <= MAX_BODY:
            exchange.start(context, len(body))
        else:
            if uploading or body is not None:
                exchange.request_body, exchange.uploading = BodyBuffer(body or b""), uploading
            exchange.start(context, len(exchange.request_body or b""))
    except Exception:
        fault("starting an attempt")
    return watching


class _Thread(threading.local):
    def __init__(self) -> None:
        self.token = object()


_thread = _Thread()


def text_pairs(headers: Any) -> list[tuple[str, str]]:
    """A copy of a mapping of headers, whose names and values may be of any type."""
    return [
        (name if type(name) is str else as_text(name), value if type(value) is str else as_text(value))
        for name, value in headers.items()
    ]
