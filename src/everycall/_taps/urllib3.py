"""The tap for urllib3, and so for requests and botocore.

`HTTPConnectionPool._make_request` runs once for each physical request, beneath urllib3's own retries and
redirects. A reply stays the object that urllib3 made: three of its private methods are shadowed on the
instance, so that reading other replies costs nothing. In version 1.26, `_make_request` returns http.client's
reply, which is followed as that tap does.
"""

import inspect
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from everycall._runtime import native
from everycall._runtime.guard import fault
from everycall._runtime.headers import by_name
from everycall._runtime.interceptors import has_interceptors
from everycall._runtime.patches import hook
from everycall._taps import http_bodies
from everycall._taps.capture import Capture, SeenRequest, ask, start_capture
from everycall._taps.http_client import whole_url
from everycall._taps.nesting import Sending, outer_send
from everycall._taps.urllib3_fakes import fake_connection
from everycall._wire.routes import match_tapped

_READER = "_everycall_reader"


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    with ExitStack() as patches:
        patches.enter_context(hook(module.HTTPConnectionPool, "_make_request", _make_request))
        patches.enter_context(hook(module.HTTPSConnectionPool, "_prepare_proxy", _open_tunnel))
        if hasattr(module.HTTPResponse, "_raw_read"):
            patches.enter_context(hook(module.HTTPResponse, "close", _close))
            patches.enter_context(hook(module.HTTPResponse, "release_conn", _release))
        yield


def _make_request(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    seen = _see(pool, args[1], args[2], kwargs) if len(args) == 3 else None
    if seen is None:
        return wrapped(*args, **kwargs)
    if has_interceptors():
        if seen.body is None:
            seen.body = _read_body(kwargs["body"])
            chunked = kwargs.get("chunked") or "content-length" not in by_name(seen.headers)
            kwargs = {**kwargs, "body": seen.body, "chunked": chunked}
        ask(seen)
    if (capture := start_capture(seen, uploading=seen.body is None)) is None:
        return wrapped(*args, **kwargs)
    if seen.body is None:
        tee = _File if hasattr(kwargs["body"], "read") else _chunks
        kwargs = {**kwargs, "body": tee(kwargs["body"], capture)}
    with capture, Sending(seen.route):
        if capture.fake_reply:
            args = (fake_connection(capture.fake_reply, pool), *args[1:])
        response = wrapped(*args, **kwargs)
    try:
        _follow(response, capture, kwargs)
    except Exception:
        fault("following a urllib3 reply")
    return response


def _open_tunnel(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A request whose proxy is down, or refuses it, never gets as far as `_make_request`."""
    if has_interceptors() and args:
        # A fake reply must touch no network. For any other, `_make_request` connects, tunnel and all.
        vars(args[0])["connect"] = lambda: None
        try:
            return wrapped(*args, **kwargs)
        finally:
            del vars(args[0])["connect"]
    clock = native.perf_counter()
    try:
        return wrapped(*args, **kwargs)
    except BaseException as error:
        _record_unsent(pool, error, native.perf_counter() - clock)
        raise


def _record_unsent(pool: Any, error: BaseException, age_s: float) -> None:
    """The request is read from the arguments of `urlopen`, since wrapping that would cost every request."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "urlopen" and frame.f_locals.get("self") is pool):
        frame = frame.f_back
    # A tap above this one records the failure when it gets there.
    if frame is None or outer_send() is not None:
        return
    arguments = frame.f_locals
    seen = _see(pool, arguments.get("method", ""), arguments.get("url", ""), arguments)
    if seen and (capture := start_capture(seen, age_s=age_s)):
        capture.failed(error)


def _see(pool: Any, method: str, target: str, options: Mapping[str, Any]) -> SeenRequest | None:
    try:
        if route := match_tapped(method, target):
            headers = list((options.get("headers") or {}).items())
            url = whole_url(pool.scheme, pool.host, pool.port, target)
            return SeenRequest(route, url, headers, _whole_body(options.get("body")))
    except Exception:
        fault("reading a urllib3 request")
    return None


def _whole_body(body: Any) -> bytes | None:
    """Return the body, or `None` if reading it would use it up."""
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    if isinstance(body, str):
        return body.encode(errors="replace")
    return None if hasattr(body, "read") or isinstance(body, Iterable) else b""


def _read_body(body: Any) -> bytes:
    chunks = [body.read()] if hasattr(body, "read") else body
    return b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)


def _chunks(body: Iterable[Any], capture: Capture) -> Iterator[Any]:
    for chunk in body:
        capture.sent(chunk)
        yield chunk
    capture.sent_all()


class _File:
    def __init__(self, file: Any, capture: Capture) -> None:
        self._file, self._capture = file, capture

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __iter__(self) -> Iterator[Any]:
        return _chunks(self._file, self._capture)

    def read(self, *size: int) -> Any:
        chunk = self._file.read(*size)
        if chunk:
            self._capture.sent(chunk)
        else:
            self._capture.sent_all()
        return chunk


def _follow(response: Any, capture: Capture, options: dict[str, Any]) -> None:
    # urllib3 1.26 gives http.client's reply. vcrpy's is a subclass of that, with all its `data` at hand.
    if isinstance(response, sys.modules["http.client"].HTTPResponse) and not hasattr(type(response), "data"):
        http_bodies.follow(response, capture)
        return
    unread = hasattr(response, "_raw_read") and not options.get("preload_content", True)
    decoded = not unread and getattr(response, "decode_content", False)
    capture.replied(response.status, list(response.headers.items()), decoded=decoded)
    if unread and response.length_remaining != 0:
        reader = _Reader(response, capture)
        vars(response).update(
            {
                _READER: reader,
                "_raw_read": reader.raw_read,
                "_handle_chunk": reader.handle_chunk,
                "_update_chunk_length": reader.update_chunk_length,
            }
        )
    else:
        capture.received(b"" if unread else response.data or b"")
        capture.completed()


class _Reader:
    """Notes what a reply reads. Only the reply calls these methods, so the weak reference is alive."""

    def __init__(self, response: Any, capture: Capture) -> None:
        self._response: Callable[[], Any] = weakref.ref(response)
        self._kind = type(response)
        self.capture = capture
        self.reading = False
        """urllib3 closes and releases from within a read, before that read returns or raises."""

    def _read(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        self.reading = True
        try:
            with self.capture:
                data = method(self._response(), *args, **kwargs)
        finally:
            self.reading = False
        if data:
            self.capture.received(data)
        return data

    def raw_read(self, *args: Any, **kwargs: Any) -> Any:
        data = self._read(self._kind._raw_read, *args, **kwargs)  # noqa: SLF001
        if self._response().isclosed():
            self.capture.completed()
        return data

    def handle_chunk(self, amount: int | None) -> Any:
        return self._read(self._kind._handle_chunk, amount)  # noqa: SLF001

    def update_chunk_length(self) -> None:
        self._read(self._kind._update_chunk_length)  # noqa: SLF001
        if self._response().chunk_left == 0:
            self.capture.completed()


def _close(wrapped: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    reader = getattr(response, _READER, None)
    if reader is not None and not reader.reading:
        reader.capture.closed()
    return wrapped(*args, **kwargs)


def _release(wrapped: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    reader = getattr(response, _READER, None)
    # A reply that is released while still open can be read on.
    if reader is not None and not reader.reading and response.isclosed():
        reader.capture.closed()
    return wrapped(*args, **kwargs)
