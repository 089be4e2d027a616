"""A lock for module-level state."""

import os
from _thread import RLock

from everycall._runtime import native


def fork_safe_lock() -> RLock:
    """A lock that no other thread holds in a forked child. It lives as long as the process."""
    lock = native.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
