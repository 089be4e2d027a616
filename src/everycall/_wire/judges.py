"""Judges a reply while it arrives, for `Fallback`, with the parsers and the rule that make its record.

`Fallback` sees either a reply's bytes, or an SDK's objects with no request to say whose they are. An object
that no API claims may be the user's own: it counts as content, and never as a failure.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

from everycall._wire import bodies
from everycall._wire.answers import Json
from everycall._wire.api import Api
from everycall._wire.apis.errors import ReplyFailure, with_error_object
from everycall._wire.apis.fields import is_ping
from everycall._wire.apis.registry import APIS, api_named
from everycall._wire.decoding import TooManyValues
from everycall._wire.draft import Draft
from everycall._wire.framing import WHOLE_BODY
from everycall._wire.objects import converter, fields_of
from everycall._wire.outcomes import judge
from everycall._wire.parsed import Request
from everycall._wire.sse import OPAQUE, Event

Override = Callable[[object, bool], bool]
"""The user's own test of content. It is given a chunk, and the built-in answer."""


class StreamJudge:
    """Follows one stream: the `Event`s of a request's reply, or with no request, an SDK's chunks."""

    def __init__(self, request: Request | None) -> None:
        self._request, self._api = request, api_named(request.api if request else "")
        self._draft = Draft(streamed=request is None)
        self._has_content = False

    @property
    def is_answered(self) -> bool:
        """Whether the whole answer has come, though its usage or last event may still follow."""
        draft = self._draft
        is_done = draft.has_done_mark and self._api.ends_at_done_mark
        return draft.ended or draft.may_end or draft.answered or is_done

    def read(self, chunk: object) -> ReplyFailure | None:
        """Read the next chunk, and return the stream's failure if it is now known."""
        if self._request is not None and isinstance(chunk, Event):
            self._read_event(chunk)
        else:
            self._read_object(chunk)
        if failure := self._draft.stated_failure():
            return with_error_object(
                failure, fields_of(bodies.json_in(chunk) if isinstance(chunk, Event) else chunk)
            )
        # SDKs stop reading at `[DONE]`, so the verdict cannot wait for the end of the body.
        return self.finish() if self._draft.has_done_mark else None

    def is_content(self, chunk: object, override: Override | None) -> bool:
        if self._request is not None and isinstance(chunk, Event):
            is_content = bodies.is_content(self._api, chunk)
            chunk = bodies.json_in(chunk)
            if chunk is None:
                return is_content
        else:
            claim = _claim(fields := fields_of(chunk), self._api)
            is_content = claim[0].is_content(claim[1]) if claim else not is_ping(fields)
        return override(chunk, is_content) if override else is_content

    def finish(self, is_delivered: bool = False) -> ReplyFailure | None:
        """The failure of a stream that ends here, if any. `is_delivered`: the caller has had a chunk."""
        params = self._request.params if self._request else b""
        judge(self._draft, self._api, params, lambda: is_delivered or self._has_content, complete=True)
        return self._draft.failure

    def _read_event(self, event: Event) -> None:
        self._has_content = self._has_content or bodies.is_content(self._api, event)
        if event.name == WHOLE_BODY:
            bodies.read_body(self._draft, self._api, event.data, streaming=True)
        elif event is not OPAQUE:
            # This limit bounds the work on one kept body, and a live stream may be of any length.
            self._draft.slow_objects = 0
            with suppress(TooManyValues):
                bodies.read_events(self._draft, self._api, [event])
                bodies.note_last_event(self._draft, self._api, event)

    def _read_object(self, chunk: object) -> None:
        if (claim := _claim(fields_of(chunk), self._api)) is None:
            return
        api, event = claim
        # An SDK that runs tools itself streams several answers in a row.
        if not api.is_generic and (api is not self._api or (self._draft.ended and api.is_content(event))):
            self._api, self._draft = api, Draft(streamed=True)
        api.parser.read_events(self._draft, [converter(api.parser.event.kind)(event)])
        self._draft.recognised = True


def _claim(fields: Json, likeliest: Api) -> tuple[Api, Json] | None:
    """The API whose chunk has these fields, and the event in it."""
    if (event := likeliest.event_from_sdk(fields)) is not None:
        return likeliest, event
    for api in APIS.values() if fields else ():
        if (event := api.event_from_sdk(fields)) is not None:
            return api, event
    return None


def failure_in_object(reply: object) -> ReplyFailure | None:
    """The failure in an SDK's whole reply. SDKs return an empty or failed 200 as if all were well."""
    fields = fields_of(reply)
    if not fields:
        return None
    api = next((api for api in APIS.values() if api.is_sdk_reply(fields)), None)
    if api is None or (api.is_generic and not (isinstance(reply, Mapping) or hasattr(reply, "model_dump"))):
        return None
    api.parser.read_document(draft := Draft(), converter(api.parser.document.kind)(fields))
    draft.whole, draft.is_blank = not draft.streamed, not draft.recognised
    judge(draft, api, b"", lambda: True, complete=True)
    return draft.failure and with_error_object(draft.failure, fields)


def failure_in_body(request: Request, body: bytes) -> ReplyFailure | None:
    """The failure in the whole body of a reply with a good status."""
    api, draft = api_named(request.api), Draft()
    bodies.read_body(draft, api, body, streaming=False)
    judge(draft, api, request.params, lambda: bodies.has_content(api, body), complete=True)
    return draft.failure and with_error_object(draft.failure, fields_of(bodies.json_in(Event(None, body))))
