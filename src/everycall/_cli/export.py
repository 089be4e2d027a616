"""`everycall export`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from everycall._cli.options import store_option
from everycall._records.jsontext import dumps
from everycall._records.runs import Run
from everycall._store.queries import Queries, open_queries


@click.command("export")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@click.option("--all", "everything", is_flag=True, help="Every run, oldest first.")
def command(reference: str | None, store: str, everything: bool) -> None:
    """Write a RUN (an id, or its start; by default the newest) to stdout as JSON Lines."""
    if reference and everything:
        raise click.UsageError("Give a RUN or --all, not both.")
    # JSON escapes only some control characters, and a terminal acts on the others too.
    encode = _as_ascii if sys.stdout.isatty() else dumps
    out = sys.stdout.buffer
    with open_queries(store) as queries:
        for run in queries.runs() if everything else [queries.resolve(reference)]:
            for line in _lines(queries, run):
                out.write(encode(line) + b"\n")
    out.flush()


def _as_ascii(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _lines(queries: Queries, run: Run) -> Iterator[dict[str, Any]]:
    yield {"type": "run", **run.to_dict()}
    yield from ({"type": "step", **step.to_dict()} for step in queries.steps(run.id))
    yield from ({"type": "attempt", **attempt.to_dict()} for attempt in queries.attempts(run.id))
    yield from ({"type": "fallback", **event.to_dict()} for event in queries.fallback_events(run.id))
