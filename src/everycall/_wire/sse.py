"""Server-sent events, whole or as they arrive. Lines end in LF, CRLF or CR."""

import re
from collections.abc import Iterator

from msgspec import Struct

from everycall._wire.parsed import MAX_BODY
from everycall._wire.repair import BOM

STARTS = (b"data:", b"event:", b":", b"id:", b"retry:")
"""What a body of server-sent events may begin with."""

# Small enough that a block and its copies stay in the cache and off the allocator's mmap path.
_BLOCK = 2**15
_MAX_FAST_BLOCK = 2**20
_DATA = re.compile(rb"\ndata:(.*)")
_KEEP_ALIVES = re.compile(
    rb"""(?: \s++
    | (?: : | retry: | event:\ ?(?:ping|keepalive)\r?\ndata:
        | data:\ ?\{\ ?"type":\ ?"(?:ping|keepalive)" ) [^\r\n]*+ [\r\n]
    | data:\ ?[\r\n] )*+""",
    re.VERBOSE,
)
_EVENT_START = re.compile(rb"(?:event:[^\n]*\n)?(?:[:der][ -~]*\r?)?")
_MAX_KEEP_ALIVE = 256


class Event(Struct, frozen=True, gc=False):
    name: str | None
    """The `event:` field, if there was one."""
    data: bytes


OPAQUE = Event(None, b"?")
"""Stands for bytes that cannot be read as events, such as audio."""


def undecided_start(start: bytes | bytearray | memoryview) -> bytes | None:
    """Skip the comments, pings and blank lines with which a server keeps a connection open.

    Returns `None` if anything else has come. Otherwise returns what may be the beginning of one more of them,
    which the caller puts in front of the next bytes.
    """
    skipped = _KEEP_ALIVES.match(start)
    rest = bytes(start[(at := skipped.end() if skipped else 0) : at + _MAX_KEEP_ALIVE])
    return rest if len(rest) < _MAX_KEEP_ALIVE and _EVENT_START.fullmatch(rest) else None


class Decoder:
    """Turns chunks, split anywhere, into events. An event over `limit` bytes is dropped, not held."""

    def __init__(self, *, limit: int = MAX_BODY) -> None:
        self._limit = limit
        self._line = bytearray()
        self._name: str | None = None
        self._data = bytearray()
        self._started = self._after_cr = self._dropping = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = _with_lf(chunk).split(b"\n")
        if lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
            if not self._started:
                self._started, lines[0] = True, lines[0].removeprefix(BOM)
        events = [event for line in lines if (event := self._take(line))]
        self._line += rest
        if len(self._line) + len(self._data) > self._limit:
            # One byte stays, so that the end of a dropped line is not read as a blank line.
            self._dropping, self._line, self._data = True, self._line[:1], bytearray()
        return events

    def close(self) -> list[Event]:
        """The last event, if the stream ended without the blank line after it. It may be cut short."""
        self._after_cr = False
        return self.feed(b"\n\n")

    def _take(self, line: bytes) -> Event | None:
        if not line:
            whole = self._data and not self._dropping
            event = Event(self._name, bytes(self._data[:-1])) if whole else None
            self._name, self._data, self._dropping = None, bytearray(), False
            return event
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data += value
            self._data += b"\n"
        elif field == b"event":
            self._name = value.decode("utf-8", "replace") or None
        return None


def split(body: bytes) -> Iterator[Event]:
    """Every event of a whole body, with a last one that lacks its blank line."""
    decoder = Decoder(limit=len(body))
    for start in range(0, len(body), _BLOCK):
        yield from decoder.feed(body[start : start + _BLOCK])
    yield from decoder.close()


def blocks(body: bytes) -> Iterator[bytes]:
    """The body with LF line ends, cut between events into blocks of some tens of kilobytes."""
    body, start = _with_lf(body), 0
    while (end := body.find(b"\n\n", start + _BLOCK)) > 0:
        yield body[start : end + 2]
        start = end + 2
    yield body[start:]


def data_lines(block: bytes) -> bytes | None:
    """The data of one of `blocks`, with white space between: the fast way to JSON events.

    Turn to `split` if this gives `None`, as it does where an event is named `error`, or if the result is
    not JSON: a block that opens with an unnamed event is taken to have no other field, and keeps any.
    """
    if len(block) > _MAX_FAST_BLOCK:
        return None
    if block.startswith(b"data:") and not block.startswith(b"\nevent:", block.find(b"\n")):
        return block[5:].replace(b"\ndata:", b"\n     ")
    if b"error\n" in block:
        return None
    return b"\n".join(_DATA.findall(b"\n" + block))


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
