"""What became of each rerun."""

import os
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Literal, NamedTuple, get_args

import pytest
from msgspec import Struct

from everycall._runtime.callers import Author, author_of

Verdict = Literal["survived", "raised", "wrong", "runaway", "diverged"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Finding(NamedTuple):
    verdict: Verdict
    reason: str | None = None
    """The exception's class, or what else went wrong."""
    line: str | None = None
    """Where in the user's code that was, as `path:line`."""


class Result(Struct, frozen=True, omit_defaults=True):
    test: str
    call: int
    """From 1."""
    fault: str
    caller: str | None
    verdict: Verdict
    reason: str | None = None
    line: str | None = None
    traceback: str | None = None
    """Kept only where one call was asked for."""


class NotSwept(Struct, frozen=True):
    """A test that passed and made model calls, and yet could not be swept."""

    test: str
    reason: str


class Sweep(Struct, omit_defaults=True):
    results: list[Result]
    not_swept: list[NotSwept] = []


def finding_of(error: BaseException, test_file: Path) -> Finding:
    """An assertion that fails inside a library which the agent called is an exception like any other."""
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    own = next((frame for frame, _ in frames if author_of(frame) is Author.USER), None)
    is_in_library = own is not None and own is not frames[0][0] and Path(own.f_code.co_filename) != test_file
    is_failed_check = isinstance(error, AssertionError) and not is_in_library
    verdict: Verdict = "wrong" if is_failed_check or isinstance(error, pytest.fail.Exception) else "raised"
    return Finding(verdict, type(error).__name__, users_line(frames))


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """The first place in the user's own code, among frames and their lines from the innermost out."""
    for frame, line in frames:
        if author_of(frame) is Author.USER:
            return f"{frame.f_code.co_filename.removeprefix(os.path.join(os.getcwd(), ''))}:{line}"
    return None
