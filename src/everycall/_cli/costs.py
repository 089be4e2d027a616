"""`everycall costs`."""

import json
from collections.abc import Iterator

import click

from everycall._cli import figures, terminal
from everycall._cli.options import store_option
from everycall._recording.summary import caveats
from everycall._records import gaps
from everycall._records.tables import Cell
from everycall._records.totals import Totals
from everycall._records.unrecorded import by_address
from everycall._store.queries import open_queries
from everycall._store.sums import KEYS, Grouping

_HEADINGS = (*figures.COUNT_HEADINGS, "input", "cached", "output", "cost")


@click.command("costs")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@click.option(
    "--by", type=click.Choice(list(KEYS)), default="model", help="What to group by. Default: model."
)
@click.option(
    "-n", "--limit", type=click.IntRange(0), default=200, help="Rows before the rest become one; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
def command(reference: str | None, store: str, by: Grouping, limit: int, as_json: bool) -> None:
    """Sum tokens and cost over the whole store, or over one RUN (an id, or its start)."""
    with open_queries(store) as queries:
        run = queries.resolve(reference) if reference else None
        run_id, unrecorded = (run.id, run.unrecorded_by) if run else (None, queries.unrecorded())
        groups = queries.costs(by, run_id)
    shown = len(groups) if as_json or not limit else limit
    rest = sum((sums for _, sums in groups[shown:]), Totals())
    totals = sum((sums for _, sums in groups[:shown]), rest)
    if as_json:
        rows = [{"key": key, **sums.to_dict()} for key, sums in groups]
        report = {"version": 1, "by": by, "run_id": run_id, "groups": rows, "totals": totals.to_dict()}
        gap = {"unrecorded": by_address(unrecorded)} if unrecorded else {}
        click.echo(json.dumps(report | gap, indent=2))
    elif not groups:
        click.echo(f"No model calls were recorded in this {'run' if run_id else 'store'}.")
    else:
        labelled = [
            (Cell("(none)", "faint") if key is None else Cell(terminal.shorten(key, 80)), sums)
            for key, sums in groups[:shown]
        ]
        if len(groups) > shown:
            labelled.append((Cell(f"({len(groups) - shown:,} more)", "faint"), rest))
        cells = [_row(label, sums) for label, sums in [*labelled, (Cell("total", "strong"), totals)]]
        terminal.write([*terminal.table((by, *_HEADINGS), cells, left=[0]), *_legend(totals)])
    if unrecorded:
        terminal.write([terminal.paint(line, "odd") for line in gaps.warnings(unrecorded)], err=as_json)


def _row(label: Cell, totals: Totals) -> list[Cell]:
    given, produced, cost = figures.spend(totals)
    cached = figures.tokens(totals.usage.cache_read_tokens, totals)
    return [label, *figures.counts(totals), given, cached, produced, cost]


def _legend(totals: Totals) -> Iterator[str]:
    if totals.unknown_usage or totals.unpriced:
        yield "\n? is unknown, and + marks a sum that leaves something out:"
    yield from (f"  {line}" for line in caveats(totals))
