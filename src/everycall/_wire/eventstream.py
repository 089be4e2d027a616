"""AWS event streams, which Bedrock uses where other providers use server-sent events.

A frame is its total length, its headers' length, a CRC of those two, the headers, the payload, and a
CRC of all that. Numbers are big-endian.
"""

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from zlib import crc32

from msgspec import Struct

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")
_OVERHEAD = 16
_MAX_FRAME = 2**25
_MAX_HEADERS = 2**12
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Frame(Struct, frozen=True, gc=False):
    headers: Mapping[str, str]
    """Those of string type."""
    payload: bytes
    size: int
    """Bytes on the wire."""


def encode(headers: Mapping[str, str], payload: bytes) -> bytes:
    block = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        block += bytes([len(key)]) + key + struct.pack(">BH", _STRING, len(text)) + text
    lengths = struct.pack(">II", len(block) + len(payload) + _OVERHEAD, len(block))
    frame = lengths + crc32(lengths).to_bytes(4) + block + payload
    return frame + crc32(frame).to_bytes(4)


def encode_event(name: str, payload: bytes, *, exception: bool = False) -> bytes:
    """A frame with JSON in it, such as `messageStop` or, as an exception, `throttlingException`."""
    kind = "exception" if exception else "event"
    return encode(
        {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}, payload
    )


def decode(data: bytes) -> Iterator[Frame]:
    """The whole frames at the start of `data`. It stops at one that is cut short or fails its CRC."""
    start = 0
    while len(data) - start >= _OVERHEAD:
        size, header_size, _ = _PRELUDE.unpack_from(data, start)
        end, payload = start + size - 4, start + 12 + header_size
        if size > _MAX_FRAME or header_size > _MAX_HEADERS or not payload <= end <= len(data) - 4:
            return
        if crc32(data[start:end]) != int.from_bytes(data[end : end + 4]):
            return
        yield Frame(_headers(data[start + 12 : payload]), data[payload:end], size)
        start += size


def find_frame(data: bytes) -> int:
    """Where the first frame starts in bytes cut from the middle of a stream; their length if none does."""
    for start in range(len(data) - _OVERHEAD + 1):
        if data[start] < 2 and crc32(data[start : start + 8]) == int.from_bytes(data[start + 8 : start + 12]):
            return start
    return len(data)


@lru_cache(maxsize=64)
def _headers(block: bytes) -> Mapping[str, str]:
    headers, at = {}, 0
    while at < len(block) and (type_at := at + 1 + block[at]) < len(block):
        name, kind, at = block[at + 1 : type_at], block[type_at], type_at + 1
        if kind in _FIXED_SIZES:
            at += _FIXED_SIZES[kind]
            continue
        start, at = at + 2, at + 2 + int.from_bytes(block[at : at + 2])
        if kind == _STRING:
            headers[name.decode("utf-8", "replace")] = block[start:at].decode("utf-8", "replace")
    return MappingProxyType(headers)
