"""Wraps the functions that start another program, and has `programs` examine each command line."""

from collections.abc import Mapping
from typing import Any

from everycall._loading import Loading
from everycall._runtime.context import current_context
from everycall._runtime.guard import fault


def start(wrapped: Any, process: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Wraps `Popen.__init__`, through which asyncio, anyio and trio start their programs too."""
    wrapped(*args, **kwargs)
    _note(getattr(process, "args", ()), kwargs)


def run_in_shell(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _note(args, {"shell": True})
    return wrapped(*args, **kwargs)


async def start_in_uvloop(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    started = await wrapped(*args, **kwargs)
    _note(args[1:], kwargs)
    return started


async def start_shell_in_uvloop(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    started = await wrapped(*args, **kwargs)
    _note(args[1:], kwargs | {"shell": True})
    return started


def _note(command: object, options: Mapping[str, Any]) -> None:
    try:
        if current_context().listeners():
            with Loading():
                from everycall._taps import programs

            programs.note(command, options)
    except Exception:
        fault("examining a program that was started")
