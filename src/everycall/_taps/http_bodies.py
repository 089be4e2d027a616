"""Follows an HTTP/1.1 body in the bytes that http.client sends or reads."""

import importlib
from typing import Any

from everycall._runtime.guard import fault
from everycall._taps.capture import Capture

_LONGEST_LINE = 65536


class Body:
    """Takes the framing off a body, and knows where it ends. With no `length`, the connection ends it."""

    def __init__(self, length: int | None, is_chunked: bool) -> None:
        self._is_chunked = is_chunked
        self._left = 0 if is_chunked else length
        """Of the body, or of the chunk that is being read."""
        self._line = b""
        self.is_whole = not is_chunked and length == 0
        self.ends_with_connection = self._left is None

    def feed(self, data: bytes) -> bytes:
        """The content among these bytes. Raises `ValueError` for a malformed chunk."""
        if self._left is None:
            return data
        content, at = [], 0
        while at < len(data) and not self.is_whole:
            if self._left:
                content.append(piece := data[at : at + self._left])
                at, self._left = at + len(piece), self._left - len(piece)
                self.is_whole = not (self._left or self._is_chunked)
                continue
            end = data.find(b"\n", at) + 1 or len(data)
            self._line, at = self._line + data[at:end], end
            if self._line.endswith(b"\n") or len(self._line) > _LONGEST_LINE:
                size, self._line = self._line.partition(b";")[0].strip(), b""
                if size:  # An empty line is the end of the chunk before.
                    self._left = max(int(size, 16), 0)
                    self.is_whole = not self._left
        return b"".join(content)


def follow(response: Any, capture: Capture) -> None:
    """Report an `http.client.HTTPResponse` to `capture` as it is read, by whichever of its methods."""
    try:
        capture.replied(response.status, list(response.msg.items()))
        body = Body(response.length, bool(response.chunked))
        if body.is_whole or response.fp is None:
            capture.completed()
        else:
            response.fp = _Reader(response.fp, body, capture)
    except Exception:
        fault("following an http.client reply")


class _Reader:
    """Stands in for a reply's file. This is the one place that urllib3 1.26 reads through as well."""

    def __init__(self, file: Any, body: Body, capture: Capture) -> None:
        self._file, self._body, self._capture = file, body, capture

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int | None = -1) -> bytes:
        with self._capture:
            data: bytes = self._file.read(size)
        self._note(data, is_last=size is None or size < 0 or len(data) < size)
        return data

    def read1(self, size: int = -1) -> bytes:
        with self._capture:
            data: bytes = self._file.read1(size)
        self._note(data, is_last=size != 0 and not data)
        return data

    def readline(self, size: int | None = -1) -> bytes:
        with self._capture:
            data: bytes = self._file.readline(size)
        self._note(data, is_last=size != 0 and not data)
        return data

    def readinto(self, buffer: Any) -> int:
        with self._capture:
            count: int = self._file.readinto(buffer)
        with memoryview(buffer) as view:
            self._note(view.cast("B")[:count].tobytes(), is_last=count < view.nbytes)
        return count

    def peek(self, size: int = 0) -> bytes:
        with self._capture:
            data: bytes = self._file.peek(size)
        return data

    def close(self) -> None:
        self._capture.closed()
        self._file.close()

    def _note(self, data: bytes, is_last: bool) -> None:
        body, capture = self._body, self._capture
        try:
            capture.received(body.feed(data))
        except ValueError:
            is_last = True
        if body.is_whole or (is_last and body.ends_with_connection):
            capture.completed()
        elif is_last:
            capture.failed(importlib.import_module("http.client").IncompleteRead(b""))
