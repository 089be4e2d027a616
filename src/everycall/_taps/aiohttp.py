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
from everycall._runtime.patches import patch
from everycall._taps import stand_ins
from everycall._taps.aiohttp_canned import canned_connection
from everycall._taps.watches import Watch, watch
from everycall._wire.routes import Route, match


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    with patch(module.BaseConnector, "connect", _connect):
        with patch(module.StreamReader, "set_exception", _set_exception):
            yield


def _connect(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        request = args[0] if args else kwargs["req"]
        route = match("POST", request.url.raw_path) if request.method == "POST" else None
    except Exception:
        fault("reading an aiohttp request's path")
        route = None
    if route is None:
        return wrapped(*args, **kwargs)
    return _watch_connect(route, request, functools.partial(wrapped, *args, **kwargs))


async def _watch_connect(route: Route, request: Any, connect: Any) -> Any:
    try:
        url, headers, payload = request.url, list(request.headers.items()), request.body
        value = getattr(payload, "_value", payload)
        body = bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None
    except Exception:
        fault("reading an aiohttp request")
        return await connect()
    if body is None and stand_ins.active:
        body = await _read_body(request)
    watching = watch(route, url, headers, body, body is None)
    if not watching:
        return await connect()
    try:
        connection = canned_connection(watching.canned, request) if watching.canned else await connect()
    except BaseException as error:
        watching.failed(_timeout(getattr(request, "_timer", None)) or error)
        raise
    _shadow(request, "send", _send, watching)
    if body is None:
        _shadow(request, "write_bytes", _write_body, watching)
    return connection


async def _read_body(request: Any) -> bytes:
    """The whole of a one-shot body, which can still be sent afterwards."""
    if hasattr(request.body, "as_bytes"):
        return bytes(await request.body.as_bytes())
    # Before 3.12 a payload can only write itself out.
    body = bytearray()

    async def write(chunk: bytes) -> None:
        body.extend(chunk)

    await request.body.write(SimpleNamespace(write=write))
    request.body = (bytes(body),)
    return bytes(body)


def _shadow(owner: Any, name: str, wrapper: Any, watching: Watch) -> None:
    """Have the next call of `owner.name` go through `wrapper(method, watching, ...)`."""

    def once(*args: Any, **kwargs: Any) -> Any:
        vars(owner).pop(name, None)
        return wrapper(method, watching, *args, **kwargs)

    try:
        method = getattr(owner, name)
        vars(owner)[name] = once
    except Exception:
        fault("following an aiohttp request")


async def _send(send: Any, watching: Watch, *args: Any, **kwargs: Any) -> Any:
    try:
        response = await send(*args, **kwargs)
    except BaseException as error:
        watching.failed(error)
        raise
    _shadow(response, "start", functools.partial(_start, response), watching)
    return response


async def _write_body(write_bytes: Any, watching: Watch, writer: Any, *args: Any, **kwargs: Any) -> Any:
    def write(chunk: bytes, *args: Any, **kwargs: Any) -> Any:
        watching.sent(chunk)
        return type(writer).write(writer, chunk, *args, **kwargs)

    attributes = getattr(writer, "__dict__", {})
    attributes["write"] = write
    try:
        await write_bytes(writer, *args, **kwargs)
    finally:
        del attributes["write"]
    watching.sent_all()


async def _start(response: Any, start: Any, watching: Watch, *args: Any, **kwargs: Any) -> Any:
    try:
        started = await start(*args, **kwargs)
    except BaseException as error:
        watching.failed(error)
        raise
    try:
        _follow(response, watching)
    except Exception:
        fault("following an aiohttp reply")
    return started


def _follow(response: Any, watching: Watch) -> None:
    reader = response.content
    decoded = getattr(reader, "total_compressed_bytes", None) is not None
    watching.replied(response.status, response.raw_headers, decoded=decoded)
    if reader.at_eof():
        watching.completed()
        return
    reader._buffer = buffer = _Buffer(reader._buffer, watching, reader._timer)  # noqa: SLF001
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
    """The error that the caller gets if the request's total timeout has passed. We see a cancellation."""
    return TimeoutError() if getattr(timer, "_cancelled", False) is True else None


class _Buffer(deque[bytes]):
    """The reader looks at the first chunk before it takes any part of it, and pops it when it has all."""

    __slots__ = ("_noted", "_timer", "_watching", "_whole")

    def __init__(self, chunks: deque[bytes], watching: Watch, timer: Any) -> None:
        super().__init__(chunks)
        self._watching, self._timer = watching, timer
        self._noted = 0
        """How many of the first chunks the watch has been told of."""
        self._whole = False

    def __getitem__(self, index: Any) -> bytes:  # type: ignore[override]
        chunk = deque.__getitem__(self, index)
        if not self._noted:
            self._noted = 1
            self._watching.received(chunk)
        return chunk

    def popleft(self) -> bytes:
        chunk = deque.popleft(self)
        if self._noted:
            self._noted -= 1
        else:
            self._watching.received(chunk)
        if self._whole and not self:
            self._watching.completed()
        return chunk

    def appendleft(self, chunk: bytes) -> None:
        self._noted += 1
        deque.appendleft(self, chunk)

    def arrived(self) -> None:
        self._whole = True
        if not self:
            self._watching.completed()

    def broken(self, error: BaseException) -> None:
        """Nothing more can be read. aiohttp says so with an exception, also when the caller closes."""
        if type(error).__name__ != "ClientConnectionError" or error.args != ("Connection closed",):
            for chunk in list(self)[self._noted :]:
                self._watching.received(chunk)
            self._watching.failed(error)
        elif timeout := _timeout(self._timer):
            self._watching.failed(timeout)
        else:
            self._watching.closed()
