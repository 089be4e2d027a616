"""Finds the line of the program that made a call.

- Only the calling thread's own frames are read, and only text is kept of them.
- A task or a pool job often has none of the user's frames, as in `gather(client.create(...), ...)`. So each
  is given an origin when it is made: the caller of whatever made it.
"""

import functools
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from enum import Enum, auto
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from everycall._records.cache import Cache
from everycall._runtime.guard import fault
from everycall._runtime.imports import Installer
from everycall._runtime.patches import Method, patch_method
from everycall._runtime.tasks import running_task

_SDKS = (
    *("openai", "anthropic", "google.genai", "google.generativeai", "google.api_core", "google.auth"),
    *("boto3", "botocore", "aiobotocore", "cohere", "ollama", "mistralai", "groq", "litellm", "dspy._vendor"),
)
_TRANSPORTS = (
    *("httpx", "httpx2", "httpcore", "httpcore2", "httpx_aiohttp", "aiohttp", "urllib3", "requests"),
    *("httplib2", "websockets", "anyio", "trio", "uvloop", "gevent", "eventlet", "tenacity", "backoff"),
)
_WRAPPERS = ("everycall", "wrapt", "opentelemetry", "sentry_sdk", "ddtrace", "vcr", "respx")
_SDK_MODULES = tuple(f"{name}." for name in _SDKS)
_PLUMBING = tuple(f"{name}." for name in (*_SDKS, *_TRANSPORTS, *_WRAPPERS))
_PACKAGE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD_LIBRARY = os.path.dirname(threading.__file__) + os.sep


class Author(Enum):
    USER = auto()
    PACKAGE = auto()
    PLUMBING = auto()
    """The standard library, SDKs, HTTP clients and tracers, which only pass a call on."""


class Caller(NamedTuple):
    line: str
    """`path:line function`."""
    author: Author
    depth: int = 0
    """How far above `find`'s caller this frame is, if it is the user's with only plumbing beneath."""


class _File(NamedTuple):
    path: str
    author: Author


class _DirectCall(NamedTuple):
    """A line of the user's that calls an SDK itself. Holding both codes keeps their ids from being reused."""

    line: str
    code: CodeType
    sdk_code: CodeType


_direct_calls: Cache[tuple[int, ...], _DirectCall] = Cache(1000)
_sdk_depth = 1
"""How many frames above `calling_line` the SDK was entered, in the latest direct call.

It is never 0: a frame that holds itself would keep the whole stack alive until a collection.
"""
_files: Cache[str, _File] = Cache(10_000)
_task_origins: "WeakKeyDictionary[Any, Caller]" = WeakKeyDictionary()
_job = threading.local()


def calling_line() -> str | None:
    """The innermost frame of the user's own code; failing that, of the package that called the SDK."""
    # Python makes an object of each frame that is looked at, so the walk is a fifth of a tap's work.
    try:
        sdk = sys._getframe(depth := _sdk_depth)  # noqa: SLF001
    except ValueError:
        pass
    else:
        if (own := sdk.f_back) and (
            known := _direct_calls.get((depth, id(sdk.f_code), id(own.f_code), own.f_lasti))
        ):
            return known.line
    if (caller := find()) is None:
        return None
    if caller.depth > 1:
        _note_direct_call(caller.line, caller.depth - 1)
    return caller.line


def _note_direct_call(line: str, depth: int) -> None:
    global _sdk_depth
    sdk = sys._getframe(depth + 1)  # noqa: SLF001
    if (own := sdk.f_back) and is_sdk(sdk):
        _sdk_depth, key = depth, (depth, id(sdk.f_code), id(own.f_code), own.f_lasti)
        _direct_calls.put(key, _DirectCall(line, own.f_code, sdk.f_code))


def find() -> Caller | None:
    try:
        return _search(sys._getframe(1))  # noqa: SLF001
    except Exception:
        fault("finding a call's caller")
        return None


def _search(frame: FrameType | None) -> Caller | None:
    origin, last_frame = getattr(_job, "origin", None), None
    if (task := running_task()) and task in _task_origins:
        # Beneath a task's first frame is whatever runs the loop, which did not make the call.
        origin, last_frame = _task_origins[task], getattr(task.get_coro(), "cr_frame", None)
    in_package, plumbing, depth = None, Author.PLUMBING, 0
    while frame is not None:
        file = _files.get(frame.f_code.co_filename) or _learn(frame)
        if file.author is not plumbing:
            if file.author is Author.USER:
                return _caller_at(frame, file, 0 if in_package else depth)
            in_package = in_package or _caller_at(frame, file)
        frame, depth = None if frame is last_frame else frame.f_back, depth + 1
    found = origin if origin and origin.author is Author.USER else in_package or origin
    return found._replace(depth=0) if found and found.depth else found


def author_of(frame: FrameType) -> Author:
    return (_files.get(frame.f_code.co_filename) or _learn(frame)).author


def is_sdk(frame: FrameType) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(_SDK_MODULES)


def sdk_frame() -> FrameType | None:
    """The frame of the SDK's function that the program called. An SDK's own retries all run within one."""
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    outermost = None
    while frame is not None and author_of(frame) is Author.PLUMBING:
        outermost, frame = frame if is_sdk(frame) else outermost, frame.f_back
    return outermost


def _caller_at(frame: FrameType, file: _File, depth: int = 0) -> Caller:
    return Caller(f"{file.path}:{frame.f_lineno} {frame.f_code.co_name}", file.author, depth)


def _learn(frame: FrameType) -> _File:
    path = frame.f_code.co_filename
    file = _describe(path, str(frame.f_globals.get("__name__")))
    # `python -c` has this name, but so has any code that a library generates.
    return file if path == "<string>" else _files.put(path, file)


def _describe(path: str, module: str) -> _File:
    if path.startswith("<"):
        return _File(path, Author.USER if module == "__main__" else Author.PLUMBING)
    is_plumbing = f"{module}.".startswith(_PLUMBING)
    for folder in _PACKAGE_FOLDERS:
        if folder in path:
            return _File(path.rpartition(folder)[2], Author.PLUMBING if is_plumbing else Author.PACKAGE)
    if is_plumbing or path.startswith(_STANDARD_LIBRARY) or os.path.dirname(path) == _scripts_folder():
        return _File(path, Author.PLUMBING)
    with suppress(OSError):  # The working folder may have been deleted.
        path = os.path.abspath(path).removeprefix(os.path.join(os.getcwd(), ""))
    return _File(path, Author.USER)


@functools.cache
def _scripts_folder() -> str:
    """Where an installed package has the few lines that start its command."""
    return sysconfig.get_path("scripts")


def run_for(origin: Caller | None, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a job that another thread has handed over. `origin` is what `find` returned there."""
    outer, _job.origin = getattr(_job, "origin", None), origin
    try:
        return job(*args, **kwargs)
    finally:
        _job.origin = outer


def _noting_origins(beneath: Method, gate: Sized) -> Method:
    def create_task(*args: Any, **kwargs: Any) -> Any:
        task = beneath(*args, **kwargs)
        if gate and (origin := find()):
            with suppress(TypeError):  # A task factory may return anything.
                _task_origins[task] = origin
        return task

    return create_task


@contextmanager
def _follow_tasks(loop_class: str, module: ModuleType) -> Iterator[None]:
    with patch_method(getattr(module, loop_class), "create_task", _noting_origins):
        yield


@contextmanager
def _forget_afterwards(_: ModuleType) -> Iterator[None]:
    """The next recording may have another working folder."""
    _files.clear()
    _direct_calls.clear()
    try:
        yield
    finally:
        _task_origins.clear()


INSTALLERS: dict[str, Installer] = {
    "sys": _forget_afterwards,
    "asyncio.base_events": functools.partial(_follow_tasks, "BaseEventLoop"),
    "uvloop": functools.partial(_follow_tasks, "Loop"),
}
