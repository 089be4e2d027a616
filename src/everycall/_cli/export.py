"""`everycall export`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from everycall._cli.options import filter_options, store_option
from everycall._records.jsontext import dumps
from everycall._records.runs import Run
from everycall._store.filters import Filter
from everycall._store.queries import Queries, open_queries


@click.command("export")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@filter_options
@click.option("--all", "everything", is_flag=True, help="Every run, oldest first.")
@click.option(
    "--replay",
    "replay_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the run's calls to FILE instead, for everycall.testing.replay().",
)
def command(
    reference: str | None, store: str, chosen: Filter, everything: bool, replay_file: Path | None
) -> None:
    """Write a RUN (an id, or its start; by default the newest) to stdout as JSON Lines.

    With a filter, write the records that it keeps, from every run unless one is named.
    """
    if reference and everything:
        raise click.UsageError("Give a RUN or --all, not both.")
    if replay_file is not None:
        if everything:
            raise click.UsageError("A replay file holds one run. Give a RUN in place of --all.")
        from everycall._cli.replaying import write_file

        write_file(store, reference, chosen, replay_file)
        return
    # JSON escapes only some control characters, and a terminal acts on the others too.
    encode = _as_ascii if sys.stdout.isatty() else dumps
    out = sys.stdout.buffer
    with open_queries(store) as queries:
        is_wide = everything or (chosen and not reference)
        for run in queries.runs(chosen) if is_wide else [queries.resolve(reference)]:
            for line in _lines(queries, run, chosen):
                out.write(encode(line) + b"\n")
    out.flush()


def _as_ascii(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _lines(queries: Queries, run: Run, chosen: Filter) -> Iterator[dict[str, Any]]:
    steps, events = queries.steps(run.id), queries.fallback_events(run.id)
    if chosen:
        related = queries.related(run.id, chosen)
        steps = (step for step in steps if step.id in related.enclosing)
        events = (each for each in events if each.call_id in related.calls or each.step_id in related.steps)
    yield {"type": "run", **run.to_dict()}
    yield from ({"type": "step", **step.to_dict()} for step in steps)
    yield from ({"type": "attempt", **attempt.to_dict()} for attempt in queries.attempts(run.id, chosen))
    yield from ({"type": "fallback", **event.to_dict()} for event in events)
