"""Carries the place into threads and pool jobs, and starts our own threads outside any recording.

Only our own ContextVar is carried: the application's stay as Python leaves them.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from everycall._runtime import native
from everycall._runtime.context import EMPTY, MUTED, Context, InContext, context_var, current_context
from everycall._runtime.imports import Installer
from everycall._runtime.patches import patch

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def spawn(name: str, target: Callable[[], object]) -> native.Thread:
    """Start a real daemon thread whose work no recording sees."""
    return native.Thread(f"everycall-{name}", functools.partial(_run_in, MUTED, target))


def _run_in(context: Context, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with InContext(context):
        return job(*args, **kwargs)


def _start_thread(wrapped: Any, thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    context = current_context()
    if context is EMPTY or thread.ident is not None:
        return wrapped(*args, **kwargs)
    own_run = vars(thread).get("run")

    def put_back() -> None:
        if own_run is None:
            vars(thread).pop("run", None)
        else:
            thread.run = own_run

    def run() -> None:
        put_back()
        context_var.set(context)
        thread.run()

    thread.run = run
    try:
        return wrapped(*args, **kwargs)
    except Exception:
        put_back()
        raise


def _submit(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    context = current_context()
    # Jobs for another interpreter are pickled, and a place cannot be.
    if type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    if args:
        args = (functools.partial(_run_in, context, args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = {**kwargs, "func": functools.partial(_run_in, context, kwargs["func"])}
    # A worker that this job happens to start outlives it, and must not keep the submitter's place.
    with InContext(EMPTY):
        return wrapped(*args, **kwargs)


@contextmanager
def _follow_thread_pool(module: ModuleType) -> Iterator[None]:
    with ExitStack() as patches:
        for name in _POOL_METHODS:
            patches.enter_context(patch(module.ThreadPool, name, _submit))
        yield


INSTALLERS: dict[str, Installer] = {
    "threading": lambda module: patch(module.Thread, "start", _start_thread),
    "concurrent.futures.thread": lambda module: patch(module.ThreadPoolExecutor, "submit", _submit),
    "multiprocessing.pool": _follow_thread_pool,
}
