"""Who is running: enough to tell whether one caller's wait would keep another from going on."""

import threading
from contextvars import ContextVar
from typing import NamedTuple

from everycall._runtime.tasks import REMOTE, current_caller, running_loop, running_trio


class Owner(NamedTuple):
    caller: object
    """Stands for its task, or else its greenlet or thread."""
    thread: int
    is_task: bool


working_for: ContextVar[Owner | None] = ContextVar("everycall.working_for", default=None)
"""Set on a thread that runs only while its owner waits for it, as `Fallback`'s stream reader does."""


def current_owner() -> Owner:
    is_task = bool(running_loop() or running_trio())
    caller = current_caller()
    # The proxy's clients are other processes, so none of its requests holds up another.
    return working_for.get() or Owner(
        object() if caller is REMOTE else caller, threading.get_ident(), is_task
    )
