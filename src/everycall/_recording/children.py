"""The environment that makes every Python process under a command join a run."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everycall._budget.account import Caps

# bootstrap/sitecustomize.py reads this, and may run where everycall cannot be imported.
_RUNS_VARIABLE = "EVERYCALL_JOIN"
_BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))


def locate(store: "str | os.PathLike[str]") -> str:
    """A name for the store that holds in a child process, whatever its working directory."""
    from everycall._store import location

    location.locate(store)  # Refuses what is neither a path nor a URL.
    where = os.fsdecode(store)
    return where if "://" in where else os.path.abspath(os.path.expanduser(where))


def environment(
    store: "str | os.PathLike[str]",
    run_id: str,
    *,
    content: bool = True,
    observers: Sequence[str] = (),
    redact: str | None = None,
    rates: Mapping[str, Mapping[str, float]] | None = None,
    caps: Caps | None = None,
    folders: Sequence[str] = (),
    losses_folder: str | None = None,
    replay_folder: str | None = None,
) -> dict[str, str]:
    """The variables to add to a child's environment. It stays in any run that this process is in."""
    runs = inherited_runs()
    runs.append(
        {
            "store": locate(store),
            "run_id": run_id,
            "content": content,
            "observers": list(observers),
            "redact": redact,
            "rates": rates,
            "caps": caps,
            "losses_folder": losses_folder,
            "folders": list(folders),
        }
        | ({"replay_folder": replay_folder} if replay_folder else {})
    )
    return variables(runs, os.environ)


def inherited_runs() -> list[dict[str, Any]]:
    """The arguments of `join_run` for each run that this process has joined."""
    return list(json.loads(os.environ.get(_RUNS_VARIABLE, "[]")))


def variables(runs: Sequence[Mapping[str, Any]], own: Mapping[str, str]) -> dict[str, str]:
    """What to add to a child's `own` environment so that it joins `runs`."""
    own_path = own.get("PYTHONPATH")
    paths = [path for path in own_path.split(os.pathsep) if path != _BOOTSTRAP] if own_path else []
    return {_RUNS_VARIABLE: json.dumps(runs), "PYTHONPATH": os.pathsep.join([_BOOTSTRAP, *paths])}
