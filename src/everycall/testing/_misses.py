"""How a miss reaches the caller through an SDK that would rather retry it."""

import functools
import inspect
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

from everycall._records.jsontext import dumps
from everycall._runtime.headers import numbered_as_retry
from everycall._runtime.interceptors import FakeReply, Interception
from everycall.testing._replies import SOURCE

Stack = Sequence[tuple[FrameType, int]]
"""Frames, the outermost first, each with the line that it was at."""


class ReplayMiss(AssertionError):
    """The replay file has no answer for a request. Nothing was sent."""

    __module__ = "everycall.testing"
    stack: Stack = ()
    """Where the call was made. For the pytest plugin."""


class Misses:
    """One block's misses. Its end raises the first again, in case the caller wrapped or swallowed it."""

    def __init__(self) -> None:
        self._stacks: dict[str, Stack] = {}

    def note(self, message: str) -> ReplayMiss:
        miss = ReplayMiss(message)
        miss.stack = self._stacks.setdefault(
            message, list(traceback.walk_stack(inspect.currentframe()))[::-1]
        )
        return miss

    def answer(self, message: str, request: Interception) -> FakeReply:
        again = message in self._stacks
        self.note(message)
        return fake_miss(message, request, again=again)

    @contextmanager
    def raised_at_the_end(self) -> Iterator[None]:
        try:
            yield
        except ReplayMiss:
            raise
        except Exception as error:
            if self._stacks:
                raise self._first() from error
            raise
        if self._stacks:
            raise self._first()

    def _first(self) -> ReplayMiss:
        return self.note(next(iter(self._stacks.copy())))


def fake_miss(message: str, request: Interception, *, again: bool) -> FakeReply:
    """Make the reply that raises a miss. `again` says that the same request has missed before."""
    if again and numbered_as_retry(request.headers):
        headers = [("content-type", "application/json"), ("x-should-retry", "false")]
        error = {"type": "ReplayMiss", "message": message}
        return FakeReply(SOURCE, 400, headers, [dumps({"error": error, "message": message})])
    kind = ReplayMiss
    # The anthropic SDK takes any exception but its own for a connection error, and retries it.
    own_error = getattr(sys.modules.get("anthropic"), "AnthropicError", None)
    if own_error is not None and "Anthropic" in request.headers.get("user-agent", ""):
        kind = _also(own_error)
    return FakeReply(SOURCE, failure=lambda: kind(message))


@functools.cache
def _also(base: type) -> type[ReplayMiss]:
    return type("ReplayMiss", (ReplayMiss, base), {"__module__": ReplayMiss.__module__})
