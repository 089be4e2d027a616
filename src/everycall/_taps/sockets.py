"""What every websocket tap does with a connection: each response on it is captured as a streamed exchange.

A tap hooks its library's methods that send, receive and close. It finds the connection's `Socket` with
`socket_of`, which looks at the URL once, so a connection that is no model's costs one look-up a message. A
connection that was opened before the recording is followed from its next message.

Only the connection holds its socket, so dropping the connection ends its attempts.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from everycall._runtime import native, proxies
from everycall._runtime.context import EMPTY, MUTED, InContext, current_context
from everycall._runtime.guard import fault
from everycall._runtime.headers import Headers
from everycall._runtime.interceptors import has_interceptors
from everycall._runtime.locks import fork_safe_lock
from everycall._taps.capture import Capture, SeenRequest, announce, ask, ask_async, start_capture
from everycall._taps.connections import note_unread
from everycall._wire.parsed import MAX_BODY
from everycall._wire.session import Began, Ended, Heard, News, Turn
from everycall._wire.sockets import ModelSocket, may_be_unread_api, model_socket

T = TypeVar("T")

_SOCKET = "_everycall_socket"
_lock = fork_safe_lock()
_installed = 0
_gaps = 0
"""How many times the last of these taps has come off. Messages may have passed unseen each time."""


class Handshake(NamedTuple):
    url: str
    headers: Headers


@contextmanager
def watching() -> Iterator[None]:
    """A tap holds this for as long as its hooks are on."""
    global _installed, _gaps
    with _lock:
        _installed += 1
    try:
        yield
    finally:
        with _lock:
            _installed -= 1
            _gaps += not _installed


def socket_of(connection: Any, describe: Callable[[Any], Handshake | None]) -> "Socket | None":
    """`None` unless the connection may be a model's. `describe` gives `None` before the handshake."""
    try:
        attributes = connection.__dict__
        if _SOCKET not in attributes and (handshake := describe(connection)) is not None:
            found = model_socket(handshake.url)
            if found is None and may_be_unread_api(handshake.url):
                note_unread(handshake.url, "a websocket")
            attributes.setdefault(_SOCKET, found and Socket(found, handshake.headers))
        socket: Socket | None = attributes.get(_SOCKET)
    except Exception:
        fault("reading a websocket's address")
        return None
    return socket


def leave_alone(connection: Any) -> None:
    """For the proxy, before it sends anything: its client's own tap follows this connection."""
    if socket := connection.__dict__.get(_SOCKET):
        socket.is_left_alone = True  # A receive that is waiting holds it already.
    connection.__dict__[_SOCKET] = None


class Socket:
    """One connection to a model. No method raises an error of its own, except a limit's refusal."""

    def __init__(self, found: ModelSocket, headers: Headers) -> None:
        self._route, self._url, self._session = found
        self._headers = headers
        self._captures: dict[Turn, Capture] = {}
        self._unanswered: set[Turn] = set()
        self._lock = native.RLock()
        """One thread may send while another receives. It is never held during a wait."""
        self._gaps = _gaps
        self._sender = EMPTY
        """Where the last message was sent. The task that receives is often older than the step."""
        self.receiver: object = None
        """For a tap whose library closes the connection from within a receive: who is receiving."""
        self.is_left_alone = False
        self._has_sent = False

    def send(self, message: object, send: Callable[[], T]) -> T:
        if (turn := self._sending(message)) is None:
            return self._send(message, send)
        with self._asking(turn) as request:
            if has_interceptors():
                ask(request)
            self._start(turn, request)
            return self._send(message, send)

    async def send_async(self, message: object, send: Callable[[], Awaitable[T]]) -> T:
        if (turn := self._sending(message)) is None:
            return await self._send(message, send)
        with self._asking(turn) as request:
            if has_interceptors():
                await ask_async(request)
            self._start(turn, request)
            return await self._send(message, send)

    def _send(self, message: object, send: Callable[[], T]) -> T:
        try:
            if not self._has_sent:
                self._has_sent = True
                proxies.claim_socket(self._url, message, current_context().listeners())
        except Exception:
            fault("claiming a websocket from the proxy")
        return send()

    def received(self, message: object) -> None:
        try:
            if not self.is_left_alone and (data := _json_in(message)) is not None:
                with self._lock:
                    self._catch_up()
                    self._report(self._session.received(data))
        except Exception:
            fault("reading a websocket's message")

    def closed(self, error: BaseException | None = None) -> None:
        """The client has closed the connection, or else has learnt from `error` that it is lost."""
        try:
            with self._lock:
                self._report(self._session.closed())
                captures, self._captures, self._sender = self._captures, {}, EMPTY
                self._unanswered.clear()
            for capture in captures.values():
                capture.closed() if error is None else capture.failed(error)
        except Exception:
            fault("ending a websocket's attempts")

    def _catch_up(self) -> None:
        if self._gaps != _gaps:
            self._gaps = _gaps
            with InContext(MUTED):
                self.closed()

    def _sending(self, message: object) -> Turn | None:
        """The turn that this message asks for, if any."""
        try:
            with self._lock:
                self._catch_up()
                self._sender = current_context()
                news = [] if (data := _json_in(message)) is None else self._session.sent(data)
                self._report([each for each in news if not isinstance(each, Began)])
                return next((each.turn for each in news if isinstance(each, Began)), None)
        except Exception:
            fault("reading a message for a websocket")
            return None

    @contextmanager
    def _asking(self, turn: Turn) -> Iterator[SeenRequest]:
        """Around the sending of a turn's message, which an interceptor or the library may stop."""
        try:
            yield self._request(turn)
        except BaseException as error:
            with self._lock:
                self._session.withdraw(turn)
                self._unanswered.discard(turn)
                if capture := self._captures.pop(turn, None):
                    capture.failed(error)
            raise

    def _request(self, turn: Turn) -> SeenRequest:
        body, turn.request = turn.request, b""
        return SeenRequest(self._route, self._url, self._headers, body, is_on_socket=True)

    def _start(self, turn: Turn, request: SeenRequest) -> None:
        if capture := start_capture(request):
            with self._lock:
                self._captures[turn] = capture
                self._unanswered.add(turn)

    def _report(self, news: News) -> None:
        for each in news:
            if isinstance(each, Began):
                self._start_unasked(each.turn)
            elif isinstance(each, Heard):
                self._hear(each)
            elif isinstance(each, Ended) and (capture := self._captures.pop(each.turn, None)):
                capture.cancelled() if each.is_cancelled else capture.completed()

    def _start_unasked(self, turn: Turn) -> None:
        here, sender = current_context(), self._sender
        is_current = not here.muted and any(listener.is_open for listener in sender.listeners())
        with InContext((sender if is_current and sender is not EMPTY else here).with_call(None)):
            request = self._request(turn)
            if has_interceptors():
                announce(request)
            self._start(turn, request)

    def _hear(self, heard: Heard) -> None:
        if (capture := self._captures.get(heard.turn)) is None:
            return
        if heard.turn in self._unanswered:
            self._unanswered.remove(heard.turn)
            capture.replied(heard.status, ())
        # In JSON, a line break can only be white space.
        capture.received(b"data: %b\n\n" % heard.event.replace(b"\n", b" ").replace(b"\r", b" "))


def _json_in(message: object) -> bytes | None:
    """The message, if it may be a JSON object. Some services send bare audio."""
    if isinstance(message, str):
        message = message.encode(errors="replace")
    if not isinstance(message, bytes | bytearray | memoryview) or len(message) > MAX_BODY:
        return None
    data = bytes(message).strip()
    return data if data.startswith(b"{") and data.endswith(b"}") else None
