"""The one adapter to the interpreter's own locks, which code that a signal has interrupted may hold.

A signal handler that ends the process waits for our threads. They need the import lock to find a module, and
`threading`'s list lock to start. The interrupted code cannot release either before the handler returns.
"""

import _imp
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


@contextmanager
def lent() -> Iterator[None]:
    """Release those that this thread holds, and take them back afterwards in case the process lives on."""
    with ExitStack() as taking_back:
        _release_all(_imp.release_lock, _imp.acquire_lock, taking_back)
        lock: Any = getattr(threading, "_active_limbo_lock", None)
        # Only a reentrant lock refuses to be released by a thread that does not hold it.
        if hasattr(lock, "_is_owned"):
            _release_all(lock.release, lock.acquire, taking_back)
        yield


def _release_all(release: Callable[[], object], acquire: Callable[[], object], later: ExitStack) -> None:
    with suppress(RuntimeError):
        while True:
            release()
            later.callback(acquire)
