"""Notices the connections that are opened by a library which no tap covers.

- A connection is a tapped library's if that library is on the calling thread's stack, or, where it connects
  in tasks of its own, if its tap has marked the context. What it then sends is the tap's to judge.
- Only connecting is hooked, so a request on an open connection costs nothing.
- A connection counts once it has succeeded, so trying a host's addresses in turn counts once.
"""

import errno
import sys
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from everycall._loading import Loading
from everycall._records.cache import Cache
from everycall._runtime.context import current_context, restore
from everycall._runtime.guard import fault
from everycall._runtime.imports import Installer
from everycall._runtime.patches import Wrapper, hook, hook_existing
from everycall._taps import launches

T = TypeVar("T")

_UNDER_WAY = (0, errno.EINPROGRESS, errno.EWOULDBLOCK)
_CURL_URL_OPTION = 10002

_is_accounted_for = ContextVar("everycall.connecting", default=False)
_names: Cache[tuple[str, int], str] = Cache(4096)
"""The host that was last resolved to each IP address and port. Any thread may have resolved it."""


class _Url(NamedTuple):
    text: str
    bare_port: int = 443
    """For a host that comes with neither scheme nor port."""


class AccountedFor:
    """A block whose connections, in whatever task it opens them, are no cause for a warning."""

    def __enter__(self) -> None:
        self._token = _is_accounted_for.set(True)

    def __exit__(self, *_: object) -> None:
        restore(self._token)


async def accounted_for(connecting: Awaitable[T]) -> T:
    with AccountedFor():
        return await connecting


def note_unread(url: str, client: str) -> None:
    """Warn of a connection that a tap has seen and cannot read."""
    _note(_Url(url), client)


def _note(address: object, client: str | None = None, sock: Any = None) -> None:
    """`address` is a socket's, or a `_Url`."""
    try:
        if _is_accounted_for.get() or not current_context().listeners():
            return
        with Loading():
            from everycall._taps import untapped
            from everycall._wire import hosts

        if isinstance(address, _Url):
            untapped.note(hosts.address_of(*address), client, sock)
        elif isinstance(address, tuple) and isinstance(address[0], str):
            host, port = address[0], int(address[1])
            name = _names.get((host, port)) or _names.get((host, 0)) or host
            untapped.note(hosts.address(name, port), client, sock)
    except Exception:
        fault("noting a connection")


def _remember(args: tuple[Any, ...], kwargs: dict[str, Any], found: Any) -> None:
    try:
        host = args[0] if args else kwargs.get("host")
        if host and isinstance(found, list):
            name = host.decode("ascii", "replace") if isinstance(host, bytes) else str(host)
            for *_, address in found:
                _names.put(address[:2], name)
    except Exception:
        fault("noting a host's addresses")


def _resolve(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _remember(args, kwargs, found := wrapped(*args, **kwargs))
    return found


async def _resolve_in_loop(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _remember(args, kwargs, found := await wrapped(*args, **kwargs))
    return found


def _note_socket(sock: Any, address: object) -> None:
    if isinstance(address, tuple) and sock.type == sys.modules["socket"].SOCK_STREAM:
        _note(address, sock=sock)


def _connect(wrapped: Any, sock: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For `connect`, which raises, and for `connect_ex`, which returns the error's number."""
    try:
        result = wrapped(*args, **kwargs)
    except BlockingIOError as error:
        if error.errno in _UNDER_WAY:
            _note_socket(sock, args[-1])
        raise
    if result is None or result in _UNDER_WAY:
        _note_socket(sock, args[-1])
    return result


async def _connect_in_loop(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = await accounted_for(wrapped(*args, **kwargs))
    given = dict(zip(("sock", "address"), args, strict=False)) | kwargs
    _note_socket(given.get("sock"), given.get("address"))
    return result


async def _connect_in_uvloop(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """uvloop resolves and connects in C, unless it is given a socket."""
    transport, protocol = await wrapped(*args, **kwargs)
    host = args[1] if len(args) > 1 else kwargs.get("host")
    if host and (peer := transport.get_extra_info("peername")):
        _note((host, peer[1]))
    return transport, protocol


def _open_channel(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """gRPC connects in C, to a target such as `host`, `host:port` or `dns:///host:port`."""
    wrapped(*args, **kwargs)
    target = str(args[0] if args else kwargs.get("target"))
    _note(_Url(target.rpartition("/")[2].removeprefix("dns:").removeprefix("ipv4:")), "grpc")


def _set_curl_option(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) == 2 and args[0] == _CURL_URL_OPTION:
        url = args[1].decode(errors="replace") if isinstance(args[1], bytes) else str(args[1])
        _note(_Url(url, 80), "curl_cffi")
    return wrapped(*args, **kwargs)


@contextmanager
def _install_on_sockets(module: ModuleType) -> Iterator[None]:
    with hook(module, "getaddrinfo", _resolve), _on("socket", connect=_connect, connect_ex=_connect)(module):
        try:
            yield
        finally:
            _names.clear()


def _on(class_name: str, **wrappers: Wrapper) -> Installer:
    def install(module: ModuleType) -> AbstractContextManager[None]:
        owner = getattr(module, class_name, None)
        # A test may have put a function or a mock in the class's place.
        return hook_existing(owner if isinstance(owner, type) else None, wrappers)

    return install


INSTALLERS: dict[str, Installer] = {
    "socket": _install_on_sockets,
    "subprocess": _on("Popen", __init__=launches.start),
    "os": lambda module: hook(module, "system", launches.run_in_shell),
    "asyncio.selector_events": _on("BaseSelectorEventLoop", sock_connect=_connect_in_loop),
    "asyncio.proactor_events": _on("BaseProactorEventLoop", sock_connect=_connect_in_loop),
    "uvloop": _on(
        "Loop",
        sock_connect=_connect_in_loop,
        create_connection=_connect_in_uvloop,
        getaddrinfo=_resolve_in_loop,
        subprocess_exec=launches.start_in_uvloop,
        subprocess_shell=launches.start_shell_in_uvloop,
    ),
    "grpc._channel": _on("Channel", __init__=_open_channel),
    "grpc.aio._channel": _on("Channel", __init__=_open_channel),
    "curl_cffi.curl": _on("Curl", setopt=_set_curl_option),
}
