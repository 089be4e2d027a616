"""The report as lines of text. It leads with what is missing."""

import textwrap
from collections.abc import Callable, Sequence

from everycall._coverage.items import Instructions, Item, Report
from everycall._records.formats import counted, printable
from everycall._records.tables import Cell, align

_WIDEST_COLUMN = 48
_UNMATCHED_SHOWN = 5


def lines(report: Report, *, verbose: bool, threshold: float | None) -> list[Cell]:
    """Each line with its style. The text is free of control characters."""
    missing = [item for item in report.items if not item.covered]
    sections = {
        "Missing": [item for item in missing if report.counts(item.kind)],
        "Missing, and not in the total": [item for item in missing if not report.counts(item.kind)],
        "Covered": [item for item in report.items if item.covered and verbose],
    }
    found = [line for title, items in sections.items() for line in _section(title, items, _status)]
    found += _unmatched(report.unmatched, verbose=verbose)
    digits = len(str(len(report.items)))
    width = 11 if report.kinds["delegation"].total else 10
    for name, tally in [*report.kinds.items(), ("total", report.tally)]:
        if tally.total:
            text = f"{name:<{width}}{tally.covered:>{digits}} of {tally.total:>{digits}}{tally.shown:>8}"
            note = "" if report.counts(name) else "  not in the total"
            found.append(Cell(text + note, "strong" if name == "total" else ""))
    return found + _closing(report, threshold)


def listing(report: Report, threshold: float | None) -> list[Cell]:
    """The items alone, for when there are no records to hold them against."""
    return _section("Items", report.items, _summary) + _closing(report, threshold)


def _closing(report: Report, threshold: float | None) -> list[Cell]:
    found = [] if report.counted else [Cell(printable(report.why_empty), "odd")]
    found += [Cell(printable(f"Warning: {warning}"), "odd") for warning in report.warnings]
    if failure := report.failure(threshold):
        found.append(Cell(f"FAIL: {failure}", "bad"))
    elif threshold is not None:
        found.append(Cell(f"The threshold of {threshold:g}% is met.", "good"))
    return found


def _section(title: str, items: Sequence[Item], remark: Callable[[Item], str]) -> list[Cell]:
    if not items:
        return []
    rows = [list(map(Cell, (item.kind, item.label, item.where, remark(item)))) for item in items]
    table = (Cell(f"  {line.rstrip()}") for line in align(rows, left=range(4), widest=_WIDEST_COLUMN))
    return [Cell(f"{title} ({len(items)})", "strong"), *table, Cell("")]


def _unmatched(unmatched: Sequence[Instructions], *, verbose: bool) -> list[Cell]:
    if not unmatched:
        return []
    shown = unmatched if verbose else unmatched[:_UNMATCHED_SHOWN]
    found = [
        Cell(f"Instructions that were sent, and match nothing in the source ({len(unmatched)})", "strong")
    ]
    found += [Cell(printable(f'  "{each.text}"{_in_tests(each.tests)}')) for each in shown]
    if len(shown) < len(unmatched):
        found.append(Cell(f"  and {len(unmatched) - len(shown)} more, which --agent-cov-verbose lists"))
    return [*found, Cell("")]


def _summary(item: Item) -> str:
    return textwrap.shorten(item.description, _WIDEST_COLUMN, placeholder="\u2026")


def _status(item: Item) -> str:
    return item.status + _in_tests(sorted(item.tests))


def _in_tests(tests: Sequence[str]) -> str:
    if not tests:
        return ""
    first, *others = tests
    return f" in {first}" + (f" and {counted(len(others), 'other')}" if others else "")
