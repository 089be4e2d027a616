"""The ways a stream's events are put into bytes, and a splitter that reads them all as they arrive.

The framing of a body is told from its first bytes, since providers mislabel it.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from everycall._records.jsontext import dumps
from everycall._wire import eventstream, sse
from everycall._wire.apis.aws_events import events_in, write_chunk, write_named
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.repair import BOM
from everycall._wire.sse import OPAQUE, Event

DONE = b"[DONE]"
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


def _payload_part(event: Mapping[str, Any]) -> bytes:
    return eventstream.encode_event("PayloadPart", _server_sent(event))


SSE = Framing("text/event-stream", _server_sent)
NDJSON = Framing("application/x-ndjson", lambda event: dumps(event) + b"\n")
AWS_FRAMES = Framing(eventstream.CONTENT_TYPE, write_named)
"""Takes each event as `{name: payload}`."""
INVOKE_FRAMES = Framing(eventstream.CONTENT_TYPE, write_chunk)
"""Bedrock's InvokeModel streams the model's own events, each in base64 in a frame named `chunk`."""
PAYLOAD_PARTS = Framing(eventstream.CONTENT_TYPE, _payload_part)
"""SageMaker passes on a container's own stream, split anywhere, in frames named `PayloadPart`."""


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
        elif start.startswith(sse.STARTS):
            self.framing = SSE
            return self._sse.feed(bytes(self._pending))
        elif start.startswith(b"{"):
            self._split = self._lines_or_document
        elif not any(each.startswith(start) for each in (*sse.STARTS, BOM)):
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
