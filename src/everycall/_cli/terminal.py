"""Writing to a terminal. Recorded text is hostile: it reaches the screen only through `paint`."""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from everycall._recording.summary import printable

_STYLES: dict[str, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "bad": {"fg": "red"},
    "odd": {"fg": "yellow"},
    "good": {"fg": "green"},
    "side": {"fg": "cyan"},
    "move": {"fg": "magenta"},
}
_CODES = {name: click.style("", reset=False, **style) for name, style in _STYLES.items()}
_OUTCOME_STYLES = {"ok": "good", "error": "bad", "running": "side", "waiting": "side"}


class Cell(NamedTuple):
    text: str
    style: str = ""


def paint(text: str, style: str = "") -> str:
    """`text` on one line, harmless, and in colour. `write` takes the colour out again where it must."""
    text = printable(text)
    return f"{_CODES[style]}{text}\x1b[0m" if style and text else text


def outcome_style(outcome: str) -> str:
    return _OUTCOME_STYLES.get(outcome, "odd")


def width_of(text: str) -> int:
    text = printable(text)
    return len(text) if text.isascii() else cell_len(text)


def shorten(text: str, width: int) -> str:
    text = printable(text[: width * 4])
    return text if width_of(text) <= width else set_cell_size(text, max(width - 3, 1)).rstrip() + "..."


def columns() -> int:
    """The terminal's width. A pipe has none, and gets whatever is still readable."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def can_show(characters: str) -> bool:
    try:
        characters.encode(sys.stdout.encoding or "ascii")
    except UnicodeError:
        return False
    return True


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], left: Iterable[int]) -> Iterator[str]:
    """Columns align right, but for those in `left`. A narrow terminal wraps: no figure is ever cut."""
    lines = [[Cell(heading, "faint") for heading in headings], *rows]
    widths = [max(width_of(cell.text) for cell in column) for column in zip(*lines, strict=True)]
    left = set(left)
    for line in lines:
        cells = []
        for index, (text, style) in enumerate(line):
            gap = " " * (widths[index] - width_of(text))
            cells.append(paint(text, style) + gap if index in left else gap + paint(text, style))
        yield "  ".join(cells).rstrip()


def write(lines: Iterable[str], *, err: bool = False) -> None:
    """Write painted lines. What the stream's encoding lacks is spelt out."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "ascii"
    text = "\n".join(lines).encode(encoding, "backslashreplace").decode(encoding)
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=err, color=False if plain else None)
