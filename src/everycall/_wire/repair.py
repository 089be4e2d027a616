"""Repairs to JSON text that msgspec refuses or that was cut. Well-formed JSON never comes here.

Every pattern here runs in linear time: each matches a string that never closes instead of retrying it.
"""

import re
from collections.abc import Iterator
from itertools import islice

MAX_DEPTH = 100
"""What lies deeper than this becomes `null`, in a document too deep to decode whole."""

SURROGATE_MARK = rb"\uFfFd\uFdD0"
"""Stands before the digits of a lone surrogate: a replacement character, then a noncharacter."""

_MAX_TOKENS = 1_000_000
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_BRACKETS = re.compile(_STRING + rb"|[\[{]+|[\]}]+", re.DOTALL)
_TOKEN = re.compile(_BRACKETS.pattern + rb"|,", re.DOTALL)
_REVERSED_TOKEN = re.compile(rb'"(?:[^"]++|"\\)*+"?|[\[\]{},]')
_NOT_A_NUMBER = re.compile(_STRING + rb"|(NaN|-?Infinity)", re.DOTALL)
_ESCAPE = re.compile(
    rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u([dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_MARKED = re.compile(re.escape(SURROGATE_MARK) + rb"([dD][0-9a-fA-F]{3})")
_CLOSERS = bytes.maketrans(b"[{", b"]}")
BOM = b"\xef\xbb\xbf"


def valid_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    try:
        data.decode()
    except UnicodeError:
        # A replacement character takes three bytes, which a huge body cannot afford for each bad one.
        return data.decode("utf-8", "replace" if len(data) <= 2**20 else "ignore").encode()
    return data


def repaired(data: bytes) -> bytes:
    """Drop a BOM, replace invalid UTF-8, mark lone surrogates, and turn NaN and infinities into `null`."""
    data = valid_utf8(data.removeprefix(BOM)).strip()
    if rb"\ud" in data or rb"\uD" in data:
        data = _substitute(data, _ESCAPE, SURROGATE_MARK + rb"%b")
    if b"NaN" in data or b"Infinity" in data:
        data = _substitute(data, _NOT_A_NUMBER, b"null%.0b")
    return data


def _substitute(data: bytes, pattern: re.Pattern[bytes], template: bytes) -> bytes:
    """Rewrite the matches that have a group. `re.sub` would hold an object for every match at once."""
    result, done = bytearray(), 0
    for found in islice(pattern.finditer(data), _MAX_TOKENS):
        if found.lastindex:
            result += data[done : found.start()]
            result += template % found[1]
            done = found.end()
    return bytes(result) + data[done:]


def restore_surrogates(data: bytes) -> bytes:
    return data.replace(SURROGATE_MARK + b"d", rb"\ud").replace(SURROGATE_MARK + b"D", rb"\uD")


def forget_surrogates(data: bytes) -> bytes:
    return _substitute(data, _MARKED, rb"\ufffd%.0b")


def _punctuation(pattern: re.Pattern[bytes], data: bytes) -> Iterator[tuple[int, int, int]]:
    """The first byte, start and end of each token outside strings."""
    for found in islice(pattern.finditer(data), _MAX_TOKENS):
        start, end = found.span()
        if data[start] != ord('"'):
            yield data[start], start, end


def flatten(data: bytes) -> bytes:
    """The document with `null` for whatever nests past `MAX_DEPTH`; nothing, if it is too long to scan."""
    kept = bytearray()
    depth = done = end = 0
    for found in islice(_BRACKETS.finditer(data), _MAX_TOKENS):
        start, end = found.span()
        if data[start] in b"[{":
            if depth <= MAX_DEPTH < depth + end - start:
                kept += data[done : start + MAX_DEPTH - depth] + b"null"
            depth += end - start
        elif data[start] in b"]}":
            if depth - (end - start) <= MAX_DEPTH < depth:
                done = start + depth - MAX_DEPTH
            depth = max(depth - (end - start), 0)
    if depth > MAX_DEPTH or _BRACKETS.search(data, end):
        return b""
    return bytes(kept) + data[done:]


def close_head(head: bytes) -> bytes:
    """The start of a cut object or array as a document: its whole members, and no part of the next."""
    head = head.removeprefix(BOM).lstrip()
    depth, cut = 0, 1
    for byte, start, end in _punctuation(_TOKEN, head):
        if byte in b"[{":
            depth += end - start
        elif byte in b"]}":
            depth -= end - start
            if depth < 1:
                return head[:end]
            if depth == 1:
                cut = end
        elif depth == 1:
            cut = start
    return head[:cut] + head[:1].translate(_CLOSERS)


def open_tail(tail: bytes, depth: int = 1) -> bytes:
    """The end of a cut document as one of its own: the whole members that end the value `depth` levels in."""
    backwards = tail.rstrip()[::-1]
    closers: list[int] = []
    members = b"{}"
    cut = 0
    for byte, start, _ in _punctuation(_REVERSED_TOKEN, backwards):
        if byte in b"]}":
            closers.append(start)
        elif byte in b"[{":
            del closers[-1:]
        elif len(closers) == depth:
            cut = start
    if len(closers) >= depth and cut > (end := closers[depth - 1]):
        members = (b"{" if backwards[end] == ord("}") else b"[") + backwards[end:cut][::-1]
    return members
