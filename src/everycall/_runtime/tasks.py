"""What is running now: an event loop, and a task, a greenlet or a thread.

No library is imported here: one whose task is running has been imported by the program.
"""

import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from everycall._runtime.context import restore

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

REMOTE = object()
"""The caller of whatever the proxy sends, which cannot tell its clients' tasks apart."""

_is_relaying = ContextVar("everycall.relaying", default=False)
_this_thread = threading.local()


def running_loop() -> "AbstractEventLoop | None":
    """The asyncio loop that runs in this thread, if any."""
    # Every model call asks this, and `get_running_loop` says "none" by raising, which the benchmark shows.
    get_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    loop: AbstractEventLoop | None = get_loop() if get_loop else None
    return loop


def running_task() -> Any:
    """The asyncio task that runs in this thread, if any."""
    return (loop := running_loop()) and sys.modules["asyncio"].current_task(loop)


def running_trio() -> Any:
    """The `trio` module if the caller is one of its tasks, and otherwise `None`."""
    lowlevel: Any = getattr(sys.modules.get("trio"), "lowlevel", None)
    try:
        # Before trio 0.29 there is only `current_task`, which raises outside a task.
        in_task = lowlevel and (getattr(lowlevel, "in_trio_task", None) or lowlevel.current_task)()
    except RuntimeError:
        return None
    return sys.modules["trio"] if in_task else None


@contextmanager
def relaying() -> Iterator[None]:
    """What the block sends is another process's request."""
    token = _is_relaying.set(True)
    try:
        yield
    finally:
        restore(token)


def current_caller() -> object:
    """Return a token for the running task, greenlet or thread. While it is held, the same one is returned."""
    if _is_relaying.get():
        return REMOTE
    if task := running_task():
        return weakref.ref(task)
    if "trio" in sys.modules and (trio := running_trio()):
        return weakref.ref(trio.lowlevel.current_task())
    if "greenlet" in sys.modules and (
        current_greenlet := getattr(sys.modules["greenlet"], "getcurrent", None)
    ):
        return weakref.ref(current_greenlet())
    return vars(_this_thread).setdefault("token", object())
