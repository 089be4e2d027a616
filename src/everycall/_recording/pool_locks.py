"""Lets our SIGTERM handler run in a process that is waiting for one of multiprocessing's locks.

A pool ends its workers by taking its queue's lock for good, and sending SIGTERM. A worker that was woken for
that lock, and lost it, may get the signal just then. glibc waits again without returning, so a handler in
Python would never run, and the pool would hang where without us it ends.
"""

import sys
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from everycall._recording import process
from everycall._runtime.imports import Installer
from everycall._runtime.patches import hook

_LOOK_EVERY_S = 0.5


def _enter(wrapped: Any, lock: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if lock.acquire(False):  # Looking at the signal's handler costs ten times as much as taking a free lock.
        return True
    if not process.runs_our_sigterm_handler():
        return wrapped(*args, **kwargs)
    while not lock.acquire(True, _LOOK_EVERY_S):
        pass
    return True


def _install(module: ModuleType) -> AbstractContextManager[object]:
    return hook(module.SemLock, "__enter__", _enter)


# On macOS, a wait with a timeout polls.
INSTALLERS: dict[str, Installer] = (
    {"multiprocessing.synchronize": _install} if sys.platform == "linux" else {}
)
