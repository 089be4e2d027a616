"""The tap for httpx and httpx2.

The transports that really send, and `MockTransport`, are tapped: a transport that wraps one of them to
retry, cache or fall back then yields one attempt for each request that it lets through.

A client's transport may also reach none of them: it is somebody's own, or vcrpy has replaced its method. So
the client's `_send_single_request` is tapped too, and records such a request if no tap beneath it did.
`Client.send` is left alone, because the openai SDK behaves differently when that is wrapped.
"""

import functools
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from enum import IntEnum
from operator import attrgetter
from types import ModuleType
from typing import Any

from everycall._runtime.context import MUTED, At, here
from everycall._runtime.guard import fault
from everycall._runtime.patches import Method, patch_method
from everycall._taps import stand_ins
from everycall._taps.httpx_streams import Streams
from everycall._taps.stand_ins import Answer, Canned
from everycall._taps.watches import Sending, Watch, mark, outer_send, record, watch
from everycall._wire.routes import Route, match

_SYNC, _ASYNC = "handle_request", "handle_async_request"
_MAX_NESTING = 4


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    tap = _tap_for(module)
    with ExitStack() as patches:
        for owner, name, maker in (
            (module.HTTPTransport, _SYNC, tap.transport),
            (module.MockTransport, _SYNC, tap.transport),
            (module.AsyncHTTPTransport, _ASYNC, tap.async_transport),
            (module.MockTransport, _ASYNC, tap.async_transport),
            (module.Client, "_send_single_request", tap.client),
            (module.AsyncClient, "_send_single_request", tap.async_client),
        ):
            tap.installed.append(method := patches.enter_context(patch_method(owner, name, maker)))
            patches.callback(tap.installed.remove, method)
        yield


class _Beneath(IntEnum):
    """What lies beneath a client's transport."""

    TAPPED = 0
    """Transports that we tap. A request that reaches none of them was never sent."""
    MAYBE_TAPPED = 1
    """A subclass of one, a bridge to aiohttp, or an application that may call a model itself."""
    UNKNOWN = 2
    """Perhaps the network, so this is the last place where a stand-in can answer."""


@functools.lru_cache(maxsize=256)
def _post_route(path: str) -> Route | None:
    return match("POST", path)


class _Tap:
    def __init__(self, module: ModuleType) -> None:
        self._streams = Streams(module)
        self._whole = module.ByteStream
        self.installed: list[Method] = []
        self._tapped = (module.HTTPTransport, module.AsyncHTTPTransport, module.MockTransport)
        # What lies behind the URL, headers and body is read with no Python call, where it is as we expect.
        probe = module.Request("POST", "http://host/a%20b?c", headers={"A": "b"})
        parsed = getattr(probe.url, "_uri_reference", None)
        is_alike = isinstance(parsed, tuple) and str(parsed) == str(probe.url) and hasattr(parsed, "path")
        self._url_of = attrgetter("url._uri_reference" if is_alike else "url")
        is_alike = (b"A", b"a", b"b") in getattr(probe.headers, "_list", ())
        self._headers_of = attrgetter("headers._list" if is_alike else "headers.raw")
        is_alike = getattr(module.ByteStream(b"a"), "_stream", None) == b"a"
        self._bytes_of: Callable[[Any], bytes] = attrgetter("_stream") if is_alike else b"".join

    def transport(self, send: Method, gate: Sized) -> Method:
        def handle_request(transport: Any, request: Any) -> Any:
            if gate and stand_ins.active and self._route(request):
                request.read()
            if not gate or (started := self._start(request)) is None:
                return send(transport, request)
            watching, sending, own = started
            token = mark(sending)
            try:
                if watching.canned is None:
                    response = send(transport, request)
                else:
                    response = self._streams.answer(watching.canned, request)
            except BaseException as error:
                watching.failed(error)
                raise
            finally:
                sending.unmark(token)
                if own is not None:
                    self._untee(request, own)
            return self._follow(response, watching)

        return handle_request

    def async_transport(self, send: Method, gate: Sized) -> Method:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            if gate and stand_ins.active and self._route(request):
                await request.aread()
            if not gate or (started := self._start(request)) is None:
                return await send(transport, request)
            watching, sending, own = started
            token = mark(sending)
            try:
                if watching.canned is None:
                    response = await send(transport, request)
                else:
                    response = await self._streams.async_answer(watching.canned, request)
            except BaseException as error:
                watching.failed(error)
                raise
            finally:
                sending.unmark(token)
                if own is not None:
                    self._untee(request, own)
            return self._follow(response, watching)

        return handle_async_request

    def client(self, send: Method, gate: Sized) -> Method:
        def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (unsure := self._unsure(client, request, _SYNC)) is None:
                return send(client, request)
            if unsure.must_ask:
                request.read()
            with unsure as canned:
                if canned is None:
                    response = send(client, request)
                else:
                    response = _as_sent(self._streams.answer(canned, request), request)
            return response if unsure.watching is None else self._follow(response, unsure.watching)

        return send_single_request

    def async_client(self, send: Method, gate: Sized) -> Method:
        async def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (unsure := self._unsure(client, request, _ASYNC)) is None:
                return await send(client, request)
            if unsure.must_ask:
                await request.aread()
            with unsure as canned:
                if canned is None:
                    response = await send(client, request)
                else:
                    response = _as_sent(await self._streams.async_answer(canned, request), request)
            return response if unsure.watching is None else self._follow(response, unsure.watching)

        return send_single_request

    def _route(self, request: Any) -> Route | None:
        try:
            return _post_route(self._url_of(request).path) if request.method == "POST" else None
        except Exception:
            fault("reading an httpx request's path")
            return None

    def _unsure(self, client: Any, request: Any, method: str) -> "_Unsure | None":
        """`None` unless this may be a model call that no transport's tap will see."""
        try:
            # The usual case, told cheaply: the client's only transport is one that we tap.
            if not client._mounts and getattr(type(client._transport), method, None) in self.installed:  # noqa: SLF001
                return None
            if (route := self._route(request)) is None:
                return None
            beneath = self._beneath(client._transport_for_url(request.url), method, 0)  # noqa: SLF001
            return _Unsure(self, route, request, beneath) if beneath else None
        except Exception:
            fault("finding an httpx client's transport")
            return None

    def _beneath(self, transport: Any, method: str, depth: int) -> _Beneath:
        if isinstance(transport, self._tapped):
            intact = getattr(getattr(transport, method, None), "__func__", None) in self.installed
            return _Beneath.TAPPED if intact else _Beneath.MAYBE_TAPPED
        kind = type(transport)
        if kind.__module__.startswith("everycall.") or hasattr(kind, "_send_single_request"):
            return _Beneath.TAPPED
        attributes = getattr(transport, "__dict__", {}).copy()
        if "app" in attributes or "aiohttp" in kind.__name__.lower():
            return _Beneath.MAYBE_TAPPED
        held = [
            self._beneath(each, method, depth + 1)
            for value in attributes.values()
            for each in (value[:8] if type(value) in (list, tuple) else (value,))
            if depth < _MAX_NESTING
            and (hasattr(type(each), method) or hasattr(type(each), "_send_single_request"))
        ]
        return max(held, default=_Beneath.UNKNOWN)

    def record(self, route: Route, request: Any, answer: Answer, waited_s: float) -> Watch | None:
        headers, body = self._headers_of(request), self.body_of(request)
        return record(route, request.url, headers, body, False, answer, waited_s)

    def body_of(self, request: Any) -> bytes | None:
        """The request's body, if that can be had without using it up."""
        return b"".join(request.stream) if isinstance(request.stream, self._whole) else None

    def _start(self, request: Any) -> tuple[Watch, Sending, Any] | None:
        """`None` if nobody watches. The last is the request's own stream, where a tee has taken its place."""
        try:
            url, stream = self._url_of(request), request.stream
            if request.method != "POST" or (route := _post_route(url.path)) is None:
                return None
            body = self._bytes_of(stream) if type(stream) is self._whole else self.body_of(request)
            headers = self._headers_of(request)
        except Exception:
            fault("reading an httpx request")
            return None
        if (watching := watch(route, url, headers, body, body is None)) is None:
            return None
        if body is not None:
            return watching, Sending(route, body), None
        request.stream = self._streams.tee(self._streams.uploads, stream, watching)
        return watching, Sending(route, None), stream

    def _untee(self, request: Any, own: Any) -> None:
        # A transport that has read the body has left it there in one piece, and that must stay.
        if not isinstance(request.stream, self._whole):
            request.stream = own

    def _follow(self, response: Any, watching: Watch) -> Any:
        try:
            content = getattr(response, "_content", None)
            watching.replied(response.status_code, self._headers_of(response), content is not None)
            if content is None:
                response.stream = self._streams.tee(self._streams.downloads, response.stream, watching)
            else:
                watching.received(content)
                watching.completed()
        except Exception:
            fault("following an httpx reply")
        return response


class _Unsure:
    """The block in which a request goes to a transport that may or may not pass it to another tap."""

    def __init__(self, tap: _Tap, route: Route, request: Any, beneath: _Beneath) -> None:
        self._tap, self._route, self._request = tap, route, request
        self._outer = outer_send()
        asked = self._outer is not None and self._outer.asked
        self.must_ask = bool(stand_ins.active) and beneath is _Beneath.UNKNOWN and not asked
        """This is the stand-ins' last chance, and they need the whole body."""
        self._sending = Sending(route, None, recording=False, asked=asked or self.must_ask)
        self._answer: Answer = None
        self.watching: Watch | None = None

    def __enter__(self) -> Canned | None:
        if self.must_ask:
            request, body = self._request, self._tap.body_of(self._request) or b""
            self._answer = stand_ins.ask(self._route, request.url, request.headers.raw, body)
        self._clock = time.perf_counter()
        self._token = mark(self._sending)
        return self._answer if isinstance(self._answer, Canned) else None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sending.unmark(self._token)
        if self._outer is not None:
            self._outer.passed_on = True
        is_recorded = self._sending.passed_on or (self._outer is not None and self._outer.recording)
        with At(MUTED if is_recorded else here()):
            waited_s = time.perf_counter() - self._clock
            self.watching = self._tap.record(self._route, self._request, self._answer, waited_s)
        if error is not None and self.watching is not None:
            self.watching.failed(error)


def _as_sent(response: Any, request: Any) -> Any:
    """Give a canned reply what `_send_single_request` gives a real one."""
    response.request, response.elapsed = request, timedelta()
    return response


# One tap a module, so that overlapping scopes, and httpx aliased to httpx2, hold the same wrappers.
_tap_for = functools.cache(_Tap)
