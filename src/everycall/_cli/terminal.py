"""Writing to a terminal. Recorded text is hostile: it reaches the screen only through `paint`."""

import os
import shutil
import sys
import time
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate

import click

from everycall._records.formats import printable
from everycall._records.tables import Cell, Style, align, width_of

# Bold, dim, red, green, yellow, magenta and cyan.
_ANSI_CODES = {"strong": 1, "faint": 2, "bad": 31, "good": 32, "odd": 33, "move": 35, "side": 36}
_OUTCOME_STYLES: dict[str, Style] = {"ok": "good", "error": "bad", "running": "side", "waiting": "side"}


def paint(text: str, style: Style = "") -> str:
    """`text` on one line, harmless, and in colour. `write` takes the colour out again where it must."""
    text = printable(text)
    return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if style and text else text


def outcome_style(outcome: str) -> Style:
    return _OUTCOME_STYLES.get(outcome, "odd")


def shorten(text: str, width: int) -> str:
    """`text` made printable, and cut with an ellipsis if it fills more than `width` columns."""
    text = printable(text[: width * 4])
    if width_of(text) <= width:
        return text
    kept = bisect_right(list(accumulate(map(width_of, text))), max(width - 3, 1))
    return text[:kept].rstrip() + "..."


def columns() -> int:
    """The terminal's width. A pipe has none, and gets whatever is still readable."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def can_show(characters: str) -> bool:
    try:
        characters.encode(sys.stdout.encoding or "ascii")
    except UnicodeError:
        return False
    return True


def run_heading(label: str, run_id: str, name: str | None) -> str:
    return paint(f"{label} {run_id}  {shorten(name or '', 200)}".rstrip(), "strong")


def local_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], left: Container[int]) -> Iterator[str]:
    """Painted lines. Columns align right, but for those whose index is in `left`."""
    return map(str.rstrip, align([[Cell(name, "faint") for name in headings], *rows], left=left, paint=paint))


def contrast(before: str, after: str) -> list[str]:
    """Two painted lines that set one text above the other."""
    return [paint(f"  - {before or '(nothing)'}", "bad"), paint(f"  + {after or '(nothing)'}", "good")]


def write(lines: Iterable[str], *, err: bool = False) -> None:
    """Write painted lines. What the stream's encoding lacks is spelt out."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "ascii"
    text = "\n".join(lines).encode(encoding, "backslashreplace").decode(encoding)
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=err, color=False if plain else None)
