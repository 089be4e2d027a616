"""The body of a private key in PEM, OpenSSH, PGP or PuTTY form.

Only the base64 goes, so it does not matter what frames its lines: a diff's signs, the prefixes of grep and
`cat -n`, or a program's quotes. Text that merely mentions a key's first line has no base64, and stays.
"""

import re
from collections.abc import Iterable
from itertools import pairwise

from everycall._records.detection.escapes import QUOTES, Span
from everycall._records.detection.scanning import LONGEST_SECRET
from everycall._records.detection.values import looks_random

KEYWORDS = (b"private key--", b"private key block--", b"private key ----", b"private-lines:")

_BOUNDARY = b"----"
_BASE64_LINE = re.compile(rb"[A-Za-z0-9+/]{16,}={0,2}")
# The last line of a body may be short, and PGP adds a checksum after it.
_SHORT_LINE = re.compile(
    rb"""(?<=[\s:%b+-]) (?!true|false|null|Infinity|[0-9eE+]+\b)  # In JSON these stand outside any string.
    [A-Za-z0-9+/=]{4,18} (?=[%b,;+\\ ]{0,8}[\r\n]|[ ]?-----END)"""
    % (QUOTES, QUOTES),
    re.VERBOSE,
)
# Room between two lines for a file's name, and before the first for headers such as "DEK-Info".
_LONGEST_GAP = 400


def find(text: bytes, start: int, end: int) -> list[Span]:
    """The body that follows a key's first line, or that comes before its last."""
    is_last_line = b"END " in text[max(start - 20, 0) : start]
    return _joined(text, _lines_before(text, start) if is_last_line else _lines_after(text, end))


def _lines_before(text: bytes, keyword: int) -> list[Span]:
    stop = text.rfind(b"END ", 0, keyword)
    first = max(stop - LONGEST_SECRET, 0)
    first = max(text.rfind(_BOUNDARY, first, max(stop - 5, 0)), text.rfind(b"END ", first, stop), first)
    lines = _chain(reversed(list(_BASE64_LINE.finditer(text, first, stop))), stop)[::-1]
    return lines and lines + [line.span() for line in _SHORT_LINE.finditer(text, lines[-1][1], keyword)]


def _lines_after(text: bytes, end: int) -> list[Span]:
    stop = min(end + LONGEST_SECRET, len(text))
    if not _BASE64_LINE.search(text, end, end + _LONGEST_GAP):
        return []
    for boundary in (_BOUNDARY, b"Private-Lines:"):
        if (at := text.find(boundary, end + 4, stop)) >= 0:
            stop = at
    return _chain(_BASE64_LINE.finditer(text, end, stop), end)


def _chain(candidates: Iterable[re.Match[bytes]], at: int) -> list[Span]:
    """The lines of base64 that follow each other closely, going either way from `at`."""
    lines = []
    for line in candidates:
        if min(abs(line.start() - at), abs(line.end() - at)) > _LONGEST_GAP:
            break
        if line[0].isdigit():
            continue
        # A path in a grep prefix is made of the same characters.
        if len(line[0]) >= 60 or looks_random(line[0]) or (len(line[0]) >= 32 and b"/" not in line[0]):
            lines.append(line.span())
            at = line.end()
    return lines


def _joined(text: bytes, lines: list[Span]) -> list[Span]:
    """One span for lines with nothing but white space between them."""
    spans = lines[:1]
    for (_, previous_end), (start, end) in pairwise(lines):
        if text[previous_end:start].strip():
            spans.append((start, end))
        else:
            spans[-1] = (spans[-1][0], end)
    return spans
