"""The httpx tap on the transports that really send, and on `MockTransport`.

A transport that wraps one of them to retry, cache or fall back then yields one attempt for each request that
it lets through.
"""

import functools
from collections.abc import Callable, Sized
from operator import attrgetter
from types import ModuleType
from typing import Any

from everycall._runtime.guard import fault
from everycall._runtime.patches import Method
from everycall._taps import stand_ins
from everycall._taps.httpx_streams import Streams
from everycall._taps.nesting import Sending, mark
from everycall._taps.stand_ins import Answer
from everycall._taps.watches import Watch, record, watch
from everycall._wire.routes import Route, match


@functools.lru_cache(maxsize=256)
def _post_route(path: str) -> Route | None:
    return match("POST", path)


class TransportTap:
    def __init__(self, module: ModuleType) -> None:
        self.streams = Streams(module)
        self._whole = module.ByteStream
        # What lies behind the URL, headers and body is read with no Python call, where it is as we expect.
        probe = module.Request("POST", "http://host/a%20b?c", headers={"A": "b"})
        parsed = getattr(probe.url, "_uri_reference", None)
        is_alike = isinstance(parsed, tuple) and str(parsed) == str(probe.url) and hasattr(parsed, "path")
        self._url_of = attrgetter("url._uri_reference" if is_alike else "url")
        is_alike = (b"A", b"a", b"b") in getattr(probe.headers, "_list", ())
        self._headers_of = attrgetter("headers._list" if is_alike else "headers.raw")
        is_alike = getattr(module.ByteStream(b"a"), "_stream", None) == b"a"
        self._bytes_of: Callable[[Any], bytes] = attrgetter("_stream") if is_alike else b"".join

    def sync_method(self, send: Method, gate: Sized) -> Method:
        def handle_request(transport: Any, request: Any) -> Any:
            if gate and stand_ins.active and self.route(request):
                request.read()
            if not gate or (started := self._start(request)) is None:
                return send(transport, request)
            watching, sending, own = started
            token = mark(sending)
            try:
                if watching.canned is None:
                    response = send(transport, request)
                else:
                    response = self.streams.answer(watching.canned, request)
            except BaseException as error:
                watching.failed(error)
                raise
            finally:
                sending.unmark(token)
                if own is not None:
                    self._untee(request, own)
            return self.follow(response, watching)

        return handle_request

    def async_method(self, send: Method, gate: Sized) -> Method:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            if gate and stand_ins.active and self.route(request):
                await request.aread()
            if not gate or (started := self._start(request)) is None:
                return await send(transport, request)
            watching, sending, own = started
            token = mark(sending)
            try:
                if watching.canned is None:
                    response = await send(transport, request)
                else:
                    response = await self.streams.async_answer(watching.canned, request)
            except BaseException as error:
                watching.failed(error)
                raise
            finally:
                sending.unmark(token)
                if own is not None:
                    self._untee(request, own)
            return self.follow(response, watching)

        return handle_async_request

    def route(self, request: Any) -> Route | None:
        try:
            return _post_route(self._url_of(request).path) if request.method == "POST" else None
        except Exception:
            fault("reading an httpx request's path")
            return None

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
        request.stream = self.streams.tee(self.streams.uploads, stream, watching)
        return watching, Sending(route, None), stream

    def _untee(self, request: Any, own: Any) -> None:
        # A transport that has read the body has left it there in one piece, and that must stay.
        if not isinstance(request.stream, self._whole):
            request.stream = own

    def follow(self, response: Any, watching: Watch) -> Any:
        try:
            content = getattr(response, "_content", None)
            watching.replied(response.status_code, self._headers_of(response), content is not None)
            if content is None:
                response.stream = self.streams.tee(self.streams.downloads, response.stream, watching)
            else:
                watching.received(content)
                watching.completed()
        except Exception:
            fault("following an httpx reply")
        return response
