"""Feeds a reply's body to its API's parser, whichever way the body is framed.

Events are decoded a block at a time, so memory follows the body's size and not the number of events.
"""

import io
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from everycall._records.jsontext import loads
from everycall._wire import eventstream, repair, sse
from everycall._wire.api import Api
from everycall._wire.apis.aws_events import events_in
from everycall._wire.apis.errors import error_in_unknown, read_error
from everycall._wire.apis.fields import as_response_event, is_ping
from everycall._wire.decoding import MAX_SLOW_OBJECTS, TooManyValues, is_cut
from everycall._wire.draft import Draft
from everycall._wire.framing import ANY_OBJECT, DONE, WHOLE_BODY, Splitter
from everycall._wire.sse import Event

_SMALL = 4096
_BATCH = 1024
_MAX_JUNK = 10_000
_HEAD, _TAIL = 2**16, 2**18


def read_body(draft: Draft, api: Api, body: bytes, *, streaming: bool) -> None:
    try:
        _read(draft, api, body, streaming)
    except TooManyValues:
        read_ends(draft, api, body[:_HEAD], body[-_TAIL:])
    if not draft.recognised and not draft.incomplete and len(body) <= _SMALL:
        draft.is_blank = not body or (
            not api.is_generic and b"".join(body.split()) in (b"", b"{}", b"[]", b"null")
        )
        if draft.whole and not api.is_generic:
            draft.failure = draft.failure or error_in_unknown(body)


def _read(draft: Draft, api: Api, body: bytes, streaming: bool) -> None:
    if not body.startswith(b"{"):
        body = body.removeprefix(repair.BOM).lstrip()
    opener = body[:1]
    if opener == b"{":
        if (document := api.parser.document.read(body)) is not None:
            api.parser.read_document(draft, document)
            draft.whole = not draft.streamed
        elif streaming:
            read_events(draft, api, (Event(None, line) for line in io.BytesIO(body)))
        else:
            draft.junk += 1
            draft.ends_in_junk = is_cut(body)
    elif opener == b"[":
        events = api.parser.event_array.read(body)
        draft.streamed = streaming and events != []
        draft.whole = events is not None and not draft.streamed
        if events is None:
            draft.ends_in_junk = streaming or is_cut(body)
            events = api.parser.event_array.read(repair.close_head(body))
        api.parser.read_events(draft, events or [])
    elif opener == b"\0":
        read_events(draft, api, events_in(eventstream.decode(body)))
    elif body.startswith(sse.STARTS):
        _read_sse(draft, api, body)


def _read_sse(draft: Draft, api: Api, body: bytes) -> None:
    draft.streamed = True
    for block in sse.blocks(body):
        # The closing mark is not JSON, and would send the whole block down the slow path.
        mark = block.rfind(b"\ndata:", -32)
        done = mark >= 0 and block[mark + 6 :].strip() == DONE
        data = sse.data_lines(block[:mark] if done else block)
        events = None if data is None else api.parser.event.read_lines(data)
        if events is None:
            read_events(draft, api, sse.split(block))
        elif events or done:
            api.parser.read_events(draft, events)
            draft.has_done_mark, draft.ends_in_junk = draft.has_done_mark or done, False
    if not draft.ended and not (draft.has_done_mark and api.ends_at_done_mark):
        # A `[DONE]` may follow the last event, and a gateway may add a second.
        for text in block[-_HEAD:].rstrip().rsplit(b"\n\n", 3)[-3:]:
            for event in sse.split(text):
                note_last_event(draft, api, event)


def note_last_event(draft: Draft, api: Api, event: Event) -> None:
    if api.is_last_event(event) and ANY_OBJECT.read(event.data) is not None:
        draft.ended = True


def read_events(draft: Draft, api: Api, events: Iterable[Event]) -> None:
    """Decode events one by one. One that cannot be read costs only itself."""
    draft.streamed = True
    events = iter(events)
    while draft.junk < _MAX_JUNK and (batch := list(islice(events, _BATCH))):
        draft.slow_objects += len(batch) + b"".join([event.data for event in batch]).count(b"{")
        if draft.slow_objects > MAX_SLOW_OBJECTS:
            raise TooManyValues
        decoded = []
        for event in batch:
            if event.name == "error":
                draft.failure = draft.failure or read_error(event.data)
            elif (one := api.parser.event.read(event.data)) is not None:
                decoded.append(one)
                draft.ends_in_junk = False
            elif event.data.startswith(DONE):
                draft.has_done_mark, draft.ends_in_junk = True, False
            elif data := event.data.strip():
                draft.junk += 1
                draft.ends_in_junk = data.startswith(b"{") or DONE.startswith(data)
        api.parser.read_events(draft, decoded)


def json_in(event: Event) -> object:
    """The event's data, or `None` if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return loads(event.data)
    return None


def is_content(api: Api, event: Event) -> bool:
    """Whether an event holds part of the answer, or may. What is left of one that was cut in two does not."""
    data = event.data.strip()
    if event.name in ("ping", WHOLE_BODY) or DONE.startswith(data[: len(DONE)]):
        return False
    if isinstance(fields := json_in(event), dict):
        return not is_ping(fields) and api.is_content(fields)
    return not data.startswith(b"{")


def has_content(api: Api, body: bytes) -> bool:
    splitter = Splitter(api.framing)
    return len(body) > _TAIL or any(is_content(api, each) for each in splitter.feed(body) + splitter.close())


def read_ends(draft: Draft, api: Api, head: bytes, tail: bytes) -> None:
    """Read what the two ends of a body say, when its middle was not kept."""
    draft.slow_objects, draft.incomplete = 0, "too_large"
    with suppress(TooManyValues):
        _read_ends(draft, api, head[:_HEAD].removeprefix(repair.BOM).lstrip(), tail[-2 * _TAIL :])


def _read_ends(draft: Draft, api: Api, head: bytes, tail: bytes) -> None:
    if head.startswith(b"\0"):
        for end in (head, tail[eventstream.find_frame(tail) :]):
            read_events(draft, api, events_in(eventstream.decode(end)))
    elif head.startswith(sse.STARTS):
        _read_sse(draft, api, head)
        cut, _, rest = b"".join(sse.blocks(tail)).partition(b"\n\n")
        # The event that the tail starts in can be the only one with usage: at its top, or one level in.
        pieces = (repair.open_tail(cut), as_response_event(repair.open_tail(cut, 2)))
        read_events(draft, api, [Event(None, piece) for piece in pieces])
        _read_sse(draft, api, rest)
        draft.may_end = draft.may_end or not rest.strip()
    elif head.startswith(b"["):
        for events in (
            repair.close_head(head),
            b"[%b]" % repair.open_tail(tail, 2),
            repair.open_tail(tail),
        ):
            api.parser.read_events(draft, api.parser.event_array.read(events) or [])
        draft.may_end = True
    elif head.startswith(b"{"):
        members = (repair.close_head(head)[1:-1], repair.open_tail(tail)[1:-1])
        document = api.parser.document.read(b"{%b}" % b",".join(part for part in members if part.strip()))
        if document := document or api.parser.document.read(b"{%b}" % members[0]):
            api.parser.read_document(draft, document)
        # The part of the document that was not kept may not have arrived.
        draft.ended = False
