"""The httpx tap on the transports that really send, and on `MockTransport`.

A transport that wraps one of them to retry, cache or fall back then yields one attempt for each request that
it lets through.
"""

from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import lru_cache
from operator import attrgetter
from types import ModuleType
from typing import Any

from everycall._runtime.guard import fault
from everycall._runtime.interceptors import has_interceptors
from everycall._runtime.patches import Method
from everycall._taps.capture import Capture, SeenRequest, ask, ask_async, start_capture
from everycall._taps.connections import accounted_for
from everycall._taps.httpx_streams import Streams
from everycall._taps.nesting import Sending
from everycall._wire.routes import match_tapped

_match = lru_cache(maxsize=256)(match_tapped)


class TransportTap:
    def __init__(self, module: ModuleType) -> None:
        self.streams = Streams(module)
        self._whole_stream, self._response = module.ByteStream, module.Response
        # The public URL, headers and body are rebuilt at each use, which the overhead benchmark shows. So the
        # private values behind them are read instead, wherever a sample request has them as we expect.
        sample = module.Request("POST", "http://host/a%20b?c", headers={"A": "b"})
        parsed = getattr(sample.url, "_uri_reference", None)
        is_alike = isinstance(parsed, tuple) and str(parsed) == str(sample.url) and hasattr(parsed, "path")
        self._url_of = attrgetter("url._uri_reference" if is_alike else "url")
        is_alike = (b"A", b"a", b"b") in getattr(sample.headers, "_list", ())
        self._headers_of = attrgetter("headers._list" if is_alike else "headers.raw")
        is_alike = getattr(module.ByteStream(b"a"), "_stream", None) == b"a"
        self._bytes_of: Callable[[Any], bytes] = attrgetter("_stream") if is_alike else b"".join

    def sync_method(self, send: Method, gate: Sized) -> Method:
        def handle_request(transport: Any, request: Any) -> Any:
            if not gate or (seen := self.see(request)) is None:
                return send(transport, request)
            if has_interceptors():
                seen.body = request.read()
                ask(seen)
            if (capture := start_capture(seen, uploading=seen.body is None)) is None:
                return send(transport, request)
            sending = Sending(seen.route, seen.body)
            try:
                with self._uploading(request, sending, capture) if seen.body is None else sending:
                    fake = capture.fake_reply
                    response = self.streams.answer(fake, request) if fake else send(transport, request)
            except BaseException as error:
                capture.failed(error)
                raise
            return self.follow(response, capture)

        return handle_request

    def async_method(self, send: Method, gate: Sized) -> Method:
        async def handle_async_request(transport: Any, request: Any) -> Any:
            if not gate or (seen := self.see(request)) is None:
                return await accounted_for(send(transport, request))
            if has_interceptors():
                seen.body = await request.aread()
                await ask_async(seen)
            if (capture := start_capture(seen, uploading=seen.body is None)) is None:
                return await accounted_for(send(transport, request))
            sending = Sending(seen.route, seen.body)
            try:
                with self._uploading(request, sending, capture) if seen.body is None else sending:
                    fake = capture.fake_reply
                    reply = self.streams.answer_async(fake, request) if fake else send(transport, request)
                    response = await reply
            except BaseException as error:
                capture.failed(error)
                raise
            return self.follow(response, capture)

        return handle_async_request

    def see(self, request: Any) -> SeenRequest | None:
        """Describe the request without using up its body, or return `None` if it cannot be a model call."""
        try:
            url, stream = self._url_of(request), request.stream
            if (route := _match(request.method, url.path)) is not None:
                body = self._bytes_of(stream) if isinstance(stream, self._whole_stream) else None
                return SeenRequest(route, url, self._headers_of(request), body)
        except Exception:
            fault("reading an httpx request")
        return None

    @contextmanager
    def _uploading(self, request: Any, sending: Sending, capture: Capture) -> Iterator[None]:
        own_stream = request.stream
        request.stream = self.streams.tee(self.streams.uploads, own_stream, capture)
        try:
            with sending:
                yield
        finally:
            # A transport that has read the body has left it there in one piece, and that must stay.
            if not isinstance(request.stream, self._whole_stream):
                request.stream = own_stream

    def follow(self, response: Any, capture: Capture) -> Any:
        """Report the reply to `capture`, now if it is whole and otherwise as it is read, and return it."""
        if not issubclass(type(response), self._response):  # A test's mock, which passes `isinstance`.
            capture.completed()
            return response
        try:
            content = getattr(response, "_content", None)
            capture.replied(response.status_code, self._headers_of(response), content is not None)
            if content is None:
                response.stream = self.streams.tee(self.streams.downloads, response.stream, capture)
            else:
                capture.received(content)
                capture.completed()
        except Exception:
            fault("following an httpx reply")
        return response
