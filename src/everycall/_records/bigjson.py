"""Decodes and encodes big JSON in small steps. One call into a JSON library would hold the GIL throughout."""

import re
from collections.abc import Iterator
from typing import Any

from everycall._records import jsontext

BIG = 512 * 1024
"""Up to this many bytes, JSON is decoded in one step."""
_PIECE = 64 * 1024

_TOKEN = re.compile(rb'\s*([\[\]{}:,"]|[^\s\[\]{}:,"]+)')
# Ends between two characters: not inside an escape, a surrogate pair or a UTF-8 sequence.
_STRING_PIECE = re.compile(
    rb'(?:[^"\\]{1,256}[\x80-\xbf]{0,3}|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\[^u]){1,256}', re.DOTALL
)


def loads(data: bytes) -> Any:
    """As `jsontext.loads`."""
    if len(data) <= BIG:
        return jsontext.loads(data)
    reader = _Reader(data)
    return reader.value(reader.token())


def dumps(value: Any) -> bytes:
    """As `jsontext.dumps`."""
    encoded = bytearray()
    pieces = []
    for part in _encode(value):
        encoded += part
        if len(encoded) >= _PIECE:
            pieces.append(bytes(encoded))
            encoded.clear()
    return b"".join([*pieces, bytes(encoded)])


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def token(self) -> bytes:
        found = _TOKEN.match(self._data, self._at)
        if found is None:
            raise ValueError("The JSON ends too soon.")
        self._at = found.end()
        return found[1]

    def value(self, first: bytes) -> Any:
        """The value that starts with the token `first`."""
        if first == b'"':
            return self._string()
        if first == b"[":
            return [self.value(token) for token in self._members(b"]")]
        if first == b"{":
            return {self._key(token): self.value(self.token()) for token in self._members(b"}")}
        return jsontext.loads(first)

    def _members(self, closer: bytes) -> Iterator[bytes]:
        """The first token of each member. The caller reads the rest of it."""
        while (token := self.token()) != closer:
            yield self.token() if token == b"," else token

    def _key(self, first: bytes) -> str:
        key = self._string()
        if first != b'"' or self.token() != b":":
            raise ValueError("A JSON object has a malformed key.")
        return key

    def _string(self) -> str:
        pieces = []
        while piece := _STRING_PIECE.match(self._data, self._at):
            pieces.append(jsontext.loads(b'"%b"' % piece[0]))
            self._at = piece.end()
        if self.token() != b'"':
            raise ValueError("A JSON string is malformed.")
        return "".join(pieces)


def _encode(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for index, (key, item) in enumerate(value.items()):
            yield b"," if index else b""
            yield from _encode(key)
            yield b":"
            yield from _encode(item)
        yield b"}"
    elif isinstance(value, list):
        yield b"["
        for index, item in enumerate(value):
            yield b"," if index else b""
            yield from _encode(item)
        yield b"]"
    elif isinstance(value, str) and len(value) > _PIECE:
        yield b'"'
        for at in range(0, len(value), _PIECE):
            yield jsontext.dumps(value[at : at + _PIECE])[1:-1]
        yield b'"'
    else:
        yield jsontext.dumps(value)
