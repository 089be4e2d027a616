"""Tells a server's orderly shutdown from its being killed, though both end in death by SIGTERM.

uvicorn and others catch SIGTERM, finish their work, put back the earlier handler, and send themselves the
signal again, so that their supervisor sees it. A program that does this has not been interrupted.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from everycall._recording import process
from everycall._runtime.imports import Installer
from everycall._runtime.patches import hook

_has_had_handler = False


def _note_handler() -> None:
    global _has_had_handler
    _has_had_handler = _has_had_handler or not process.sigterm_is_fatal()


def _set_handler(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _note_handler()
    return wrapped(*args, **kwargs)


def _before_signal(number: object) -> None:
    if number == signal.SIGTERM and _has_had_handler and process.sigterm_is_fatal():
        process.end_in_good_order()


def _raise_signal(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _before_signal(args[0] if args else None)
    return wrapped(*args, **kwargs)


def _kill(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) == 2 and args[0] == os.getpid():
        _before_signal(args[1])
    return wrapped(*args, **kwargs)


@contextmanager
def _install(module: ModuleType) -> Iterator[None]:
    global _has_had_handler
    _has_had_handler = False
    with hook(module, "signal", _set_handler), hook(module, "raise_signal", _raise_signal):
        with hook(os, "kill", _kill):
            yield


INSTALLERS: dict[str, Installer] = {"signal": _install}
