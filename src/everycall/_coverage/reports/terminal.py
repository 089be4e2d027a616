"""The report as lines of text. It leads with what is missing."""

from collections.abc import Iterator, Sequence

from everycall._coverage.items import Item, Report
from everycall._records.formats import counted, printable
from everycall._records.tables import Cell, align

_WIDEST_COLUMN = 48


def lines(report: Report, *, verbose: bool, threshold: float | None) -> list[Cell]:
    """Each line with its style. The text is free of control characters."""
    found = []
    if missing := [item for item in report.items if not item.covered]:
        found += [Cell(f"Missing ({len(missing)})", "strong"), *_table(missing), Cell("")]
    if verbose and (covered := [item for item in report.items if item.covered]):
        found += [Cell(f"Covered ({len(covered)})", "strong"), *_table(covered), Cell("")]
    if report.items:
        digits = len(str(len(report.items)))
        for name, tally in [*report.kinds.items(), ("total", report.tally)]:
            if tally.total:
                text = f"{name:<10}{tally.covered:>{digits}} of {tally.total:>{digits}}{tally.shown:>8}"
                found.append(Cell(text, "strong" if name == "total" else ""))
    else:
        found.append(Cell(printable(report.why_empty), "odd"))
    found += [Cell(printable(f"Warning: {warning}"), "odd") for warning in report.warnings]
    if failure := report.failure(threshold):
        found.append(Cell(f"FAIL: {failure}", "bad"))
    elif threshold is not None:
        found.append(Cell(f"The threshold of {threshold:g}% is met.", "good"))
    return found


def _table(items: Sequence[Item]) -> Iterator[Cell]:
    rows = [list(map(Cell, (item.kind, item.label, item.where, _status(item)))) for item in items]
    return (Cell(f"  {line.rstrip()}") for line in align(rows, left=range(4), widest=_WIDEST_COLUMN))


def _status(item: Item) -> str:
    if not item.tests:
        return item.status
    first, *others = sorted(item.tests)
    return f"{item.status} in {first}" + (f" and {counted(len(others), 'other')}" if others else "")
