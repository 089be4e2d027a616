"""Decodes backslash escapes, terminal colours and percent-encoding, and maps positions back.

Backslash escapes are decoded at any depth in one pass, without parsing, so JSON inside JSON, JSON that was
cut short and Python reprs all read alike. An escaped quote becomes a control byte that tells its depth, so a
rule can still see which quote closes which string.
"""

import re
from bisect import bisect_left, bisect_right
from codecs import escape_decode
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]
"""The start and end of a stretch of text."""

DOUBLE_QUOTES = b'"\x01\x02\x03'
"""A double quote in decoded text, by how many times it was escaped."""
_ESCAPED_SINGLE_QUOTE = b"\x04"
QUOTES = DOUBLE_QUOTES + _ESCAPED_SINGLE_QUOTE + b"'`"

_UNCOMMON = rb"""
    # Backslashes that end a string are its content, and no part of the closing quote's escape.
      \\(?:\\\\)*(?=") | \\{3}(?:\\{4})*(?=\\") | \\{7}(?:\\{8})*(?=\\{3}")
    | \\*(?:u[0-9a-fA-F]{4}|x[01][0-9a-f]|033|[nrt/"'])?
"""
_BACKSLASH = re.compile(rb'(\\(?:[n"]|%b))' % _UNCOMMON, re.VERBOSE)
_UNCOMMON_BACKSLASH = re.compile(rb'\\(?![nrt"])(?:%b)' % _UNCOMMON, re.VERBOSE)
_COLOUR = re.compile(rb"(\x1b(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B))")
_PERCENT = re.compile(rb"(%[0-7][0-9A-Fa-f])")
_PERCENT_PUNCTUATION = re.compile(rb"%(?:[23][0-9A-Fa-f]|0[Aa]|5[Ff])")
_CHARACTERS = {
    b"": b"\\",
    b"n": b"\n",
    b"r": b"\r",
    b"t": b"\t",
    b"/": b"/",
    b"033": b"\x1b",
    b"'": _ESCAPED_SINGLE_QUOTE,
}
_BACKSLASH_BYTE = ord("\\")
_LONGEST_ESCAPE = len(r"\u0000")


class Decoding:
    """A text with one kind of escape decoded."""

    def __init__(
        self,
        source: bytes,
        escape: re.Pattern[bytes],
        decode: Callable[[bytes], bytes],
        text: bytes | None = None,
    ) -> None:
        """`text` is the result, where the caller has a faster way to it."""
        self._source, self._escape, self._decode = source, escape, decode
        self.text = b"".join(self._parts()[1]) if text is None else text

    def _parts(self) -> tuple[list[bytes], list[bytes]]:
        """The plain stretches and the escapes in turn, as they are written and as they read."""
        written = self._escape.split(self._source)
        read = written.copy()
        read[1::2] = map(self._decode, written[1::2])
        return written, read

    def in_source(self, spans: list[Span]) -> list[Span]:
        """Where spans of the decoded text were written. Each covers whole escapes."""
        written, read = ([0, *accumulate(map(len, parts))] for parts in self._parts())
        mapped = []
        for start, end in spans:
            # Plain text and escapes alternate, so an odd part is an escape.
            first, last = bisect_right(read, start) - 1, bisect_left(read, end) - 1
            mapped.append(
                (
                    written[first] + (0 if first % 2 else start - read[first]),
                    written[last + 1] if last % 2 else written[last] + end - read[last],
                )
            )
        return mapped


def decodings(text: bytes) -> list[Decoding]:
    """The steps that take backslash escapes and then colours out of `text`, each only if it is needed."""
    steps = []
    if _BACKSLASH_BYTE in text:
        steps.append(Decoding(text, _BACKSLASH, _unescape, _unescaped(text)))
        text = steps[-1].text
    if 0x1B in text:
        steps.append(Decoding(text, _COLOUR, lambda _: b""))
    return steps


def _unescaped(text: bytes) -> bytes:
    """What `_BACKSLASH` and `_unescape` give, ten times as fast, by leaving the common escapes to a codec."""
    # Most JSON escapes only line breaks and quotes. Any other escape leaves a backslash behind here.
    if _BACKSLASH_BYTE not in (simple := text.replace(b"\\n", b"\n").replace(b'\\"', DOUBLE_QUOTES[1:2])):
        return simple
    text = _UNCOMMON_BACKSLASH.sub(lambda escape: _for_codec(escape[0]), text)
    return escape_decode(text.replace(b'\\"', DOUBLE_QUOTES[1:2]))[0]


def decoded(text: bytes) -> bytes:
    """`text` without backslash escapes and colours."""
    text = _unescaped(text) if _BACKSLASH_BYTE in text else text
    return _COLOUR.sub(b"", text) if 0x1B in text else text


def percent_decoding(text: bytes) -> Decoding | None:
    """`text` with percent-encoding decoded, if that could uncover a secret."""
    return (
        Decoding(text, _PERCENT, _unquote) if ord("%") in text and _PERCENT_PUNCTUATION.search(text) else None
    )


def without_cut_escape(piece: bytes) -> bytes:
    """A piece cut from a longer text, less any escape at its end, which may be incomplete."""
    at = piece.rfind(b"\\", -_LONGEST_ESCAPE)
    return piece if at < 0 else piece[:at].rstrip(b"\\")


@lru_cache(maxsize=256)
def _unescape(escape: bytes) -> bytes:
    code = escape.lstrip(b"\\")
    if code in _CHARACTERS:
        return _CHARACTERS[code]
    if code in (b'"', b"u0022"):
        # Each level of escaping doubles the backslashes.
        depth = min((len(escape) - len(code)).bit_length(), len(DOUBLE_QUOTES) - 1)
        return DOUBLE_QUOTES[depth : depth + 1]
    return chr(int(code[1:], 16)).encode("utf-8", "surrogatepass")


@lru_cache(maxsize=256)
def _for_codec(escape: bytes) -> bytes:
    return _unescape(escape).replace(b"\\", rb"\x5c")


@lru_cache(maxsize=256)
def _unquote(escape: bytes) -> bytes:
    return DOUBLE_QUOTES[-1:] if escape == b"%22" else bytes.fromhex(escape[1:].decode())
