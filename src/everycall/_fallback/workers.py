"""Reads a blocking stream on a thread of its own, so that its consumer can stop waiting.

- The stream is opened, read and closed on that one thread, in a copy of the consumer's context.
- Nothing is read ahead: one pull is one chunk.
- The thread runs the user's code, so it is one of the program's own kind: under gevent, a greenlet.
"""

import queue
import sys
import threading
from concurrent.futures import Future
from contextvars import copy_context
from typing import Protocol

from everycall._fallback.socket_readers import SocketReader
from everycall._runtime import callers, loops
from everycall._runtime.owners import current_owner, working_for

_CLOSE_WAIT_S = 1.0


class BlockingStream(Protocol):
    def pull(self) -> object: ...

    def close(self) -> None: ...


class Worker:
    def __init__(self, source: BlockingStream) -> None:
        self._source = source
        self._pulls: queue.SimpleQueue[Future[object] | None] = queue.SimpleQueue()
        self._is_pulling = False
        self._reader = SocketReader()
        context = copy_context()
        context.run(working_for.set, current_owner())
        self._thread = threading.Thread(
            target=context.run,
            args=(callers.run_for, callers.find(), self._serve),
            name="everycall-stream",
            daemon=True,
        )
        self._thread.start()

    def submit(self) -> Future[object]:
        future: Future[object] = Future()
        self._is_pulling = True
        self._pulls.put(future)
        return future

    async def apull(self) -> object:
        return await loops.result_of(self.submit())

    def stop(self, wait: bool = True) -> None:
        """Have the stream closed. `wait` is for the close alone, never for a pull that may not end."""
        self._pulls.put(None)
        if sys.is_finalizing() or self._thread is threading.current_thread():
            return
        will_end = not self._is_pulling or self._reader.cut_off()
        if wait and will_end:
            self._thread.join(_CLOSE_WAIT_S)

    def _serve(self) -> None:
        try:
            with self._reader.on_this_thread():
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
