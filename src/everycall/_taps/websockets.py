"""The tap for the clients of the `websockets` library: sync, asyncio, trio and legacy.

Iterating over a connection calls its `recv`, and leaving its block calls its `close`. A message that arrived
but was never received is not recorded.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from everycall._runtime.patches import Args, Kwargs, Wrapper, hook
from everycall._taps.sockets import Handshake, Socket, socket_of, watching


def install_sync(module: ModuleType) -> AbstractContextManager[None]:
    return _hooked(module.ClientConnection, _send, _recv)


def install_async(module: ModuleType) -> AbstractContextManager[None]:
    return _hooked(module.ClientConnection, _send_async, _recv_async)


def install_legacy(module: ModuleType) -> AbstractContextManager[None]:
    return _hooked(module.WebSocketClientProtocol, _send_async, _recv_async)


@contextmanager
def _hooked(client: type, send: Wrapper, recv: Wrapper) -> Iterator[None]:
    close = "close" if hasattr(client, "close") else "aclose"
    with watching(), hook(client, "send", send), hook(client, "recv", recv), hook(client, close, _close):
        yield


def _describe(connection: Any) -> Handshake | None:
    if (request := getattr(connection, "request", None)) is not None:
        # The attribute was `wsuri` before version 15.
        uri = getattr(connection.protocol, "uri", None) or connection.protocol.wsuri
        is_secure, path, headers = uri.secure, request.path, request.headers
    elif (headers := getattr(connection, "request_headers", None)) is not None:
        is_secure, path = connection._secure, connection.path  # noqa: SLF001
    else:
        return None
    url = f"{'wss' if is_secure else 'ws'}://{headers.get_all('Host')[0]}{path}"
    return Handshake(url, list(headers.raw_items()))


def _send(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    return socket.send(args[0] if args else kwargs.get("message"), partial(wrapped, *args, **kwargs))


def _send_async(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    return socket.send_async(args[0] if args else kwargs.get("message"), partial(wrapped, *args, **kwargs))


def _recv(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    try:
        message = wrapped(*args, **kwargs)
    except Exception as error:
        _note_failure(socket, error)
        raise
    socket.received(message)
    return message


def _recv_async(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    return _received(socket, partial(wrapped, *args, **kwargs))


async def _received(socket: Socket, recv: Any) -> Any:
    try:
        message = await recv()
    except Exception as error:
        _note_failure(socket, error)
        raise
    socket.received(message)
    return message


def _note_failure(socket: Socket, error: Exception) -> None:
    """A receive that times out leaves the connection open, and the next one goes on with the response."""
    if any(kind.__name__ == "ConnectionClosed" for kind in type(error).__mro__):
        socket.closed(error)


def _close(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is not None:
        socket.closed()
    return wrapped(*args, **kwargs)
