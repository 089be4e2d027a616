"""The report as lines of text. It leads with what is missing."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len

from everycall._coverage.items import Item, Report
from everycall._recording.summary import counted, printable

_WIDEST_COLUMN = 48


class Line(NamedTuple):
    text: str
    """Free of control characters."""
    style: Literal["", "strong", "good", "odd", "bad"] = ""


def lines(report: Report, *, verbose: bool, threshold: float | None) -> list[Line]:
    found = []
    if missing := [item for item in report.items if not item.covered]:
        found += [Line(f"Missing ({len(missing)})", "strong"), *_table(missing), Line("")]
    if verbose and (covered := [item for item in report.items if item.covered]):
        found += [Line(f"Covered ({len(covered)})", "strong"), *_table(covered), Line("")]
    if report.items:
        digits = len(str(len(report.items)))
        for name, tally in [*report.kinds.items(), ("total", report.tally)]:
            if tally.total:
                text = f"{name:<10}{tally.covered:>{digits}} of {tally.total:>{digits}}{tally.shown:>8}"
                found.append(Line(text, "strong" if name == "total" else ""))
    else:
        found.append(Line(printable(report.why_empty), "odd"))
    found += [Line(printable(f"Warning: {warning}"), "odd") for warning in report.warnings]
    if failure := report.failure(threshold):
        found.append(Line(f"FAIL: {failure}", "bad"))
    elif threshold is not None:
        found.append(Line(f"The threshold of {threshold:g}% is met.", "good"))
    return found


def _table(items: Sequence[Item]) -> Iterator[Line]:
    rows = [
        [printable(cell) for cell in (item.kind, item.label, item.where, _status(item))] for item in items
    ]
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield Line("  " + "  ".join(cells).rstrip())


def _status(item: Item) -> str:
    if not item.tests:
        return item.status
    first, *others = sorted(item.tests)
    return f"{item.status} in {first}" + (f" and {counted(len(others), 'other')}" if others else "")
