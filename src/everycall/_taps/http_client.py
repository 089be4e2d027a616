"""The tap for http.client, and so for urllib.request and httplib2.

A request is known at `endheaders`, and its body passes through any number of `send`s. While there are
interceptors, what is sent is held back until the body is whole and they have been asked.

urllib3 sends through http.client too. Its own tap has those requests, and says so with `Sending`.
"""

import errno
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from types import ModuleType
from typing import Any

from everycall._runtime.guard import fault
from everycall._runtime.headers import by_name
from everycall._runtime.interceptors import Refusal, has_interceptors
from everycall._runtime.patches import hook_existing
from everycall._taps.capture import SeenRequest, ask, start_capture
from everycall._taps.fake_socket import FakeSocket
from everycall._taps.http_bodies import Body, follow
from everycall._taps.nesting import outer_send
from everycall._wire.routes import match_tapped

_REQUEST = "_everycall_request"
_PORTS = {"http": 80, "https": 443}

Send = Callable[[bytes], object]


def install(module: ModuleType) -> AbstractContextManager[None]:
    wrappers = {"endheaders": _end_headers, "send": _send, "getresponse": _get_response, "close": _close}
    return hook_existing(module.HTTPConnection, wrappers)


class _Request:
    """A model call on a connection, from `endheaders` until `getresponse`."""

    def __init__(self, seen: SeenRequest) -> None:
        headers = by_name(seen.headers)
        length = headers.get("content-length", "").strip()
        is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
        self._seen, self._body = seen, Body(int(length) if length.isdecimal() else 0, is_chunked)
        self._has_head = False
        self._held: list[bytes] | None = [] if has_interceptors() else None
        self._content: list[bytes] = []
        self.capture = start_capture(seen, uploading=seen.body is None) if self._held is None else None
        self.is_sending = False
        """While it is, the connection may send a tunnel's request, or close itself."""

    def send(self, send: Send, data: bytes) -> None:
        content = b""
        with suppress(ValueError):  # The server will have its say about a malformed body.
            content = self._body.feed(data) if self._has_head else b""
        self._has_head = True
        if self._held is None:
            if self.capture is not None:
                self.capture.sent(content)
            self._transmit(send, data)
        else:
            self._held.append(data)
            self._content.append(content)
            if self._body.is_whole:
                self.release(send)

    def release(self, send: Send) -> None:
        """Ask the interceptors about what has been held back, and send it if they let it pass."""
        held, self._held = self._held, None
        if held is not None:
            self._seen.body, self._content = b"".join(self._content), []
            ask(self._seen)
            self.capture = start_capture(self._seen)
            self._transmit(send, b"".join(held))

    def _transmit(self, send: Send, data: bytes) -> None:
        fake = self.capture and self.capture.fake_reply
        self.is_sending = True
        try:
            if not fake:
                send(data)
            elif fake.failure == "refused":
                raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        except BaseException as error:
            if self.capture is not None:
                self.capture.failed(error)
            raise
        finally:
            self.is_sending = False


def _end_headers(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        vars(connection).pop(_REQUEST, None)
        if seen := _see(connection, args[0] if args else kwargs.get("message_body")):
            vars(connection)[_REQUEST] = _Request(seen)
    except Exception:
        fault("reading an http.client request")
    return wrapped(*args, **kwargs)


def _see(connection: Any, body: object) -> SeenRequest | None:
    """The head is read from the lines that `putrequest` and `putheader` have left in `_buffer`."""
    lines, outer = getattr(connection, "_buffer", None), outer_send()
    if not lines or (outer is not None and outer.route is not None):
        return None
    method, _, rest = lines[0].decode("latin-1").partition(" ")
    if (route := match_tapped(method, target := rest.rpartition(" ")[0])) is None:
        return None
    fields = (line.decode("latin-1").partition(":") for line in lines[1:])
    headers = [(name, value.strip()) for name, _, value in fields]
    length = by_name(headers).get("content-length")
    whole = body if isinstance(body, bytes) and length == str(len(body)) else None
    return SeenRequest(route, _url_of(connection, target), headers, whole)


def _url_of(connection: Any, target: str) -> str:
    host, port = connection.host, connection.port
    if tunnel_host := getattr(connection, "_tunnel_host", None):
        host, port = tunnel_host, getattr(connection, "_tunnel_port", None)
    scheme = "https" if connection.default_port == _PORTS["https"] else "http"
    return whole_url(scheme, host, port, target)


def whole_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """`target` is as in a request's first line, where it is whole already if it is for a proxy."""
    if not target.startswith("/"):
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return f"{scheme}://{host}{'' if port in (None, _PORTS.get(scheme)) else f':{port}'}{target}"


def _send(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request: _Request | None = getattr(connection, _REQUEST, None)
    if request is None or request.is_sending:
        return wrapped(*args, **kwargs)
    try:
        for block in _blocks(args[0] if args else kwargs["data"], connection.blocksize):
            request.send(wrapped, block)
    except Refusal:
        connection.close()  # Or it would wait for a reply, and refuse the next request.
        raise
    return None


def _blocks(data: Any, size: int) -> Iterator[bytes]:
    """`send` takes a file, bytes, or an iterable of bytes."""
    if hasattr(data, "read"):
        while block := data.read(size):
            yield block.encode("latin-1") if isinstance(block, str) else bytes(block)
        return
    try:
        blocks = [data if isinstance(data, bytes) else memoryview(data)]
    except TypeError:
        blocks = data
    yield from (block if isinstance(block, bytes) else bytes(memoryview(block)) for block in blocks)


def _get_response(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request: _Request | None = getattr(connection, "__dict__", {}).pop(_REQUEST, None)
    if request is not None:
        request.release(connection.send)
    if request is None or (capture := request.capture) is None:
        return wrapped(*args, **kwargs)
    receive = functools.partial(wrapped, *args, **kwargs)
    with capture:
        if capture.fake_reply is None:
            response = receive()
        else:
            own, connection.sock = connection.sock, FakeSocket(capture.fake_reply)
            try:
                response = receive()
            finally:
                connection.sock = own
    follow(response, capture)
    return response


def _close(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request: _Request | None = getattr(connection, _REQUEST, None)
    if request is not None and not request.is_sending:
        del vars(connection)[_REQUEST]
        if request.capture is not None:
            request.capture.closed()
    return wrapped(*args, **kwargs)
