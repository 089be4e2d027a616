"""The environment that makes every Python process under a command join a run."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from everycall._loading import Loading

if TYPE_CHECKING:
    from everycall._budget.account import Caps

# bootstrap/sitecustomize.py reads this, and may run where everycall cannot be imported.
_RUNS_VARIABLE = "EVERYCALL_JOIN"
_BOOTSTRAP = os.path.join(os.path.dirname(__file__), "bootstrap")


class JoinedRun(NamedTuple):
    """A run that another process owns, and how a child is to record for it."""

    store: str
    """As `locate` gives it."""
    run_id: str
    content: bool = True
    observers: Sequence[str] = ()
    redact: str | None = None
    """`module:function`."""
    rates: Mapping[str, Mapping[str, float]] | None = None
    caps: "Caps | None" = None
    folders: Sequence[str] = ()
    """Where observers and `redact` are also looked for."""
    losses_folder: str | None = None
    replay_folder: str | None = None
    report_file: str | None = None
    """With this, the child is the MCP `server`, which has no store and only reports its calls there."""
    server: str = ""

    def __repr__(self) -> str:
        return f"<JoinedRun {self.run_id}>"  # The store's URL may hold a password.

    def given(self) -> dict[str, Any]:
        """Its fields but for those at their default, which a child's older everycall may not know."""
        defaults = self._field_defaults
        return {name: value for name, value in self._asdict().items() if value != defaults.get(name, ...)}


def locate(store: "str | os.PathLike[str]", *, is_checked: bool = False) -> str:
    """A name for the store that holds in a child process, whatever its working directory.

    Raises `StoreError` for what is neither a path nor a URL. A path that the run's owner has checked is
    taken as it is. A URL is always checked, since this process may lack the driver.
    """
    if not is_checked or "://" in os.fsdecode(store):
        with Loading():
            from everycall._store import location

        location.locate(store)
    where = os.fsdecode(store)
    return where if "://" in where else os.path.abspath(os.path.expanduser(where))


def environment(run: JoinedRun) -> dict[str, str]:
    """The variables to add to a child's environment. It stays in any run that this process is in."""
    return variables([*inherited_runs(), run], os.environ)


def inherited_runs() -> list[JoinedRun]:
    """The runs that this process has joined."""
    return [JoinedRun(**fields) for fields in json.loads(os.environ.get(_RUNS_VARIABLE, "[]"))]


def variables(runs: Sequence[JoinedRun], own: Mapping[str, str]) -> dict[str, str]:
    """What to add to a child's `own` environment so that it joins `runs`."""
    own_path = own.get("PYTHONPATH")
    paths = [path for path in own_path.split(os.pathsep) if path != _BOOTSTRAP] if own_path else []
    joined = json.dumps([run.given() for run in runs])
    return {_RUNS_VARIABLE: joined, "PYTHONPATH": os.pathsep.join([_BOOTSTRAP, *paths])}
