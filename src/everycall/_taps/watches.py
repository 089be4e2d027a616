"""What every tap does with a request that may be a model call.

- A `Watch` passes the news of one request on. Its methods never raise, and only its first end counts.
- Only the library's reply holds a watch, and a watch holds nothing of the library's. So a dropped reply is
  freed as it would be without us, and freeing it ends the watch.
- Where taps nest, one of them records: see `Sending`.
"""

from collections.abc import Hashable
from contextvars import ContextVar
from typing import Any

from everycall._runtime.flights import Exchange, Headers, begin
from everycall._runtime.guard import fault
from everycall._taps import stand_ins
from everycall._taps.stand_ins import Canned, Chunk, Sink, as_text
from everycall._wire.routes import Route

_sending: ContextVar["Sending | None"] = ContextVar("everycall.sending", default=None)


class Sending:
    """Marks the block in which an outer tap's library is sending, for the taps beneath it.

    If the outer tap is `recording`, the same request seen beneath is not another attempt. If it is not, it
    records afterwards unless a tap beneath has, which `passed_on` tells. Tasks and callbacks made in the
    block keep this object for as long as they live, so it holds no watch.
    """

    __slots__ = ("_token", "asked", "body", "passed_on", "recording", "route")

    def __init__(self, route: Route, body: bytes | None, *, recording: bool, asked: bool) -> None:
        self.route: Route | None = route
        self.body = body
        self.recording = recording
        self.asked = asked
        """Whether the stand-ins have had their turn."""
        self.passed_on = False

    def __enter__(self) -> None:
        self._token = _sending.set(self)

    def __exit__(self, *_: object) -> None:
        self.route = self.body = None
        try:  # noqa: SIM105 - suppress() costs a microsecond
            _sending.reset(self._token)
        except ValueError:
            # The collector is closing a dropped task, in another context.
            pass
        del self._token


class Watch:
    __slots__ = ("_exchange", "_sinks", "canned")

    def __init__(self, answer: Canned | Sink | None = None) -> None:
        self._exchange: Exchange | None = None
        self._sinks: tuple[Sink, ...] = ()
        self.canned: Canned | None = None
        """If set, the tap must send nothing and give this reply."""
        if isinstance(answer, Canned):
            self.canned = answer
        elif answer is not None:
            self._sinks = (answer,)

    def __bool__(self) -> bool:
        return bool(self._sinks or self.canned)

    def __del__(self) -> None:
        if self._sinks:
            self.closed()

    def record(
        self,
        route: Route,
        url: Hashable,
        headers: Headers,
        body: bytes | None,
        uploading: bool = False,
        waited_s: float = 0.0,
    ) -> None:
        """Start an attempt in the recordings that see this place."""
        source = self.canned.source if self.canned else "live"
        try:
            exchange = begin(route, url, headers, body, uploading, source, waited_s)
        except Exception:
            fault("starting an attempt")
            return
        if exchange is not None:
            self._exchange = exchange
            self._sinks += (exchange,)

    def sent(self, chunk: Chunk | str) -> None:
        try:
            if self._exchange is not None:
                self._exchange.sent(chunk.encode() if isinstance(chunk, str) else chunk)
        except Exception:
            fault("noting a request's body")

    def sent_all(self) -> None:
        try:
            if self._exchange is not None:
                self._exchange.sent_all()
        except Exception:
            fault("noting a request's end")

    def replied(self, status: int, headers: Any, *, decoded: bool = False) -> None:
        """`decoded` says that the library has undone any content-encoding."""
        try:
            if decoded:
                headers = [pair for pair in headers if pair[0].lower() not in _ENCODING]
            for sink in self._sinks:
                sink.replied(status, headers)
        except Exception:
            fault("noting a reply's headers")

    def received(self, chunk: Chunk) -> None:
        try:
            for sink in self._sinks:
                sink.received(chunk)
        except Exception:
            fault("noting a reply's body")

    def completed(self) -> None:
        sinks, self._sinks, self._exchange = self._sinks, (), None
        try:
            for sink in sinks:
                sink.completed()
        except Exception:
            fault("ending an attempt")

    def closed(self) -> None:
        if self._sinks:
            self._break_off(None)

    def failed(self, error: BaseException) -> None:
        self._break_off(error)

    def _break_off(self, error: BaseException | None) -> None:
        sinks, self._sinks, self._exchange = self._sinks, (), None
        for sink in sinks:
            try:
                sink.closed() if error is None else sink.failed(error)
            except Exception:
                fault("ending an attempt")


_ENCODING = ("content-encoding", b"content-encoding")


def watch(
    route: Route,
    url: Hashable,
    headers: Headers,
    body: bytes | None,
    uploading: bool = False,
    answered: bool = False,
) -> Watch:
    """Start to watch a request that is about to leave. The watch is false if nobody wants to know of it.

    While `stand_ins.active`, the tap must have read the whole body, unless the request is already `answered`.
    """
    outer = _sending.get() and outer_send()
    if outer is not None:
        outer.passed_on = True
        if outer.recording and outer.route is route and (None in (body, outer.body) or outer.body == body):
            return Watch()
    asking = stand_ins.active and not answered and not (outer is not None and outer.asked)
    watching = Watch(stand_ins.ask(route, url, headers, body) if asking and body is not None else None)
    watching.record(route, url, headers, body, uploading)
    return watching


def outer_send() -> Sending | None:
    outer = _sending.get()
    return outer if outer is not None and outer.route is not None else None


def text_pairs(headers: Any) -> list[tuple[str, str]]:
    """A copy of a mapping of headers, whose names and values may be of any type."""
    return [
        (name if type(name) is str else as_text(name), value if type(value) is str else as_text(value))
        for name, value in headers.items()
    ]
