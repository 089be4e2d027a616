"""Feeds a reply's body to its API's parser, whichever way the body is framed.

The framing is sniffed, since providers mislabel it and recordings lose the header. Events are decoded a
block at a time, so memory follows the body's size and not the number of events.
"""

import binascii
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from everycall._wire import eventstream, mending, sse
from everycall._wire.draft import Draft, Parser
from everycall._wire.errors import read_error
from everycall._wire.shapes import MAX_SLOW_OBJECTS, Part, Shape, TooManyValues, is_cut

_SSE_STARTS = (b"data:", b"event:", b":", b"id:", b"retry:")
_DONE = b"[DONE]"
_BATCH = 1024
_MAX_JUNK = 10_000
_HEAD, _TAIL = 2**16, 2**18


class _InvokeChunk(Part):
    bytes: str = ""


_INVOKE_CHUNK = Shape(_InvokeChunk)
_OBJECT = Shape(Part)


def read_body(draft: Draft, parser: Parser[Any, Any], body: bytes, *, streaming: bool) -> None:
    try:
        _read(draft, parser, body, streaming)
    except TooManyValues:
        read_ends(draft, parser, body[:_HEAD], body[-_TAIL:])


def _read(draft: Draft, parser: Parser[Any, Any], body: bytes, streaming: bool) -> None:
    if not body.startswith(b"{"):
        body = body.removeprefix(mending.BOM).lstrip()
    opener = body[:1]
    if opener == b"{":
        if (document := parser.document.read(body)) is not None:
            parser.read_document(draft, document)
            draft.whole = True
        elif streaming:
            _read_payloads(draft, parser, io.BytesIO(body))
        else:
            draft.junk += 1
            draft.ends_in_junk = is_cut(body)
    elif opener == b"[":
        events = parser.events.read(body)
        draft.streamed = streaming and events != []
        draft.whole = events is not None and not draft.streamed
        if events is None:
            draft.ends_in_junk = streaming or is_cut(body)
            events = parser.events.read(mending.close_head(body))
        parser.read_events(draft, events or [])
    elif opener == b"\0":
        _read_frames(draft, parser, body)
    elif body.startswith(_SSE_STARTS):
        _read_sse(draft, parser, body)


def _read_sse(draft: Draft, parser: Parser[Any, Any], body: bytes) -> None:
    draft.streamed = True
    for block in sse.blocks(body):
        # The closing mark is not JSON, and would send the whole block down the slow path.
        mark = block.rfind(b"\ndata:", -32)
        done = mark >= 0 and block[mark + 6 :].strip() == _DONE
        data = sse.data_lines(block[:mark] if done else block)
        events = None if data is None else parser.event.read_lines(data)
        if events is None:
            _read_payloads(draft, parser, _sse_payloads(draft, block))
        elif events or done:
            parser.read_events(draft, events)
            draft.done_mark, draft.ends_in_junk = draft.done_mark or done, False
    if not draft.ended and not draft.done_mark:
        draft.ended = _is_last_event(body[-_HEAD:].rstrip())


def _is_last_event(tail: bytes) -> bool:
    """Those known by what no parser decodes: Anthropic's by its name alone, and Perplexity's by `object`."""
    before, _, data = tail.rpartition(b"\n")
    named = before.rstrip().endswith(b"message_stop")
    return (named or b'"chat.completion.done"' in data) and _OBJECT.read(
        data.removeprefix(b"data:")
    ) is not None


def _sse_payloads(draft: Draft, block: bytes) -> Iterator[bytes]:
    for event in sse.split(block):
        if event.name == "error":
            draft.failure = draft.failure or read_error(event.data)
        if event.name != "error" or event.data.startswith(b"{"):
            yield event.data


def _read_payloads(draft: Draft, parser: Parser[Any, Any], payloads: Iterable[bytes]) -> None:
    """Decode events one by one. One that cannot be read costs only itself."""
    draft.streamed = True
    payloads = iter(payloads)
    while draft.junk < _MAX_JUNK and (batch := list(islice(payloads, _BATCH))):
        draft.slow_objects += len(batch) + b"".join(batch).count(b"{")
        if draft.slow_objects > MAX_SLOW_OBJECTS:
            raise TooManyValues
        events = []
        for payload in batch:
            if (event := parser.event.read(payload)) is not None:
                events.append(event)
                draft.ends_in_junk = False
            elif payload.startswith(_DONE):
                draft.done_mark, draft.ends_in_junk = True, False
            elif payload := payload.strip():
                draft.junk += 1
                draft.ends_in_junk = payload.startswith(b"{") or _DONE.startswith(payload)
        parser.read_events(draft, events)


def _read_frames(draft: Draft, parser: Parser[Any, Any], body: bytes) -> None:
    def payloads() -> Iterator[bytes]:
        for frame in eventstream.decode(body):
            headers = frame.headers
            name = headers.get(":event-type", "")
            if name == "chunk":
                yield _unwrap(frame.payload)
            elif name and not name.endswith("Exception"):
                yield frame.payload
            elif ":error-code" in headers:
                draft.failure = (headers[":error-code"], headers.get(":error-message"))
            elif name := name or headers.get(":exception-type", ""):
                # The same exception is capitalised when it comes with a status.
                draft.failure = (name[0].upper() + name[1:], read_error(frame.payload)[1])

    _read_payloads(draft, parser, payloads())


def _unwrap(payload: bytes) -> bytes:
    """InvokeModel streams the model's own events, each in base64."""
    chunk = _INVOKE_CHUNK.read(payload)
    try:
        return binascii.a2b_base64(chunk.bytes) if chunk else b"?"
    except ValueError:
        return b"?"


def read_ends(draft: Draft, parser: Parser[Any, Any], head: bytes, tail: bytes) -> None:
    """Read what the two ends of a body say, when its middle was not kept."""
    draft.slow_objects = 0
    with suppress(TooManyValues):
        _read_ends(draft, parser, head[:_HEAD].removeprefix(mending.BOM).lstrip(), tail[-2 * _TAIL :])
    draft.incomplete = "too_large"


def _read_ends(draft: Draft, parser: Parser[Any, Any], head: bytes, tail: bytes) -> None:
    if head.startswith(b"\0"):
        _read_frames(draft, parser, head)
        _read_frames(draft, parser, tail[eventstream.find_frame(tail) :])
    elif head.startswith(_SSE_STARTS):
        _read_sse(draft, parser, head)
        cut, _, rest = b"".join(sse.blocks(tail)).partition(b"\n\n")
        # The event that the tail starts in can be the only one with usage: at its top, or in `response`.
        pieces = (mending.open_tail(cut), b'{"response":%b}' % mending.open_tail(cut, 2))
        _read_payloads(draft, parser, pieces)
        _read_sse(draft, parser, rest)
        draft.may_end = draft.may_end or not rest.strip()
    elif head.startswith(b"["):
        for events in (
            mending.close_head(head),
            b"[%b]" % mending.open_tail(tail, 2),
            mending.open_tail(tail),
        ):
            parser.read_events(draft, parser.events.read(events) or [])
        draft.may_end = True
    elif head.startswith(b"{"):
        members = (mending.close_head(head)[1:-1], mending.open_tail(tail)[1:-1])
        document = parser.document.read(b"{%b}" % b",".join(part for part in members if part.strip()))
        if document := document or parser.document.read(b"{%b}" % members[0]):
            parser.read_document(draft, document)
        # The part of the document that was not kept may not have arrived.
        draft.ended = False
