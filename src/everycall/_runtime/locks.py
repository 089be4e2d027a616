"""A lock for module-level state."""

import os
import threading


def fork_safe_lock() -> threading.RLock:
    """A lock that no other thread holds in a forked child. It lives as long as the process."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
