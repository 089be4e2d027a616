"""Frees a thread that waits for an HTTP reply which nobody wants any more.

Python cannot stop a thread, but it can shut the socket that the thread reads. No HTTP library offers that
socket before the headers have come, or from inside the user's generator. So while any reader is open, the
libraries' lowest read methods are hooked, and each reader's own thread says which socket it is reading.

Only HTTP/1 connections are shut, since they carry nothing but this one request. A socket is shut only
while its read is under way, so it cannot have gone back to a pool.
"""

import functools
import inspect
import socket
import threading
import traceback
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from everycall._runtime import native
from everycall._runtime.imports import SharedHooks
from everycall._runtime.patches import Method, patch_method

_HTTP1_MODULES = {"http.client", "urllib3.response", "httpcore._sync.http11", "httpcore2._sync.http11"}
_FRAMES_SEARCHED = 4
"""The library's frame is the next one up, unless a tracer has wrapped the same method."""

_readers: dict[int, "SocketReader"] = {}


class SocketReader:
    """One thread's HTTP reads, which any other thread may cut off."""

    def __init__(self) -> None:
        self._lock = native.RLock()
        self._socket: Any = None
        self._is_cut_off = False

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        with _hooks.held():
            _readers[ident := threading.get_ident()] = self
            try:
                yield
            finally:
                del _readers[ident]

    def cut_off(self) -> bool:
        """Fail the read that is under way, and every later one. Returns whether one was under way."""
        with self._lock:
            self._is_cut_off = True
            if self._socket is not None:
                _shut(self._socket)
            return self._socket is not None

    def note(self, being_read: Any) -> None:
        """Give the socket before a read, and `None` after it."""
        with self._lock:
            self._socket = being_read
            if self._is_cut_off and being_read is not None:
                _shut(being_read)


def _shut(being_read: Any) -> None:
    # Through a copy, since an SSL socket's own `shutdown` would pull its state from under the reader.
    with suppress(OSError, ValueError), socket.socket(fileno=socket.dup(being_read.fileno())) as copy:
        copy.shutdown(socket.SHUT_RDWR)


def _is_http1_read() -> bool:
    """Whether an HTTP/1 library called the hooked method. This looks at the calling thread's own stack."""
    frames = islice(traceback.walk_stack(inspect.currentframe()), 2, 2 + _FRAMES_SEARCHED)
    return any(frame.f_globals.get("__name__") in _HTTP1_MODULES for frame, _ in frames)


def _noting(socket_of: Callable[[Any], Any], beneath: Method, _: Sized) -> Method:
    def read(stream: Any, *args: Any, **kwargs: Any) -> Any:
        reader = _readers.get(threading.get_ident())
        if reader is None or not _is_http1_read():
            return beneath(stream, *args, **kwargs)
        reader.note(socket_of(stream))
        try:
            return beneath(stream, *args, **kwargs)
        finally:
            reader.note(None)

    return read


_file_read = functools.partial(_noting, lambda file: file)
_httpcore_read = functools.partial(_noting, lambda stream: stream.get_extra_info("socket"))
_hooks = SharedHooks(
    {
        "socket": lambda module: patch_method(module.SocketIO, "readinto", _file_read),
        **dict.fromkeys(
            ("httpcore._backends.sync", "httpcore2._backends.sync"),
            lambda module: patch_method(module.SyncStream, "read", _httpcore_read),
        ),
    }
)
