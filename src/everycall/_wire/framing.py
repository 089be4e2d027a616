"""The ways a stream's events are put into bytes, and a splitter that reads them all as they arrive.

The framing of a body is told from its first bytes, since providers mislabel it.
"""

import binascii
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from everycall._records.jsontext import dumps
from everycall._wire import eventstream, sse
from everycall._wire.apis.errors import read_error
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.repair import BOM
from everycall._wire.sse import Event

SSE_STARTS = (b"data:", b"event:", b":", b"id:", b"retry:")
DONE = b"[DONE]"
OPAQUE = Event(None, b"?")
"""Stands for bytes that cannot be read as events, such as audio."""
WHOLE_BODY = "(whole body)"
"""The name of the one event that a `Splitter` makes of a body with no framing, at its end."""
ANY_OBJECT = Schema(WireObject)

_MAX_PENDING = 2**24
_BYTES_TO_SNIFF = 16
# Raw audio can start with any byte.
_BINARY = re.compile(rb"[\0-\x08\xf8-\xff]")


class Framing(NamedTuple):
    content_type: str
    write: Callable[[Mapping[str, Any]], bytes]


def _server_sent(event: Mapping[str, Any]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + dumps(event) + b"\n\n"


def _frame(event: Mapping[str, Any]) -> bytes:
    ((name, payload),) = event.items()
    return eventstream.encode_event(name, dumps(payload))


def _invoke_frame(event: Mapping[str, Any]) -> bytes:
    return _frame({"chunk": {"bytes": binascii.b2a_base64(dumps(event), newline=False).decode()}})


def _payload_part(event: Mapping[str, Any]) -> bytes:
    return eventstream.encode_event("PayloadPart", _server_sent(event))


SSE = Framing("text/event-stream", _server_sent)
NDJSON = Framing("application/x-ndjson", lambda event: dumps(event) + b"\n")
AWS_FRAMES = Framing(eventstream.CONTENT_TYPE, _frame)
"""Takes each event as `{name: payload}`."""
INVOKE_FRAMES = Framing(eventstream.CONTENT_TYPE, _invoke_frame)
"""Bedrock's InvokeModel streams the model's own events, each in base64 in a frame named `chunk`."""
PAYLOAD_PARTS = Framing(eventstream.CONTENT_TYPE, _payload_part)
"""SageMaker passes on a container's own stream, split anywhere, in frames named `PayloadPart`."""


class _InvokeChunk(WireObject):
    bytes: str = ""


_INVOKE_CHUNK = Schema(_InvokeChunk)


def events_in(frames: Iterable[eventstream.Frame]) -> Iterator[Event]:
    """AWS frames as events. An exception becomes an event named `error`, as in server-sent events."""
    pending = bytearray()
    for frame in frames:
        headers = frame.headers
        name = headers.get(":event-type", "")
        if name == "chunk":
            chunk = _INVOKE_CHUNK.read(frame.payload)
            try:
                yield Event(None, binascii.a2b_base64(chunk.bytes)) if chunk else OPAQUE
            except ValueError:
                yield OPAQUE
        elif name == "PayloadPart":
            pending += frame.payload
            if b"\n" in frame.payload:
                *lines, pending = pending.split(b"\n")
                yield from _events_in_lines(lines)
        elif name and not name.endswith("Exception"):
            yield Event(None, frame.payload)
        elif name := headers.get(":error-code") or name or headers.get(":exception-type", ""):
            message = headers.get(":error-message") or read_error(frame.payload).message
            # The same exception is capitalised when it comes with a status.
            yield Event("error", dumps({"code": name[0].upper() + name[1:], "message": message}))
    yield from _events_in_lines([pending])


def _events_in_lines(lines: Iterable[bytearray]) -> Iterator[Event]:
    """The events in lines of JSON, or in the lines of server-sent events."""
    for line in lines:
        if (data := line.removeprefix(b"data:").strip()) and not data.startswith(SSE_STARTS):
            yield Event(None, bytes(data))


class Splitter:
    """Turns a body's bytes, split anywhere, into events. `framing` is what the API is expected to use."""

    def __init__(self, framing: Framing) -> None:
        self._expected, self._split = framing, self._sniff
        self._pending = bytearray()
        self._sse = sse.Decoder()
        self.framing: Framing | None = None
        """What the body has turned out to use."""

    def feed(self, data: bytes) -> list[Event]:
        if self.framing is SSE:
            return self._sse.feed(data)
        if len(self._pending) > _MAX_PENDING:
            return [OPAQUE]
        self._pending += data
        return self._split(data)

    def close(self) -> list[Event]:
        """The last event, which may be cut short or blank."""
        if self.framing is None:
            return [Event(WHOLE_BODY, bytes(self._pending))] if len(self._pending) <= _MAX_PENDING else []
        return self._sse.close() or [Event(None, bytes(self._pending) if self.framing is NDJSON else b"")]

    def _sniff(self, data: bytes) -> list[Event]:
        start = bytes(self._pending[:4096]).removeprefix(BOM).lstrip()
        if _BINARY.search(start[:_BYTES_TO_SNIFF]):
            if len(start) < _BYTES_TO_SNIFF:
                return []
            if eventstream.find_frame(start[:_BYTES_TO_SNIFF]) > 0:
                self._split = lambda data: [OPAQUE]
            else:
                self.framing, self._split = AWS_FRAMES, self._frames
        elif start.startswith(SSE_STARTS):
            self.framing = SSE
            return self._sse.feed(bytes(self._pending))
        elif start.startswith(b"{"):
            self._split = self._lines_or_document
        elif not any(each.startswith(start) for each in (*SSE_STARTS, BOM)):
            self._split = lambda data: [OPAQUE]
        else:
            return []
        return self._split(bytes(self._pending))

    def _lines_or_document(self, data: bytes) -> list[Event]:
        if b"\n" not in data:
            return []
        first, _, rest = bytes(self._pending).lstrip().partition(b"\n")
        if ANY_OBJECT.read(first) is None:
            self._split = lambda data: []
        elif self._expected is NDJSON or rest.strip():
            self.framing, self._split = NDJSON, self._lines
            return self._lines(data)
        return []

    def _lines(self, data: bytes) -> list[Event]:
        if b"\n" not in data:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return [Event(None, bytes(line)) for line in lines]

    def _frames(self, data: bytes) -> list[Event]:
        frames = list(eventstream.decode(bytes(self._pending)))
        del self._pending[: sum(frame.size for frame in frames)]
        return list(events_in(frames))
