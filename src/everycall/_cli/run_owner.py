"""What `everycall run` does as the owner of its program's run: store it, end it and sum it up."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from everycall._cli import program, run_summary, terminal
from everycall._launch.launch import Launch
from everycall._recording import losses
from everycall._recording.lookout import sightings_of
from everycall._records.redaction import Redactor
from everycall._records.runs import Run
from everycall._records.unrecorded import Clue
from everycall._runtime.context import PrivacyRules
from everycall._runtime.sightings import Sighting
from everycall._store.errors import StoreError
from everycall._store.sink import Sink, open_sink
from everycall._taps import programs

_CLOSE_S = 5.0
_LAST_TRY_S = 1.0


def run_of(launch: Launch, name: str | None) -> Run:
    name = Redactor().text(name) if name else program.name(launch.words, content=launch.joined.content)
    if redact := launch.settings.redact:
        from everycall._recording.privacy import Privacy

        name = Privacy(PrivacyRules(redact=(redact,))).name(name)
    return Run(id=launch.joined.run_id, name=name, started_at=launch.started_at)


def follow(launch: Launch, name: str | None = None) -> int:
    """Store the run of a program that has started, and `see_out` the program."""
    run = run_of(launch, name)
    try:
        sink = open_sink(launch.joined.store, run)
    except StoreError as error:
        # The store passed its check a moment ago. It is too late to refuse it, so the program goes on.
        status = launch.wait()
        lost = losses.collect(launch.joined.losses_folder)
        with suppress(OSError, AttributeError):
            terminal.write([run_summary.apology(run.id, lost, error)], err=True)
        return status
    return see_out(launch, run, sink)


def see_out(
    launch: Launch,
    run: Run,
    sink: Sink,
    *,
    with_proxy: bool = False,
    stop_serving: Callable[[], int] = lambda: 0,
) -> int:
    """Wait for the program, end its run, print the summary, and return the program's status.

    `stop_serving` ends what this process does for the program, and returns how many records that has lost.
    """
    unseen: list[Sighting | Clue] = [] if with_proxy else list(programs.examine(launch.argv, os.environ))
    status, folder = launch.wait(), launch.joined.losses_folder
    lost = stop_serving()
    unseen += [Clue("unjoined_python")] if losses.has_unjoined(folder) else []
    sink.note_sightings(sightings_of(unseen))
    outcome = _outcome(status, losses.has_shut_down(folder))
    sink.note_dropped(losses.collect(folder) + lost)
    # The program has done its own waiting for a store that is down.
    patience = max(_CLOSE_S - sink.down_s, _LAST_TRY_S)
    sink.close(replace(run, ended_at=time.time(), outcome=outcome), patience)
    # Whatever has become of stderr, the status is the program's.
    with suppress(OSError, AttributeError):
        if launch.error:
            name = program.name(launch.argv[:1], content=True)
            lines = [terminal.paint(f"everycall: {name} could not start: {launch.error.strerror}.")]
        else:
            lines = [run_summary.report(launch.joined.store, run.id, sink.unreported)]
        if status == 1:
            lines += map(terminal.paint, program.other_python(launch.argv))
        terminal.write(lines, err=True)
    return status


def _outcome(status: int, has_shut_down: bool) -> str:
    if has_shut_down and status in (-signal.SIGTERM, 128 + signal.SIGTERM):
        return "ok"
    if status in (-signal.SIGINT, 128 + signal.SIGINT):
        return "cancelled"
    return "ok" if status == 0 else "error" if status > 0 else "interrupted"
