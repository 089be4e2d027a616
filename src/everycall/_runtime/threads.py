"""Carries the place into threads and pool jobs, and starts our own threads outside any recording.

Only our own ContextVar is carried: the application's stay as Python leaves them.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from everycall._runtime.context import MUTED, NOWHERE, At, Place, here, place_var
from everycall._runtime.imports import Installer
from everycall._runtime.patches import patch

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def spawn(name: str, target: Callable[[], object]) -> threading.Thread:
    """Start a daemon thread whose work no recording sees."""
    thread = threading.Thread(target=_run_at, args=(MUTED, target), name=f"everycall-{name}", daemon=True)
    with At(NOWHERE):
        thread.start()
    return thread


def _run_at(place: Place, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with At(place):
        return job(*args, **kwargs)


def _start_thread(wrapped: Any, thread: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    place = here()
    if place is NOWHERE or thread.ident is not None:
        return wrapped(*args, **kwargs)
    own_run = vars(thread).get("run")

    def put_back() -> None:
        if own_run is None:
            vars(thread).pop("run", None)
        else:
            thread.run = own_run

    def run() -> None:
        put_back()
        place_var.set(place)
        thread.run()

    thread.run = run
    try:
        return wrapped(*args, **kwargs)
    except Exception:
        put_back()
        raise


def _submit(wrapped: Any, pool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    place = here()
    # Jobs for another interpreter are pickled, and a place cannot be.
    if type(pool).__name__ == "InterpreterPoolExecutor":
        return wrapped(*args, **kwargs)
    if args:
        args = (functools.partial(_run_at, place, args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = {**kwargs, "func": functools.partial(_run_at, place, kwargs["func"])}
    # A worker that this job happens to start outlives it, and must not keep the submitter's place.
    with At(NOWHERE):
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
