"""Makes a process part of a run that its parent owns, from start-up to exit."""

import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from everycall._budget.account import Caps
from everycall._prices import Prices
from everycall._recording.hooks import hooks
from everycall._recording.recorder import Recorder, Settings
from everycall._recording.server_reports import ReportWriter
from everycall._records.runs import Run
from everycall._runtime import native
from everycall._runtime.context import PrivacyRules, process_wide
from everycall._runtime.observers import Observers

_until_exit = ExitStack()


def join_run(
    store: str,
    run_id: str,
    *,
    content: bool = True,
    observers: Sequence[str] = (),
    redact: str | None = None,
    rates: Mapping[str, Mapping[str, float]] | None = None,
    caps: Caps | None = None,
    folders: Sequence[str] = (),
    losses_folder: str | None = None,
    report_file: str | None = None,
    server: str = "",
) -> None:
    """Record the whole process until it ends. Observers and `redact` may also come from `folders`.

    With `report_file`, the process is the MCP `server`, which has no store and only reports its calls there.
    """
    if report_file:
        _until_exit.enter_context(hooks())
        _until_exit.enter_context(process_wide(ReportWriter(report_file, server)))
        return
    with importable(*folders):
        checked, rules = Observers(observers), _rules(content, redact)
    settings = Settings(
        store=store,
        observers=checked,
        rules=rules,
        process=True,
        keep=0,
        prices=Prices(rates),
        losses_folder=losses_folder,
    )
    Recorder(Run(id=run_id, started_at=native.time()), settings, None, joined=True)
    if caps:
        from everycall._recording.budget import run_budget

        _until_exit.enter_context(run_budget(store, run_id, caps, rates))


def load_redact(name: str) -> Callable[[str], str]:
    """Import `module:function`. Raises `ValueError` if that is not a function from text to text."""
    if ":" not in name:
        raise ValueError(f"{name!r} names no function. Write module:function, as in privacy:scrub.")
    try:
        redact: Callable[[str], str] = pkgutil.resolve_name(name.strip())
        result = redact("everycall")
    except Exception as error:
        raise ValueError(f"{name!r} could not be used: {type(error).__name__}: {error}") from error
    if not isinstance(result, str):
        raise ValueError(f"{name!r} must return the redacted text, not a {type(result).__name__}.")
    return redact


def _rules(content: bool, redact: str | None) -> PrivacyRules:
    try:
        return PrivacyRules(content, (load_redact(redact),) if redact else ())
    except ValueError as error:
        print(f"everycall: {sys.executable} is recorded without content. {error}", file=sys.stderr)
        return PrivacyRules(content=False)


@contextmanager
def importable(*folders: str) -> Iterator[None]:
    sys.path[:0] = folders
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)
