"""`everycall runs`."""

import json

import click

from everycall._cli import figures, terminal
from everycall._cli.options import filter_options, store_option
from everycall._records.formats import format_seconds
from everycall._records.runs import Run
from everycall._records.tables import Cell
from everycall._store.filters import Filter
from everycall._store.queries import open_queries

_HEADINGS = ("id", "started", "took", "outcome", *figures.COUNT_HEADINGS, "cost", "name")


@click.command("runs")
@store_option
@filter_options
@click.option(
    "-n", "--limit", type=click.IntRange(0), default=50, help="At most this many; 0 for all. Default: 50."
)
@click.option(
    "--search", metavar="TEXT", help="Only runs with this in their name, a model, a session or a step."
)
@click.option("--json", "as_json", is_flag=True, help="Write a JSON array.")
def command(store: str, chosen: Filter, limit: int, search: str | None, as_json: bool) -> None:
    """List the recorded runs, newest first."""
    with open_queries(store) as queries:
        count = queries.count_runs(search=search, chosen=chosen)
        runs = queries.newest_runs(limit or count, search=search, chosen=chosen)
    if as_json:
        click.echo(json.dumps([run.to_dict() for run in runs], indent=2))
    elif not runs:
        click.echo("No run matches." if search or chosen else "No runs yet. Record one with `everycall run`.")
    else:
        lines = list(terminal.table(_HEADINGS, list(map(_row, runs)), left=(0, 1, 3, 8)))
        if count > len(runs):
            shown = f"The newest {len(runs):,} of {count:,}. --limit 0 lists all."
            lines.append(terminal.paint(shown, "faint"))
        terminal.write(lines)


def _row(run: Run) -> list[Cell]:
    name = terminal.shorten(run.name or "", max(terminal.columns() - 100, 30))
    return [
        Cell(run.id),
        Cell(terminal.local_time(run.started_at)),
        Cell(format_seconds(None if run.ended_at is None else run.ended_at - run.started_at)),
        Cell(run.outcome, terminal.outcome_style(run.outcome)),
        *figures.counts(run.totals),
        figures.cost(run.totals),
        Cell(f"{name} ({run.dropped:,} records lost)", "odd") if run.dropped else Cell(name),
    ]
