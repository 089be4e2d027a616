"""Keeps open recordings whole through a fork and through the ways in which a process ends.

Python's fork and exit callbacks cannot be removed cheaply or at all, so they are registered once, and do
nothing while no recording is open.
"""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from everycall import _loading
from everycall._recording import held_locks
from everycall._runtime.endings import ABANDONED, INTERRUPTED, Ending
from everycall._runtime.guard import fault
from everycall._runtime.locks import at_fork
from everycall._runtime.patches import hook_existing


class Member(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_parent(self) -> None: ...
    def after_fork_in_child(self) -> None: ...
    def flush(self) -> bool: ...
    def process_ending(self, cut_short: Ending, *, in_good_order: bool = False) -> None: ...


until_exit = ExitStack()
"""For scopes that last as long as the process. Left open, they would end in modules that are half gone."""

_members: dict[Member, None] = {}
_forking = threading.local()
_signalled: set[int] | None = None
"""While SIGTERM is deferred, the ids of the processes that got it. A forked child inherits its parent's."""


@contextmanager
def membership(member: Member) -> Iterator[None]:
    _members[member] = None
    try:
        yield
    finally:
        del _members[member]


@contextmanager
def flushing_on_sudden_exit() -> Iterator[None]:
    """For a process whose program does not know that it is recorded, and may end without clean-up.

    multiprocessing leaves its children through `os._exit`, and stops a pool's with SIGTERM. A handler that
    the program has set, or sets later, is left alone.
    """
    with ExitStack() as stack:
        stack.enter_context(
            hook_existing(os, {"_exit": _before_exit, "execv": _before_exec, "execve": _before_exec})
        )
        if _on_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)
            stack.callback(_release_sigterm)
        yield


@contextmanager
def sigterm_deferred() -> Iterator[None]:
    """Our handler waits for the end of the block, in which it would find a flush or a fork half done."""
    global _signalled
    if _signalled is not None or not _on_main_thread():
        yield
        return
    signalled = _signalled = set()
    try:
        yield
    finally:
        _signalled = None
        if os.getpid() in signalled:
            _on_sigterm(signal.SIGTERM, None)
            os.kill(os.getpid(), signal.SIGTERM)  # The block may have taken our handler off.


def sigterm_is_fatal() -> bool:
    """Whether the program neither handles nor ignores SIGTERM."""
    return signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_sigterm)


def runs_our_sigterm_handler() -> bool:
    """Whether SIGTERM can end the process only once this thread runs Python code."""
    return _on_main_thread() and signal.getsignal(signal.SIGTERM) is _on_sigterm


def end_in_good_order() -> None:
    """The program has finished its work, and is about to end itself with a signal."""
    _end_suddenly(ABANDONED, in_good_order=True)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _release_sigterm() -> None:
    if runs_our_sigterm_handler():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_sigterm(number: int, frame: object) -> None:
    # A program's handler may call the one that it replaced, where it would have skipped SIG_DFL.
    if signal.getsignal(number) is not _on_sigterm:
        return
    if _signalled is not None:
        _signalled.add(os.getpid())
        return
    signal.signal(number, signal.SIG_DFL)
    try:
        _end_suddenly(INTERRUPTED)
    finally:
        os.kill(os.getpid(), number)


def _before_exit(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        _end_suddenly(INTERRUPTED)
    finally:
        wrapped(*args, **kwargs)


def _before_exec(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _each(lambda member: member.flush())
    return wrapped(*args, **kwargs)


def _end_suddenly(cut_short: Ending, *, in_good_order: bool = False) -> None:
    """The caller may be a signal handler, ours or the program's, which can interrupt any line."""
    with held_locks.lent():
        _each(lambda member: member.process_ending(cut_short, in_good_order=in_good_order))


def _each(action: Callable[[Member], object], members: list[Member] | None = None) -> None:
    for member in reversed(list(_members) if members is None else members):
        try:
            action(member)
        except Exception:
            fault("following the process through a fork or an exit")


def _before_fork() -> None:
    _forking.members, _forking.deferral = list(_members), ExitStack()
    if _forking.members:
        _forking.deferral.enter_context(sigterm_deferred())
    _each(lambda member: member.before_fork(), _forking.members)


def _after_fork_in_parent() -> None:
    with vars(_forking).pop("deferral", ExitStack()):
        _each(lambda member: member.after_fork_in_parent(), vars(_forking).pop("members", []))


def _after_fork_in_child() -> None:
    global _signalled
    vars(_forking).pop("members", None)
    with vars(_forking).pop("deferral", ExitStack()):
        _each(lambda member: member.after_fork_in_child())
    _signalled = None  # If another thread was deferring the signal, it is not here to end that.


# Exit callbacks run in reverse, so a budget still holds while the last records are written.
atexit.register(until_exit.close)
atexit.register(_each, lambda member: member.process_ending(ABANDONED))
at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
# Registered later, so run sooner: a module that is loading may need the locks that earlier callbacks take.
at_fork(
    before=_loading.before_fork,
    after_in_parent=_loading.after_fork_in_parent,
    after_in_child=_loading.after_fork_in_child,
)
