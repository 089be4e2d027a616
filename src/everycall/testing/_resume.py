"""`everycall run --replay`: answer from a stored run while the requests match, and then go live for good.

All processes of the new run share one folder:

- `plan.jsonl` is a replay file, which the command writes before the program starts.
- A process takes an answer by creating a file named after its line, so each is given once.
- `live` says that some request went to the provider. Whoever creates it says where and why.

An answer that was given for the old history may be wrong for a new one, so nothing is played after `live`.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from everycall._recording.process import until_exit
from everycall._recording.user_modules import importable, load_redact
from everycall._records.attempts import Attempt
from everycall._records.formats import printable
from everycall._runtime.callers import calling_line
from everycall._runtime.interceptors import FakeReply, Interception, Stage
from everycall._runtime.locks import fork_safe_lock
from everycall._taps import intercepting
from everycall._wire.writing import can_write
from everycall.testing import _file
from everycall.testing._file import Entry, NotKept
from everycall.testing._matching import Ignored, Matcher
from everycall.testing._playing import play
from everycall.testing._requests import of_attempt
from everycall.testing._stored import (
    entry_of,
    is_answerable,
    is_redacted,
    lacks_reasoning,
    replayable,
    why_not_kept,
)

_PLAN, _LIVE, _TAKEN = "plan.jsonl", "live", "taken-"
_COMPARED = 8
"""How many of the next requests are searched for the one to show a difference from."""

_lock = fork_safe_lock()


class Plan(NamedTuple):
    folder: str
    answers: int

    def taken(self) -> int:
        return len(_taken_lines(Path(self.folder)))


@contextmanager
def planning(attempts: Iterable[Attempt], run_id: str) -> Iterator[Plan]:
    """Make the folder for the length of the block. Raises `NothingToReplay`."""
    entries = _entries([attempt for _, attempt in replayable(attempts, run_id) if is_answerable(attempt)])
    with tempfile.TemporaryDirectory(prefix="everycall-replay-", ignore_cleanup_errors=True) as folder:
        _file.write(Path(folder, _PLAN), entries)
        yield Plan(folder, sum(not isinstance(entry.stored, NotKept) for entry in entries))


def _entries(attempts: list[Attempt]) -> list[Entry]:
    """A failure is played only if the program went on from it, to another model or another request."""
    retried = {(each.call_id, each.leg, each.model) for each in attempts if each.outcome == "ok"}
    last_success = max((at for at, each in enumerate(attempts) if each.outcome == "ok"), default=-1)
    entries = []
    for at, attempt in enumerate(attempts):
        if attempt.outcome == "ok" or (attempt.call_id, attempt.leg, attempt.model) not in retried:
            why = _why_live(attempt, went_on=at < last_success)
            entries.append(Entry(of_attempt(attempt), stored=NotKept(why)) if why else entry_of(attempt))
    return entries


def _why_live(attempt: Attempt, *, went_on: bool) -> str | None:
    if why := why_not_kept(attempt):
        return why
    if attempt.outcome == "error":
        return None if went_on else "it failed in that run"
    if attempt.outcome != "ok":
        return "its reply never ended"
    if is_redacted(attempt):
        return "its reply was changed by redaction"
    if lacks_reasoning(attempt):
        return "a store of format 1 did not keep its reasoning"
    return None


@contextmanager
def resuming(folder: str, redact: Callable[[str], str] | None) -> Iterator[None]:
    """Answer this process's calls from a `Plan`'s folder. `redact` is the user's own redaction."""
    with intercepting(_Resumer(Path(folder), redact), process=True):
        yield


def resume_until_exit(folder: str, redact_name: str | None, module_folders: Sequence[str]) -> None:
    """As `resuming`, for a process that has just joined the run."""
    redact = None
    # Joining has said so, if the function cannot be had. The first call that needs it then goes live.
    with suppress(ValueError), importable(*module_folders):
        redact = load_redact(redact_name) if redact_name else None
    until_exit.enter_context(resuming(folder, redact))


class _Resumer:
    stage = Stage.REPLIES

    def __init__(self, folder: Path, redact: Callable[[str], str] | None) -> None:
        self._folder, self._redact = folder, redact

    # Read at the first call, since most child processes make none.
    @cached_property
    def _entries(self) -> list[Entry]:
        return _file.read(self._folder / _PLAN)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._entries, Ignored(), self._redact)

    def intercept(self, request: Interception) -> FakeReply | None:
        if not can_write(request.parsed) or (self._folder / _LIVE).exists():
            return None
        # The folder is gone if this process has outlived the command.
        with _lock, suppress(FileNotFoundError):
            alike = self._matcher.find(request).entries
            for entry in alike:
                if not isinstance(entry.stored, NotKept) and self._create(f"{_TAKEN}{entry.line}"):
                    return play(entry, request.parsed, ConnectionError)
            if self._create(_LIVE):
                self._say_why(request, alike)
        return None

    def ended(self, *_: object) -> None:
        pass

    def _create(self, name: str) -> bool:
        """False if this process or another has created it already."""
        try:
            (self._folder / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _say_why(self, request: Interception, alike: list[Entry]) -> None:
        taken = _taken_lines(self._folder)
        left = [entry for entry in self._entries if entry.line not in taken]
        if lacking := [entry.stored.why for entry in alike if isinstance(entry.stored, NotKept)]:
            why = f"{lacking[0]}."
        elif not left:
            why = "the replayed run has no more calls."
        elif alike:
            why = "the replayed run made this request less often."
        else:
            difference = self._matcher.nearest(request, islice(left, _COMPARED)).difference
            why = f"its request differs from the replayed run's in:\n{difference}"
        place = f" ({printable(line)})" if (line := calling_line()) else ""
        with suppress(OSError, ValueError):
            print(
                f"everycall: live from call {len(taken) + 1}{place}, because {why}",
                file=sys.stderr,
                flush=True,
            )


def _taken_lines(folder: Path) -> set[int]:
    return {int(name.removeprefix(_TAKEN)) for name in os.listdir(folder) if name.startswith(_TAKEN)}
