"""`everycall export --replay`: a stored run as a replay file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from everycall._records.attempts import Attempt
from everycall.testing import _file
from everycall.testing._stored import entry_of, is_redacted, lacks_reasoning, replayable, why_not_kept


class Exported(NamedTuple):
    requests: int
    shortfalls: dict[str, list[int]]
    """Each way in which the file differs from the run, with the numbers of the attempts that it concerns."""


def export(attempts: Iterable[Attempt], run_id: str, path: Path) -> Exported:
    """Raises `NothingToReplay`, and then leaves any file at `path` as it is."""
    numbered = replayable(attempts, run_id)
    shortfalls: dict[str, list[int]] = {}
    for number, attempt in numbered:
        if shortfall := _shortfall(attempt):
            shortfalls.setdefault(shortfall, []).append(number)
    path.parent.mkdir(parents=True, exist_ok=True)
    _file.write(path, [entry_of(attempt) for _, attempt in numbered])
    return Exported(len(numbered), shortfalls)


def _shortfall(attempt: Attempt) -> str | None:
    if why := why_not_kept(attempt):
        return f"will be a miss, because {why}"
    if is_redacted(attempt):
        return "will play as redaction left it"
    if lacks_reasoning(attempt):
        return "will play without its reasoning, which format 1 did not keep, so the next call may be a miss"
    return None
