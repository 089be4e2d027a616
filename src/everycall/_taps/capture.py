"""What every tap does with a request that may be a model call.

A tap describes the request as a `SeenRequest`. If there are interceptors, it reads the whole body and calls
`ask` or `ask_async`. It then calls `start_capture`, and reports the reply to the `Capture` that it gets.

A request that only fetches late replies goes the same way. No interceptor is asked about it.

Only the library's reply may hold a capture, and a capture holds nothing of the library's. So a dropped reply
is freed as it would be without us, and freeing it ends the attempt.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress

from everycall._loading import Loading
from everycall._runtime import native, outside, proxies
from everycall._runtime.callers import calling_line
from everycall._runtime.context import application_span, current_context
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, Ending, attempt_ending_of
from everycall._runtime.fetches import start_fetch
from everycall._runtime.guard import fault
from everycall._runtime.headers import Headers, by_name, pack
from everycall._runtime.ids import new_id
from everycall._runtime.interceptors import FakeReply, HeardReply, Interception, Refusal
from everycall._runtime.pending import BodyBuffer, Chunk, Exchange, Opaque
from everycall._runtime.tasks import REMOTE, current_caller
from everycall._taps.nesting import outer_send
from everycall._wire.parsed import MAX_BODY, Request
from everycall._wire.routes import Route

_SMALL_CHUNK, _SHORTCUT_CHUNKS = 4096, 128


class SeenRequest(Opaque):
    """`url` is any immutable object whose `str` is the whole URL. `body` is `None` if it is not at hand."""

    route: Route
    url: Hashable
    headers: Headers
    body: bytes | None
    interception: Interception | None = None
    is_on_socket: bool = False


class Capture(Opaque):
    """Passes what happens to one request on to the recordings and the interceptors.

    A tap sends the request inside `with capture:`, or gives `fake_reply` instead if that is set. It calls
    `sent` and `sent_all` for a body that was not at hand; then `replied`, `received` for each chunk, and one
    of `completed`, `closed` and `failed`. No method raises, and only the first end counts.
    """

    _exchange: Exchange | None
    _interception: Interception | None = None
    _heard: HeardReply | None = None
    fake_reply: FakeReply | None = None
    _recent: list[bytes] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            self.failed(error)

    def sent(self, chunk: Chunk | str) -> None:
        try:
            exchange = self._exchange
            if exchange is not None and exchange.uploading and isinstance(exchange.request_body, BodyBuffer):
                exchange.request_body.add(chunk.encode() if isinstance(chunk, str) else chunk)
        except Exception:
            fault("noting a request's body")

    def sent_all(self) -> None:
        try:
            if (exchange := self._exchange) is not None and exchange.uploading:
                exchange.uploading = False
                for listener in exchange.listeners:
                    listener.update(exchange, len(exchange.request_body or b""))
        except Exception:
            fault("noting a request's end")

    def replied(self, status: int, headers: Headers, decoded: bool = False) -> None:
        """`decoded` says that the library has undone any content-encoding."""
        try:
            if (heard := self._heard) is not None:
                heard.status, heard.headers = status, by_name(headers)
                if decoded:
                    heard.headers.pop("content-encoding", None)
            if (exchange := self._exchange) is not None:
                if exchange.uploading:
                    self.sent_all()
                exchange.reply_headers, exchange.decoded, exchange.status = pack(headers), decoded, status
        except Exception:
            fault("noting a reply's headers")

    def received(self, chunk: Chunk) -> None:
        try:
            if self._heard is not None:
                self._heard.chunks.append(bytes(chunk))
            # Without this shortcut, the benchmark's long stream costs a quarter more to record.
            recent = self._recent
            if recent is None or len(recent) >= _SHORTCUT_CHUNKS or len(chunk) >= _SMALL_CHUNK:
                self._recent = self._exchange.receive(chunk) if self._exchange and chunk else None
            else:
                recent.append(chunk if type(chunk) is bytes else bytes(chunk))
        except Exception:
            fault("noting a reply's body")

    def completed(self) -> None:
        """The reader reached the end of the body."""
        self._end(OK)

    def cancelled(self) -> None:
        """The provider says that it stopped the reply, because the client asked or interrupted."""
        self._end(CANCELLED)

    def closed(self) -> None:
        """The reader closed or dropped the reply. The parser will tell whether its last event had come."""
        if self._exchange is not None or self._interception is not None:
            is_cancelled = not isinstance(sys.exception(), Exception | GeneratorExit | SystemExit | None)
            self._end(CANCELLED if is_cancelled else ABANDONED)

    __del__ = closed

    def failed(self, error: BaseException) -> None:
        """Sending or reading raised `error`, which may be a cancellation or GeneratorExit."""
        self._end(CANCELLED if isinstance(error, SystemExit) else attempt_ending_of(error), error)

    def _end(self, ending: Ending, error: BaseException | None = None) -> None:
        exchange, interception = self._exchange, self._interception
        self._exchange = self._interception = self._heard = self._recent = None
        try:
            if exchange is not None:
                exchange.end(ending, len(exchange.reply_body))
        except Exception:
            fault("ending an attempt")
        if interception is not None:
            interception.end(ending, error)


def ask(request: SeenRequest) -> None:
    """Ask the interceptors about a request whose body is at hand. Raises if one of them refuses it."""
    with _interception_of(request, is_async=False) as interception:
        for wait in interception.consult() if interception else ():
            wait.block()


async def ask_async(request: SeenRequest) -> None:
    with _interception_of(request, is_async=True) as interception:
        for wait in interception.consult() if interception else ():
            await wait.suspend()


def announce(request: SeenRequest) -> None:
    """Let the interceptors count a call that the server has started by itself. This never waits or raises."""
    with _interception_of(request, is_async=False) as interception, suppress(Refusal):
        if interception is not None:
            interception.is_under_way = True
            next(interception.consult(), None)


@contextmanager
def _interception_of(request: SeenRequest, is_async: bool) -> Iterator[Interception | None]:
    """Give `None` if nobody is to be asked. A refusal or a cancellation in the block ends the attempt."""
    outer = outer_send()
    is_asked_above = outer is not None and (outer.has_asked or outer.records(request.route, request.body))
    if not is_asked_above and request.route.fetch is None:
        url = proxies.destination(str(request.url))
        headers, body = by_name(request.headers), request.body or b""
        if (parsed := _request_reader()(request.route, url, headers, body)) is not None:
            request.interception = Interception(
                request.route, url, headers, body, parsed, is_async, request.is_on_socket
            )
    try:
        yield request.interception
    except BaseException as error:
        if capture := start_capture(request):
            capture.failed(error)
        raise


@functools.cache
def _request_reader() -> Callable[[Route, str, Mapping[str, str], bytes], Request | None]:
    """It imports every API, which installing a tap should not."""
    with Loading():
        from everycall._wire.requests import read_request

    return read_request


def start_capture(request: SeenRequest, *, uploading: bool = False, age_s: float = 0.0) -> Capture | None:
    """Start the request's attempt. Returns `None` if nobody wants to know of it, or an outer tap has it.

    `uploading` says that the body will come through `Capture.sent`, and `age_s` how long ago it left.
    """
    exchange = None
    if (outer := outer_send()) is not None:
        outer.is_seen_beneath = True
    if outer is None or not outer.records(request.route, request.body):
        try:
            exchange = _start_exchange(request, uploading, age_s)
        except Exception:
            fault("starting an attempt")
    if (interception := request.interception) is not None:
        return Capture(exchange, interception, interception.reply, interception.fake_reply)
    return None if exchange is None else Capture(exchange)


def _start_exchange(request: SeenRequest, uploading: bool, age_s: float) -> Exchange | None:
    context, body, interception = current_context(), request.body, request.interception
    listeners, url = context.listeners(), request.url
    if not listeners:
        outside.note_call()
    if proxies.inherited():
        # A websocket is claimed whole, and the store counts a fetch's replies once whoever sees them.
        needs_claim = request.route.fetch is None and not request.is_on_socket
        if needs_claim and (interception is None or interception.is_sent):
            listeners = proxies.claim(str(url), body, listeners, has_left=age_s > 0)
        url = proxies.destination(str(url))
    if not listeners:
        return None
    needs_buffer = uploading or (body is not None and len(body) > MAX_BODY)
    # Before the clocks are read, since the first search for a line imports a module.
    caller = current_caller()
    line = None if caller is REMOTE else calling_line()
    exchange = Exchange(
        new_id(),
        interception.fake_reply.source if interception and interception.fake_reply else "live",
        native.time() - age_s,
        native.perf_counter() - age_s,
        application_span(),
        listeners,
        calling_line=line,
        uploading=uploading,
        route=request.route,
        url=url,
        caller=caller,
        request_headers=pack(request.headers),
        request_body=BodyBuffer(body or b"") if needs_buffer else body,
    )
    if request.route.fetch is not None:
        return start_fetch(exchange, context)
    exchange.start(context, len(exchange.request_body or b""))
    return exchange
