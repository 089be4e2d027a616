"""`everycall show`."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import islice
from math import inf
from typing import TypeVar

import click

from everycall._cli import curl, figures, terminal, transcript, tree
from everycall._cli.options import limit_option, store_option, store_words
from everycall._cli.terminal import paint
from everycall._records.attempts import Attempt
from everycall._records.base import Record
from everycall._records.formats import counted, format_seconds
from everycall._records.runs import Run
from everycall._store.queries import Queries, open_queries

T = TypeVar("T")

DEFAULT_LIMIT = 10_000
_OTHERS_AN_ATTEMPT = 5


@click.command("show")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@click.option("-a", "--attempt", metavar="N|ID", help="Show this attempt's conversation instead of the tree.")
@limit_option(DEFAULT_LIMIT, "Draw at most this many attempts")
@click.option("--json", "as_json", is_flag=True, help="Write the run's records, or the attempt, as JSON.")
@click.option("--curl", "as_curl", is_flag=True, help="Write a command that sends the attempt again.")
def command(
    reference: str | None, store: str, attempt: str | None, limit: int, as_json: bool, as_curl: bool
) -> None:
    """Draw the steps and attempts of a RUN (an id, or its start; by default the newest)."""
    if as_json and as_curl:
        raise click.UsageError("Give --json or --curl, not both.")
    if as_curl and attempt is None:
        raise click.UsageError("--curl resends one attempt. Name it, as in --attempt 1.")
    with open_queries(store) as queries:
        run = queries.resolve(reference)
        if attempt is None and as_json:
            sys.stdout.writelines(_as_json(queries, run))
        elif attempt is None:
            terminal.write(_tree(queries, run, limit))
        elif as_json:
            click.echo(json.dumps(_attempt(queries, run, attempt).to_dict(), indent=2))
        elif as_curl:
            curl.write(_attempt(queries, run, attempt))
        else:
            terminal.write(transcript.draw(_attempt(queries, run, attempt)))


def _as_json(queries: Queries, run: Run) -> Iterator[str]:
    """One object, written a record at a time, since a run's content may not fit in memory."""
    yield f'{{"version": 1,\n"run": {json.dumps(run.to_dict())}'
    lists: dict[str, Iterator[Record]] = {
        "steps": queries.steps(run.id),
        "attempts": queries.attempts(run.id),
        "fallback_events": queries.fallback_events(run.id),
    }
    for name, records in lists.items():
        yield f',\n"{name}": ['
        yield from (f"{',' if n else ''}\n{json.dumps(each.to_dict())}" for n, each in enumerate(records))
        yield "]"
    yield "}\n"


def _attempt(queries: Queries, run: Run, reference: str) -> Attempt:
    found = queries.attempt(run.id, reference)
    if found is None and (number := re.fullmatch(r"#?([1-9][0-9]{0,11})", reference)):
        attempt_id = queries.attempt_id_at(run.id, int(number[1]) - 1)
        found = queries.attempt(run.id, attempt_id) if attempt_id else None
    if found is not None:
        return found
    raise click.ClickException(
        f"Run {run.id} has no attempt {reference!r}. It has {counted(run.totals.attempts, 'attempt')}, "
        "numbered from 1 as `everycall show` draws them."
    )


def _tree(queries: Queries, run: Run, limit: int) -> Iterator[str]:
    took = "" if run.ended_at is None else f", took {format_seconds(run.ended_at - run.started_at)}"
    outcome = paint(run.outcome, terminal.outcome_style(run.outcome))
    yield terminal.run_heading("Run", run.id, run.name)
    yield f"{outcome}, started {terminal.local_time(run.started_at)}{took}\n"

    others = limit * _OTHERS_AN_ATTEMPT
    attempts, attempts_cut = _first(queries.outlines(run.id), limit, "started_at")
    steps, steps_cut = _first(queries.steps(run.id), others, "started_at")
    events, events_cut = _first(queries.fallback_events(run.id), others, "at")
    cut = min(attempts_cut, steps_cut, events_cut)
    attempts = [attempt for attempt in attempts if attempt.started_at <= cut]
    steps = [step for step in steps if step.started_at < cut]
    events = [event for event in events if event.at < cut]
    if steps or attempts or events:
        yield from tree.draw(run.started_at, steps, attempts, events)
        if cut < inf:
            drawn = f"{len(attempts):,} of {run.totals.attempts:,} attempts"
            yield paint(f"The tree and its sums stop early, at {drawn}. --limit 0 draws all.", "odd")
        yield ""
    yield figures.summary(queries, run)
    if attempts:
        hint = f"everycall show {run.id} --attempt 1{store_words(queries.location)}"
        yield paint(f"Read a conversation: {hint}", "faint")


def _first(records: Iterator[T], limit: int, time_field: str) -> tuple[list[T], float]:
    """The first records, and the time of the first one left out."""
    kept = list(islice(records, limit or None))
    return kept, getattr(next(records, None), time_field, inf)
