"""Undoing `content-encoding`, within a size limit, from bytes that may be cut short or mislabelled."""

import importlib
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType

_STEP = 2**16
_MAX_LAYERS = 4
_MAX_MEMBERS = 100_000


@cache
def _module(*names: str) -> ModuleType | None:
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    return None


def _slices(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def _inflate(data: bytes) -> Iterator[bytes]:
    # HTTP's `deflate` is zlib-wrapped by the book, and bare from some servers.
    wrapped = data.startswith(b"\x1f\x8b") or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
    bits = zlib.MAX_WBITS | 32 if wrapped else -zlib.MAX_WBITS
    inflater, members = zlib.decompressobj(bits), 1
    for piece in _slices(data, _STEP):
        while piece:
            if inflater.eof:
                if not wrapped or members == _MAX_MEMBERS:
                    return
                inflater, members = zlib.decompressobj(bits), members + 1
            yield inflater.decompress(piece, 16 * _STEP)
            piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()


def _unbrotli(data: bytes) -> Iterator[bytes]:
    if brotli := _module("brotli", "brotlicffi"):
        decoder = brotli.Decompressor()
        # Versions without this method cannot bound their output: a few bytes can give gigabytes.
        if hasattr(decoder, "can_accept_more_data"):
            while piece := decoder.process(data, output_buffer_limit=16 * _STEP):
                data = b""
                yield piece


def _unzstd(data: bytes) -> Iterator[bytes]:
    if zstd := _module("compression.zstd", "backports.zstd"):
        for _ in range(_MAX_MEMBERS):
            decoder = zstd.ZstdDecompressor()
            while not decoder.eof and (piece := decoder.decompress(data, 16 * _STEP)):
                data = b""
                yield piece
            if not (data := decoder.unused_data):
                return
    elif zstd := _module("zstandard"):
        reader = zstd.ZstdDecompressor().stream_reader(data, read_across_frames=True)
        while piece := reader.read(16 * _STEP):
            yield piece


_CODECS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": _inflate,
    "x-gzip": _inflate,
    "deflate": _inflate,
    "br": _unbrotli,
    "zstd": _unzstd,
}
_PLAIN = (b'{"', b"{\n", b"{ ", b"{\r", b"[{", b"[\n", b"data:", b"event:", b": ")


def decompress(data: bytes, encoding: str, limit: int) -> bytes:
    """As much as can be had of the plain body. It stops soon after `limit` bytes, so test its length."""
    for name in reversed(encoding.lower().split(",")[-_MAX_LAYERS:]):
        codec = _CODECS.get(name.strip())
        if codec is None or not data or (data.startswith(_PLAIN) and _is_text(data)):
            continue
        pieces, size = [], 0
        try:
            for piece in codec(data):
                pieces.append(piece)
                size += len(piece)
                if size > limit:
                    break
        except Exception:  # Each codec has an error class of its own; what came before it still counts.
            pass
        if size:
            data = b"".join(pieces)
        elif data.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")) and len(data) <= 32:
            return b""
    return data


def _is_text(data: bytes) -> bool:
    """Bare deflate and brotli have no signature, and can start with any two bytes."""
    return "\ufffd" not in data[:64].decode("utf-8", "replace")[:-1]
