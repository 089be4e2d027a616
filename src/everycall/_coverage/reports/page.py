"""One HTML page with no script and nothing to fetch: the items, then the source that defines them."""

import importlib.util
from collections import defaultdict
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2

from everycall._coverage.items import Item, Report, Tally
from everycall._records.formats import printable
from everycall._records.redaction import REDACTED, Redactor
from everycall._runtime.config import decode

_WHOLE_FILE_LINES = 400
_LINES_BEFORE, _LINES_AFTER = 6, 20


class _Line(NamedTuple):
    number: int
    text: str
    items: list[Item]
    after_gap: bool


class _Source(NamedTuple):
    name: str
    tally: Tally
    lines: list[_Line]


def page(report: Report, threshold: float | None) -> str:
    by_file: dict[str, list[Item]] = defaultdict(list)
    for item in report.items:
        if item.spot.file is not None:
            by_file[item.spot.file].append(item)
    sources = [_source(report.root, name, items) for name, items in sorted(by_file.items())]
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    anchors = {source.name: f"f{number}" for number, source in enumerate(sources)}
    return template.render(report=report, sources=sources, anchors=anchors, failure=report.failure(threshold))


def _source(root: Path, name: str, items: list[Item]) -> _Source:
    by_line: dict[int, list[Item]] = defaultdict(list)
    for item in items:
        by_line[item.spot.line or 1].append(item)
    texts = _redacted_lines(root / name)
    shown = set(range(1, len(texts) + 1))
    if len(texts) > _WHOLE_FILE_LINES:
        shown &= {near for line in by_line for near in range(line - _LINES_BEFORE, line + _LINES_AFTER)}
    lines = [
        _Line(number, texts[number - 1], by_line.get(number, []), number > 1 and number - 1 not in shown)
        for number in sorted(shown)
    ]
    return _Source(name, Tally.of(items), lines)


def _redacted_lines(path: Path) -> list[str]:
    """Source may hold a key, and the page may be published."""
    try:
        data = path.read_bytes()
        text = importlib.util.decode_source(data) if path.suffix == ".py" else decode(data)
    except (OSError, SyntaxError, UnicodeError, LookupError):
        return []
    redact = Redactor().text
    lines = text.expandtabs(4).rstrip("\n").split("\n")
    whole = redact("\n".join(lines)).split("\n")
    if len(whole) == len(lines):
        return whole
    # A private key spans lines, and the numbers must stay right.
    kept = set(whole)
    return [line if line in kept else REDACTED for line in map(redact, lines)]
