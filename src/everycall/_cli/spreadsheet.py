"""CSV in which recorded text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

import click

from everycall._records.formats import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def write(rows: Iterable[Sequence[str | float | None]]) -> None:
    """To stdout, in UTF-8. `None` is an empty cell."""
    out = io.StringIO()
    csv.writer(out).writerows(
        [_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    click.echo(out.getvalue().encode(), nl=False)


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + printable(text) if text.lstrip().startswith(_FORMULA_STARTS) else printable(text)
