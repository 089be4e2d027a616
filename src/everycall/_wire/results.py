"""Cuts the download of a batch into its results as the bytes arrive.

A file of results may be of any size, since only the line that is being read is held. Any other file is let go
after its first few kilobytes.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress

from everycall._wire.apis.batches import SNIFFED_BYTES, may_be_results
from everycall._wire.compression import decompress
from everycall._wire.decoding import TooManyValues
from everycall._wire.fetch import ResultFormat
from everycall._wire.parsed import MAX_BODY
from everycall._wire.repair import BOM

TOO_LARGE = b""
"""Stands for a result, or a document of results, of more than `MAX_BODY` bytes."""

_STEP = 2**20
_GZIP = 16 + zlib.MAX_WBITS


class ResultSplitter:
    """Call `feed` for each chunk as it came off the wire, and then `close`. Both give the JSON of results."""

    def __init__(self, results: ResultFormat, encoding: str) -> None:
        self._split = results.split
        self._encoding = encoding.strip().lower().replace("identity", "")
        self._inflater = zlib.decompressobj(_GZIP) if self._encoding in ("gzip", "x-gzip") else None
        self._packed = bytearray()
        """A body in another encoding, which is undone at its end."""
        self._pending = bytearray()
        self._is_sniffed = self._is_skipping = self._is_done = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if self._is_done:
            return
        if self._inflater is not None:
            with suppress(zlib.error):  # The client raises it.
                while chunk and not self._is_done:
                    if self._inflater.eof:
                        self._inflater = zlib.decompressobj(_GZIP)
                    yield from self._feed_plain(self._inflater.decompress(chunk, _STEP))
                    chunk = self._inflater.unused_data or self._inflater.unconsumed_tail
        elif self._encoding:
            self._packed += chunk[: MAX_BODY - len(self._packed)]
        else:
            for start in range(0, len(chunk), _STEP):
                yield from self._feed_plain(chunk[start : start + _STEP])

    def close(self) -> Iterator[bytes]:
        if self._inflater is not None:
            with suppress(zlib.error):
                yield from self._feed_plain(self._inflater.flush())
        elif self._packed:
            plain = decompress(bytes(self._packed), self._encoding, MAX_BODY)
            yield from self._feed_plain(plain)
            if max(len(plain), len(self._packed)) >= MAX_BODY and not self._is_done:
                yield TOO_LARGE
        if self._split is None:
            yield from self._feed_plain(b"\n")
        elif self._pending:
            try:
                yield from self._split(bytes(self._pending).removeprefix(BOM))
            except TooManyValues:
                yield TOO_LARGE
        self._stop()

    def _feed_plain(self, data: bytes) -> Iterator[bytes]:
        if self._is_done:
            return
        self._pending += data
        if not self._is_sniffed:
            self._sniff()
        if self._split is None and self._is_sniffed and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            if self._is_skipping and lines:
                lines, self._is_skipping = lines[1:], False
            yield from (bytes(line.removeprefix(BOM)) for line in lines if line.strip())
        if self._is_skipping:
            self._pending.clear()
        elif len(self._pending) > MAX_BODY:
            self._pending.clear()
            self._is_skipping, self._is_done = True, self._split is not None
            yield TOO_LARGE

    def _sniff(self) -> None:
        """Decide, once enough has come, whether the body is worth reading."""
        start, line_end, _ = bytes(self._pending[:SNIFFED_BYTES]).removeprefix(BOM).lstrip().partition(b"\n")
        if line_end or len(self._pending) >= SNIFFED_BYTES:
            self._is_sniffed = True
            if not (may_be_results(start) if self._split is None else start.startswith(b"{")):
                self._stop()

    def _stop(self) -> None:
        self._is_done, self._pending, self._packed = True, bytearray(), bytearray()
