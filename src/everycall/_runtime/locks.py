"""Keeps module-level state sound when the process forks."""

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress

from everycall._runtime import native


def at_fork(**callbacks: Callable[[], object]) -> None:
    """`os.register_at_fork`, which does nothing on a system that cannot fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**callbacks)


def fork_safe_lock() -> RLock:
    """A lock that no other thread holds in a forked child. It lives as long as the process."""
    lock = native.RLock()

    def release() -> None:
        with suppress(RuntimeError):  # The lock was made while the fork waited for its module to load.
            lock.release()

    at_fork(before=lock.acquire, after_in_parent=release, after_in_child=release)
    return lock
