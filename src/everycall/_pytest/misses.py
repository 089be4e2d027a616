"""Shows a `ReplayMiss` at the test's own line, without the frames of the SDK, its HTTP library or ours."""

from collections.abc import Iterator
from itertools import takewhile
from traceback import walk_tb
from types import FrameType, TracebackType

import pytest

from everycall._runtime.callers import Author, author_of
from everycall.testing import ReplayMiss

Place = tuple[FrameType, int]
"""A frame and the line that it was at."""


def shorten(call: pytest.CallInfo[None]) -> None:
    if call.excinfo is not None and isinstance(call.excinfo.value, ReplayMiss):
        call.excinfo = pytest.ExceptionInfo.from_exception(_at_users_lines(call.excinfo.value))


def _at_users_lines(miss: ReplayMiss) -> ReplayMiss:
    """An equal miss, whose traceback has only the user's own frames, down to the one that made the call."""
    places = max((_users(each) for each in _candidates(miss)), key=len)
    traceback = None
    for frame, line in reversed(places):
        traceback = TracebackType(traceback, frame, -1, line)
    return ReplayMiss(*miss.args).with_traceback(traceback) if traceback else miss


def _candidates(miss: ReplayMiss) -> Iterator[list[Place]]:
    """The end of the block raises a miss that was wrapped or swallowed, far from where it happened."""
    inside_test = takewhile(lambda place: not _is_pytests(place[0]), reversed(miss.stack))
    yield list(inside_test)[::-1]
    for error in filter(None, (miss.__cause__, miss)):
        yield list(walk_tb(error.__traceback__))


def _is_pytests(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("_pytest.")


def _users(places: list[Place]) -> list[Place]:
    return [(frame, line) for frame, line in places if author_of(frame) is Author.USER]
