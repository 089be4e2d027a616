"""The tap for aiohttp.

`BaseConnector.connect` runs once for each physical request, beneath redirects, middlewares and retries. For
a model call, the steps that follow it (`send`, `write_bytes`, `start`) are each shadowed on their instance
for one call, so other traffic pays for none of them.

A reply's `StreamReader` has slots and must keep its type, so its buffer is swapped for one that notes what
the caller takes out. As with the other libraries, bytes that arrived but were never read are not recorded.
"""

import functools
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

from everycall._runtime.guard import fault
from everycall._runtime.interceptors import has_interceptors
from everycall._runtime.patches import hook
from everycall._taps.aiohttp_fakes import fake_connection
from everycall._taps.capture import Capture, SeenRequest, ask_async, start_capture
from everycall._taps.connections import accounted_for
from everycall._wire.routes import match_tapped


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    with hook(module.BaseConnector, "connect", _connect):
        with hook(module.StreamReader, "set_exception", _set_exception):
            yield


def _connect(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        request = args[0] if args else kwargs["req"]
        if route := match_tapped(request.method, request.url.raw_path):
            value = getattr(request.body, "_value", request.body)
            body = bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None
            seen = SeenRequest(route, request.url, list(request.headers.items()), body)
            connect = functools.partial(wrapped, *args, **kwargs)
            return accounted_for(_connect_model_call(seen, request, connect))
    except Exception:
        fault("reading an aiohttp request")
    return accounted_for(wrapped(*args, **kwargs))


async def _connect_model_call(seen: SeenRequest, request: Any, connect: Any) -> Any:
    if has_interceptors():
        seen.body = await _read_body(request) if seen.body is None else seen.body
        await ask_async(seen)
    if (capture := start_capture(seen, uploading=seen.body is None)) is None:
        return await connect()
    try:
        connection = fake_connection(capture.fake_reply, request) if capture.fake_reply else await connect()
    except BaseException as error:
        capture.failed(_timeout(getattr(request, "_timer", None)) or error)
        raise
    _shadow(request, "send", _send, capture)
    if seen.body is None:
        _shadow(request, "write_bytes", _write_body, capture)
    return connection


async def _read_body(request: Any) -> bytes:
    """Read a streamed body to its end, in such a way that it can still be sent."""
    if hasattr(request.body, "as_bytes"):
        return bytes(await request.body.as_bytes())
    # Before 3.12 a payload can only write itself out.
    body = bytearray()

    async def write(chunk: bytes) -> None:
        body.extend(chunk)

    await request.body.write(SimpleNamespace(write=write))
    request.body = (bytes(body),)
    return bytes(body)


def _shadow(owner: Any, name: str, wrapper: Any, capture: Capture) -> None:
    """Have the next call of `owner.name` go through `wrapper(method, capture, ...)`."""

    def once(*args: Any, **kwargs: Any) -> Any:
        vars(owner).pop(name, None)
        return wrapper(method, capture, *args, **kwargs)

    try:
        method = getattr(owner, name)
        vars(owner)[name] = once
    except Exception:
        fault("following an aiohttp request")


async def _send(send: Any, capture: Capture, *args: Any, **kwargs: Any) -> Any:
    with capture:
        response = await send(*args, **kwargs)
    _shadow(response, "start", functools.partial(_start, response), capture)
    return response


async def _write_body(write_bytes: Any, capture: Capture, writer: Any, *args: Any, **kwargs: Any) -> Any:
    def write(chunk: bytes, *args: Any, **kwargs: Any) -> Any:
        capture.sent(chunk)
        return type(writer).write(writer, chunk, *args, **kwargs)

    attributes = getattr(writer, "__dict__", {})
    attributes["write"] = write
    try:
        await write_bytes(writer, *args, **kwargs)
    finally:
        del attributes["write"]
    capture.sent_all()


async def _start(response: Any, start: Any, capture: Capture, *args: Any, **kwargs: Any) -> Any:
    with capture:
        started = await start(*args, **kwargs)
    try:
        _follow(response, capture)
    except Exception:
        fault("following an aiohttp reply")
    return started


def _follow(response: Any, capture: Capture) -> None:
    reader = response.content
    decoded = getattr(reader, "total_compressed_bytes", None) is not None
    capture.replied(response.status, response.raw_headers, decoded=decoded)
    if reader.at_eof():
        capture.completed()
        return
    reader._buffer = buffer = _Buffer(reader._buffer, capture, reader._timer)  # noqa: SLF001
    if (error := reader.exception()) is not None:
        buffer.broken(error)
    else:
        reader.on_eof(functools.partial(_arrived, reader, buffer))


def _arrived(reader: Any, buffer: "_Buffer") -> None:
    buffer.arrived()
    # A pooled connection holds its last reader for no purpose, which would hide that the caller dropped it.
    protocol = getattr(reader, "_protocol", None)
    if getattr(protocol, "_payload", None) is reader:
        protocol._payload = None  # type: ignore[union-attr]  # noqa: SLF001


def _set_exception(wrapped: Any, reader: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    buffer = getattr(reader, "_buffer", None)
    if type(buffer) is _Buffer and args:
        buffer.broken(args[0])
    return wrapped(*args, **kwargs)


def _timeout(timer: Any) -> BaseException | None:
    """Return the caller's error if the total timeout has passed, which reaches us as a cancellation."""
    return TimeoutError() if getattr(timer, "_cancelled", False) is True else None


class _Buffer(deque[bytes]):
    """Reports each chunk when the reader first looks at it or pops it, whichever comes first."""

    def __init__(self, chunks: deque[bytes], capture: Capture, timer: Any) -> None:
        super().__init__(chunks)
        self._capture, self._timer = capture, timer
        self._noted = 0
        """How many of the first chunks the capture has been told of."""
        self._whole = False

    def __getitem__(self, index: Any) -> bytes:  # type: ignore[override]
        chunk = deque.__getitem__(self, index)
        if not self._noted:
            self._noted = 1
            self._capture.received(chunk)
        return chunk

    def popleft(self) -> bytes:
        chunk = deque.popleft(self)
        if self._noted:
            self._noted -= 1
        else:
            self._capture.received(chunk)
        if self._whole and not self:
            self._capture.completed()
        return chunk

    def appendleft(self, chunk: bytes) -> None:
        self._noted += 1
        deque.appendleft(self, chunk)

    def arrived(self) -> None:
        self._whole = True
        if not self:
            self._capture.completed()

    def broken(self, error: BaseException) -> None:
        """Nothing more can be read. aiohttp says so with an exception, also when the caller closes."""
        if type(error).__name__ != "ClientConnectionError" or error.args != ("Connection closed",):
            for chunk in list(self)[self._noted :]:
                self._capture.received(chunk)
            self._capture.failed(error)
        elif timeout := _timeout(self._timer):
            self._capture.failed(timeout)
        else:
            self._capture.closed()
