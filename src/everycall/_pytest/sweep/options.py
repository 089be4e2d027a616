"""The sweep's command-line options, checked."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import pytest

from everycall._pytest.sweep.results import VERDICTS, Verdict
from everycall.testing._faults import FAULTS, Fault

Name = TypeVar("Name", bound=str)


class Options(NamedTuple):
    faults: Sequence[Fault]
    fail_on: Sequence[Verdict]
    json: Path | None
    call: int | None
    """The number of the only call to fault in each test."""
    timeout_s: float | None


def read_options(config: pytest.Config) -> Options:
    faults, fail_on, json, call, timeout_s = (
        config.getoption(f"fault_sweep{suffix}") for suffix in ("", "_fail_on", "_json", "_call", "_timeout")
    )
    if call is not None and call < 1:
        raise pytest.UsageError(f"--fault-sweep-call counts a test's calls from 1, so it cannot be {call}.")
    if timeout_s is not None and not 0 < timeout_s < math.inf:
        raise pytest.UsageError(f"--fault-sweep-timeout takes seconds above 0, not {timeout_s}.")
    path = None if json is None else config.invocation_params.dir / Path(json).expanduser()
    if path is not None and path.is_dir():
        raise pytest.UsageError(f"--fault-sweep-json takes a file's name, and {path} is a folder.")
    return Options(
        FAULTS if faults == "all" else _names("--fault-sweep", faults, FAULTS),
        () if fail_on is None else _names("--fault-sweep-fail-on", fail_on, VERDICTS),
        path,
        call,
        timeout_s,
    )


def _names(option: str, given: str, known: Sequence[Name]) -> list[Name]:
    names = given.replace(",", " ").split()
    for name in names or [given]:
        if name not in known:
            raise pytest.UsageError(f"{option} does not know {name!r}. Use any of: {', '.join(known)}.")
    return [name for name in known if name in names]
