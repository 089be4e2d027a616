"""Carries the context into threads, greenlets and pool jobs, and starts our own threads outside it.

Only our own ContextVar is carried: the application's stay as Python leaves them.
"""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import MethodType, ModuleType
from typing import Any

from everycall._runtime import callers, native
from everycall._runtime.context import EMPTY, MUTED, Context, InContext, context_var, current_context
from everycall._runtime.imports import Installer
from everycall._runtime.patches import hook, hook_existing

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
    # Taken out when the thread runs, so that a library which keeps our function keeps nothing else alive.
    jobs = [functools.partial(_run_in, context, thread.run)]

    def put_back(thread: Any) -> None:
        if getattr(vars(thread).get("run"), "__func__", None) is not run:
            return  # Another library has wrapped ours, and its wrapper stays as it would without us.
        if own_run is None:
            del thread.run
        else:
            thread.run = own_run

    def run(thread: Any) -> Any:
        put_back(thread)
        return jobs.pop()() if jobs else type(thread).run(thread)

    # A bound method, like the one it replaces: Sentry takes its `__func__`, and calls that with the thread.
    thread.run = MethodType(run, thread)
    try:
        return wrapped(*args, **kwargs)
    except Exception:
        put_back(thread)
        raise


def _submit(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Jobs for another interpreter are pickled, and a context cannot be.
    if type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    if args:
        args = (_carrying(args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = {**kwargs, "func": _carrying(kwargs["func"])}
    # A worker that this job happens to start outlives it, and must not keep the submitter's context.
    with InContext(EMPTY):
        return wrapped(*args, **kwargs)


def _carrying(job: Callable[..., Any]) -> Callable[..., Any]:
    """The job in the current context. It keeps its name, which a tracer beneath us may read."""
    carried = functools.partial(_run_in, current_context(), callers.run_for, callers.find(), job)
    return functools.update_wrapper(carried, job, updated=())


def _follow_greenlet(greenlet: Any) -> None:
    """Give the current context to a greenlet that has yet to run. Greenlets start with no ContextVars."""
    if (context := current_context()) is not EMPTY:
        given = greenlet.gr_context
        if given is None or given.get(context_var) is not context:
            greenlet.gr_context = contextvars.Context() if given is None else given.copy()
            greenlet.gr_context.run(context_var.set, context)


@contextmanager
def _follow_gevent(module: ModuleType) -> Iterator[None]:
    module.Greenlet.add_spawn_callback(_follow_greenlet)
    try:
        yield
    finally:
        module.Greenlet.remove_spawn_callback(_follow_greenlet)


def _make_green_thread(wrapped: Any, thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    wrapped(*args, **kwargs)
    _follow_greenlet(thread)


def _follow_thread_pool(module: ModuleType) -> AbstractContextManager[None]:
    return hook_existing(module.ThreadPool, dict.fromkeys(_POOL_METHODS, _submit))


INSTALLERS: dict[str, Installer] = {
    "threading": lambda module: hook(module.Thread, "start", _start_thread),
    "concurrent.futures.thread": lambda module: hook(module.ThreadPoolExecutor, "submit", _submit),
    "multiprocessing.pool": _follow_thread_pool,
    "gevent.greenlet": _follow_gevent,
    "gevent.threadpool": lambda module: hook(module.ThreadPool, "spawn", _submit),
    "eventlet.greenthread": lambda module: hook(module.GreenThread, "__init__", _make_green_thread),
}
