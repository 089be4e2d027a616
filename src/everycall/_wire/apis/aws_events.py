"""How Bedrock and SageMaker wrap a model's events, and their own errors, in the frames of an event stream."""

import binascii
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from everycall._records.jsontext import dumps
from everycall._wire import eventstream, sse
from everycall._wire.apis.errors import read_error
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.sse import OPAQUE, Event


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
        if (data := line.removeprefix(b"data:").strip()) and not data.startswith(sse.STARTS):
            yield Event(None, bytes(data))


def write_named(event: Mapping[str, Any]) -> bytes:
    ((name, payload),) = event.items()
    return eventstream.encode_event(name, dumps(payload))


def write_chunk(event: Mapping[str, Any]) -> bytes:
    return write_named({"chunk": {"bytes": binascii.b2a_base64(dumps(event), newline=False).decode()}})
