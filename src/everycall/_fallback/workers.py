"""Reads a blocking stream on a thread of its own, so that its consumer can stop waiting.

- The stream is opened, read and closed on that one thread, in a copy of the consumer's context.
- Nothing is read ahead: one pull is one chunk.
- Python cannot stop a thread, but it can shut the socket that the thread waits on. That is done only for
  HTTP/1 connections, which carry nothing but this request.
"""

import socket
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from traceback import walk_stack
from typing import Any, Protocol

from everycall._runtime.threads import spawn

_CLOSE_WAIT_S = 1.0
_CHASE_S = 600.0
_HTTP1_MODULES = ("http.client", "urllib3.response", "httpcore._sync.http11", "httpcore2._sync.http11")


class Blocking(Protocol):
    stream: object

    def pull(self) -> object: ...

    def close(self) -> None: ...


class Worker:
    def __init__(self, source: Blocking) -> None:
        self._source = source
        self._pulls: SimpleQueue[Future[object] | None] = SimpleQueue()
        self._is_pulling = False
        context = copy_context()
        self._thread = threading.Thread(
            target=context.run, args=(self._serve,), name="everycall-stream", daemon=True
        )
        self._thread.start()

    def submit(self) -> Future[object]:
        future: Future[object] = Future()
        self._is_pulling = True
        self._pulls.put(future)
        return future

    async def apull(self) -> object:
        import asyncio

        return await asyncio.wrap_future(self.submit())

    def stop(self, wait: bool = True) -> None:
        """Have the stream closed. `wait` is for the close alone, never for a pull that may not end."""
        self._pulls.put(None)
        if sys.is_finalizing() or self._thread is threading.current_thread():
            return
        if wait and (not self._is_pulling or self._sever()):
            self._thread.join(_CLOSE_WAIT_S)
        if self._is_pulling:
            with suppress(RuntimeError):  # No thread can start while the interpreter exits.
                spawn("stream-closer", self._chase)

    def _serve(self) -> None:
        try:
            while (future := self._pulls.get()) is not None:
                if future.set_running_or_notify_cancel():
                    self._answer(future)
                del future
        finally:
            self._is_pulling = False
            self._source.close()

    def _answer(self, future: Future[object]) -> None:
        try:
            chunk = self._source.pull()
        except BaseException as error:  # It is raised again on the consumer's thread.
            self._is_pulling = False
            future.set_exception(error)
        else:
            self._is_pulling = False
            future.set_result(chunk)

    def _chase(self) -> None:
        """The thread may be between two reads, or yet to send its request."""
        give_up, pause = time.monotonic() + _CHASE_S, 0.005
        while self._is_pulling and self._thread.is_alive() and time.monotonic() < give_up:
            self._sever()
            self._thread.join(pause)
            pause = min(pause * 1.5, 1.0)

    def _sever(self) -> bool:
        # Without the GIL, reading the variables of another thread's frame can crash the interpreter.
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        found = _awaited_socket(self._thread) if has_gil else _reply_socket(self._source.stream)
        if not isinstance(found, socket.socket):
            return False
        with suppress(OSError):
            # An SSL socket's own `shutdown` would pull its state from under the reader.
            socket.socket.shutdown(found, socket.SHUT_RDWR)
        return True


def _awaited_socket(thread: threading.Thread) -> object:
    """No library offers the socket before the headers have come, or from inside a generator."""
    frame = sys._current_frames().get(thread.ident or 0)  # noqa: SLF001
    if frame is None or not any(
        each.f_globals.get("__name__") in _HTTP1_MODULES for each, _ in walk_stack(frame)
    ):
        return None
    owner = frame.f_locals.get("self")
    return getattr(owner, "_sock", owner)


def _reply_socket(stream: Any) -> object:
    with suppress(AttributeError, KeyError):
        if stream.response.http_version.startswith("HTTP/1") and not stream.response.is_closed:
            return stream.response.extensions["network_stream"].get_extra_info("socket")
    return None
