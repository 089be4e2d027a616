"""JSON in and out, for any text that Python can hold.

msgspec is fast but refuses lone surrogates, NaN and huge numbers, all of which SDKs will send. Those
take the standard library's slower path.
"""

import json
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

import msgspec

_MAX_PLAIN_DEPTH = 32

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
        return json.dumps(value, separators=(",", ":"), default=loads).encode()


def plain(value: object, _path: tuple[int, ...] = ()) -> Any:
    """Any Python value as JSON's own types. What has no JSON form becomes its `str`."""
    if value is None or type(value) in (str, int, bool):
        return value
    if len(_path) >= _MAX_PLAIN_DEPTH or id(value) in _path:
        return "[too deep]"
    path = (*_path, id(value))
    try:
        if isinstance(value, Enum):
            return plain(value.value, path)
        if isinstance(value, int):
            return int(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value)
        if isinstance(value, Mapping):
            return {str(key): plain(item, path) for key, item in list(value.items())}
        if isinstance(value, list | tuple | set | frozenset):
            return [plain(item, path) for item in list(value)]
        return str.__str__(str(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"
