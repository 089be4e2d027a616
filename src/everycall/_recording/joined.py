"""Makes a process part of a run that its parent owns, from start-up to exit."""

import sys
from typing import Any

from everycall._recording.children import JoinedRun
from everycall._recording.hooks import hooks
from everycall._recording.process import until_exit
from everycall._recording.recorder import Recorder, RunStart, Settings
from everycall._recording.user_modules import importable, load_redact
from everycall._runtime import native
from everycall._runtime.context import PrivacyRules, process_wide


def join_run(**fields: Any) -> None:
    """Record the whole process until it ends.

    `fields` are those of a `JoinedRun`. The parent's bootstrap calls this, and may be of another version.
    """
    run = JoinedRun(**fields)
    if run.report_file:
        from everycall._recording.report_writer import ReportWriter

        until_exit.enter_context(hooks())
        until_exit.enter_context(process_wide(ReportWriter(run.report_file, run.server)))
        return
    with importable(*run.folders):
        observers = None
        if run.observers:
            from everycall._runtime.observers import Observers

            observers = Observers(run.observers)
        rules = _rules(run.content, run.redact)
    settings = Settings(
        store=run.store,
        observers=observers,
        rules=rules,
        process=True,
        keep=0,
        rates=run.rates,
        losses_folder=run.losses_folder,
    )
    Recorder(RunStart(run.run_id, None, native.time()), settings, None, joined=True)
    if run.caps:
        from everycall._recording.budget import run_budget

        until_exit.enter_context(run_budget(run.store, run.run_id, run.caps, run.rates))


def _rules(content: bool, redact: str | None) -> PrivacyRules:
    try:
        return PrivacyRules(content, (load_redact(redact),) if redact else ())
    except ValueError as error:
        print(f"everycall: {sys.executable} is recorded without content. {error}", file=sys.stderr)
        return PrivacyRules(content=False)
