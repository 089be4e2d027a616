"""The tap for aiohttp's websocket client. Its other ways to send and receive all call the hooked ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from everycall._runtime.patches import Args, Kwargs, hook_existing
from everycall._runtime.tasks import current_caller
from everycall._taps.sockets import Handshake, Socket, socket_of, watching


class ConnectionClosed(ConnectionError):
    """Names the error of an attempt whose connection was lost. aiohttp raises nothing for that."""


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    # `send_frame` came with 3.11.
    senders = dict.fromkeys(("send_str", "send_bytes", "send_frame"), _send)
    wrappers = {**senders, "receive": _receive, "close": _close}
    with watching(), hook_existing(module.ClientWebSocketResponse, wrappers):
        yield


def _describe(connection: Any) -> Handshake | None:
    if (response := getattr(connection, "_response", None)) is None:
        return None
    url, request = str(response.url), response.request_info
    return Handshake(f"ws{url[4:]}" if url.startswith("http") else url, list(request.headers.items()))


def _send(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    message = args[0] if args else kwargs.get("data", kwargs.get("message"))
    return socket.send_async(message, partial(wrapped, *args, **kwargs))


def _receive(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    if (socket := socket_of(connection, _describe)) is None:
        return wrapped(*args, **kwargs)
    return _received(socket, partial(wrapped, *args, **kwargs))


async def _received(socket: Socket, receive: Any) -> Any:
    socket.receiver = current_caller()
    try:
        message = await receive()
    finally:
        socket.receiver = None
    kind = message.type.name
    if kind in ("TEXT", "BINARY"):
        socket.received(message.data)
    elif kind == "CLOSE":
        socket.closed(
            ConnectionClosed(f"The server closed the websocket: {message.data} {message.extra or ''}".strip())
        )
    elif kind in ("CLOSED", "ERROR"):
        error = message.data if isinstance(message.data, Exception) else None
        socket.closed(error or ConnectionClosed("The websocket's connection was lost."))
    return message


def _close(wrapped: Any, connection: Any, args: Args, kwargs: Kwargs) -> Any:
    # `receive` closes the connection when the server does, and then has the reason.
    if (socket := socket_of(connection, _describe)) is not None and socket.receiver is not current_caller():
        socket.closed()
    return wrapped(*args, **kwargs)
