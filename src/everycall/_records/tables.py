"""Text in columns, for every table that everycall prints."""

import sys
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Literal, NamedTuple
from unicodedata import category, east_asian_width

from everycall._records.formats import printable

Style = Literal["", "strong", "faint", "good", "odd", "bad", "side", "move"]
"""What a text means: `odd` is worth a look, `side` is off the main work, and `move` is a fallback's doing."""


class Cell(NamedTuple):
    text: str
    style: Style = ""


def width_of(text: str) -> int:
    """The terminal columns that `text` fills once it is printable. An accent fills none, a CJK sign two."""
    text = printable(text)
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in ("W", "F") else 1 for c in text if category(c) not in ("Mn", "Me"))


def align(
    rows: Sequence[Sequence[Cell]],
    *,
    left: Container[int] = (),
    widest: int = sys.maxsize,
    paint: Callable[[str, Style], str] = lambda text, _: printable(text),
) -> Iterator[str]:
    """Each row as a line, padded to the table's width. Columns align right, but for those in `left`.

    No cell is ever cut: one that is wider than `widest` pushes the rest of its line along.
    """
    widths = [min(max(width_of(text) for text, _ in column), widest) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for index, cell in enumerate(row):
            gap = " " * (widths[index] - width_of(cell.text))
            cells.append(paint(*cell) + gap if index in left else gap + paint(*cell))
        yield "  ".join(cells)
