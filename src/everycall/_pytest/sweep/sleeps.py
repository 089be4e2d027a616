"""Skips the sleeps with which a program backs off, and no others.

A sleep is a back-off if an SDK, a retry library or `Fallback` asks for it. So is the first sleep of a thread
or task that has just met a fault, which covers a framework's retries and the program's own.
"""

import functools
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

import pytest

from everycall._runtime.callers import is_sdk
from everycall._runtime.imports import Installer, when_imported
from everycall._runtime.tasks import current_caller

_RETRIERS = ("tenacity.", "backoff.", "everycall._fallback.", "everycall._runtime.loops.")
_SHORTEST_S = 0.002
"""A shorter sleep only lets other tasks run."""
_LONGEST_OWN_S = 60.0
"""A program that sleeps for longer has hung, as far as its user can tell."""


class BackOffs:
    def __init__(self) -> None:
        self._faulted: set[object] = set()

    def expect_one(self) -> None:
        """Note that the current thread or task is about to meet a fault."""
        self._faulted.add(current_caller())

    def forget(self) -> None:
        self._faulted.clear()

    @contextmanager
    def skipped(self) -> Iterator[None]:
        installers: dict[str, Installer] = {
            "time": functools.partial(_replace_sleep, self._blocking),
            **dict.fromkeys(("asyncio", "anyio", "trio"), functools.partial(_replace_sleep, self._awaited)),
        }
        with when_imported(installers):
            yield

    def _blocking(self, real: Callable[[float], None]) -> Callable[[float], None]:
        def sleep(seconds: float) -> None:
            real(0 if self._is_back_off(seconds, sys._getframe(1)) else seconds)  # noqa: SLF001

        return sleep

    def _awaited(self, real: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        async def sleep(*args: Any, **kwargs: Any) -> Any:
            if args and self._is_back_off(args[0], sys._getframe(1)):  # noqa: SLF001
                args = (0, *args[1:])
            return await real(*args, **kwargs)

        return sleep

    def _is_back_off(self, seconds: float, asker: FrameType) -> bool:
        if seconds < _SHORTEST_S:
            return False
        has_met_fault = current_caller() in self._faulted
        self._faulted.discard(current_caller())
        is_retrier = is_sdk(asker) or f"{asker.f_globals.get('__name__')}.".startswith(_RETRIERS)
        return is_retrier or (has_met_fault and seconds <= _LONGEST_OWN_S)


@contextmanager
def _replace_sleep(wrap: Callable[[Any], Callable[..., Any]], module: ModuleType) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(module, "sleep", functools.wraps(module.sleep)(wrap(module.sleep)))
        yield
