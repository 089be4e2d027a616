"""`everycall costs`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from everycall._cli import figures, spreadsheet, terminal
from everycall._cli.options import filter_options, store_option
from everycall._recording.summary import caveats
from everycall._records import gaps
from everycall._records.attempts import Usage
from everycall._records.tables import Cell
from everycall._records.totals import ZEROS, Totals, summed
from everycall._records.unrecorded import by_address
from everycall._store.costs import KeyedTotals
from everycall._store.filters import KEY_NAMES, Filter, parse_key
from everycall._store.queries import open_queries

_HEADINGS = (*figures.COUNT_HEADINGS, "input", "cached", "output", "cost")


@click.command("costs")
@click.argument("reference", metavar="[RUN]", required=False)
@store_option
@click.option(
    "--by",
    metavar="KEY",
    multiple=True,
    default=["model"],
    help=f"{', '.join(KEY_NAMES)} or attr:NAME. May be repeated. Default: model.",
)
@filter_options
@click.option(
    "-n", "--limit", type=click.IntRange(0), default=200, help="Rows before the rest become one; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
@click.option("--csv", "as_csv", is_flag=True, help="Write a row for each group, for a spreadsheet.")
def command(
    reference: str | None,
    store: str,
    by: Sequence[str],
    chosen: Filter,
    limit: int,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Sum tokens and cost over the whole store, or over one RUN (an id, or its start)."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    by = list(map(parse_key, by))
    with open_queries(store) as queries:
        run = queries.resolve(reference) if reference else None
        run_id, unrecorded = (run.id, run.unrecorded_by) if run else (None, queries.unrecorded(chosen))
        groups = queries.breakdown(by, chosen.in_run(run_id))
    if as_json:
        gap = {"unrecorded": by_address(unrecorded)} if unrecorded else {}
        click.echo(json.dumps(_report(by, run_id, groups) | gap, indent=2))
    elif as_csv:
        spreadsheet.write(
            [[*by, *_fields(Totals())], *([*keys, *_fields(sums).values()] for keys, sums in groups)]
        )
    elif groups:
        terminal.write(_table(by, groups, limit or len(groups)))
    elif chosen:
        click.echo("No model call matches.")
    else:
        click.echo(f"No model calls were recorded in this {'run' if run_id else 'store'}.")
    if unrecorded:
        warnings = [terminal.paint(line, "odd") for line in gaps.warnings(unrecorded)]
        terminal.write(warnings, err=as_json or as_csv)


def _sum(groups: Sequence[KeyedTotals]) -> Totals:
    """A field at a time, which for 100,000 sessions is several times as fast as adding them one by one."""
    tokens = [
        [c for _, sums in groups if (c := getattr(sums.usage, name)) is not None]
        for name in Usage.__struct_fields__
    ]
    numbers = {
        name: sum((getattr(sums, name) or 0 for _, sums in groups), zero) for name, zero in ZEROS.items()
    }
    return summed(Usage(*(sum(counts) if counts else None for counts in tokens)), numbers)


def _report(by: Sequence[str], run_id: str | None, groups: Sequence[KeyedTotals]) -> dict[str, Any]:
    def one_or_all(values: Sequence[str | None]) -> object:
        return values[0] if len(by) == 1 else values

    rows = [{"key": one_or_all(keys), **sums.to_dict()} for keys, sums in groups]
    totals = _sum(groups).to_dict()
    return {"version": 1, "by": one_or_all(by), "run_id": run_id, "groups": rows, "totals": totals}


def _fields(totals: Totals) -> dict[str, Any]:
    """The fields of the JSON, with `usage` spread out in its place."""
    fields: dict[str, Any] = {}
    for name, value in totals.to_dict().items():
        fields |= value if name == "usage" else {name: value}
    return fields


def _table(by: Sequence[str], groups: Sequence[KeyedTotals], shown: int) -> Iterator[str]:
    rows = [_row(list(map(_label, keys)), sums) for keys, sums in groups[:shown]]
    blanks, rest = [Cell("")] * (len(by) - 1), _sum(groups[shown:])
    totals = _sum(groups[:shown]) + rest
    if len(groups) > shown:
        rows.append(_row([Cell(f"({len(groups) - shown:,} more)", "faint"), *blanks], rest))
    rows.append(_row([Cell("total", "strong"), *blanks], totals))
    yield from terminal.table((*by, *_HEADINGS), rows, left=range(len(by)))
    yield from _legend(totals)


def _label(key: str | None) -> Cell:
    return Cell("(none)", "faint") if key is None else Cell(terminal.shorten(key, 80))


def _row(labels: list[Cell], totals: Totals) -> list[Cell]:
    given, produced, cost = figures.spend(totals)
    cached = figures.tokens(totals.usage.cache_read_tokens, totals)
    return [*labels, *figures.counts(totals), given, cached, produced, cost]


def _legend(totals: Totals) -> Iterator[str]:
    if totals.unknown_usage or totals.unpriced:
        yield "\n? is unknown, and + marks a sum that leaves something out:"
    yield from (f"  {line}" for line in caveats(totals))
