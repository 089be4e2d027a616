"""JSON in and out, for any text that Python can hold.

msgspec is fast but refuses lone surrogates, NaN and huge numbers, all of which SDKs will send. Those
take the standard library's slower path.
"""

import json
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    """Decode JSON. Raises `ValueError` if it is malformed, and `RecursionError` if it nests too deep."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeError):
        text = data if isinstance(data, str) else bytes(data).decode("utf-8", "replace")
        return json.loads(text, parse_constant=lambda _: None)


def dumps(value: object) -> bytes:
    """Encode built-in values as compact UTF-8 JSON, with lone surrogates escaped."""
    try:
        return _encode(value)
    except (UnicodeError, OverflowError):
        return json.dumps(value, separators=(",", ":")).encode()
