"""OpenAI's Realtime API, which xAI and Azure serve too. `realtime_session.py` finds its responses.

The text of a spoken answer is its transcript. Items and tools are written as in Responses.
"""

from math import ceil

from everycall._records.attempts import Usage
from everycall._wire.api import Api, Parser
from everycall._wire.apis import openai_errors, responses, responses_replies
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, usage_of
from everycall._wire.parsed import ModelUsage

TEXT_DELTAS = (
    *("response.output_text.delta", "response.output_audio_transcript.delta"),
    *("response.text.delta", "response.audio_transcript.delta"),  # The beta's names.
)
TRANSCRIBED_BESIDE, TRANSCRIBED_ALONE = "transcription.beside", "transcription.alone"
"""Our own events, for a transcription of the user's speech: billed with a response, or a call by itself."""
_MAX_SECONDS = 2**32


class Media(WireObject):
    audio_tokens: Count | None = None
    image_tokens: Count | None = None


class Details(Media):
    cached_tokens: Count | None = None
    cached_tokens_details: Media | None = None
    reasoning_tokens: Count | None = None


class Counts(WireObject):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_token_details: Details | None = None
    output_token_details: Details | None = None
    seconds: float | None = None
    billable_audio_seconds: float | None = None


class Part(WireObject):
    text: str | None = None
    transcript: str | None = None


class Item(WireObject):
    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    content: list[Part] | None = None


class StatusDetails(WireObject):
    reason: str | None = None
    error: ErrorObject | None = None


class Response(WireObject):
    id: str | None = None
    status: str | None = None
    status_details: StatusDetails | str | None = None
    output: list[Item] | None = None
    usage: Counts | None = None


class Event(WireObject):
    type: str | None = None
    delta: str | None = None
    output_index: int | None = None
    item: Item | None = None
    response: Response | None = None
    usage: Counts | None = None
    """xAI has it here, and leaves the response's empty."""
    error: ErrorObject | None = None
    model: str | None = None
    transcript: str | None = None


def _read_events(draft: Draft, events: list[Event]) -> None:
    for event in events:
        kind, draft.recognised = event.type, True
        if kind in TEXT_DELTAS:
            draft.text.append(event.delta or "")
        elif kind == "response.function_call_arguments.delta":
            if call := draft.open_calls.get(event.output_index):
                call.pieces.append(event.delta or "")
        elif kind == "response.output_item.added" and event.item:
            _read_call(draft, event.output_index, event.item)
        elif kind == "response.created" and event.response:
            draft.response_id = event.response.id
        elif kind == "response.done":
            _read_response(draft, event.response or Response())
            _read_usage(draft, event.usage)
        elif kind == TRANSCRIBED_BESIDE:
            _bill_transcription(draft, event)
        elif kind == TRANSCRIBED_ALONE:
            draft.text, draft.ended = [event.transcript or ""], True
            _read_usage(draft, event.usage)
        elif event.error:
            draft.fail(event.error)


def _read_response(draft: Draft, response: Response) -> None:
    details = response.status_details
    details = details if isinstance(details, StatusDetails) else StatusDetails()
    draft.response_id = response.id or draft.response_id
    draft.finish = details.reason or response.status
    draft.ended = response.status != "cancelled"
    if details.error:
        draft.fail(details.error)
    if response.status == "failed":
        draft.failure = draft.failure or responses_replies.FAILED
    if response.output:
        said = [part.text or part.transcript or "" for item in response.output for part in item.content or ()]
        draft.text, draft.calls = said if any(said) else draft.text, []
        for index, item in enumerate(response.output):
            _read_call(draft, index, item)
            if item.type == "mcp_call":
                draft.server_call(index, item.id, item.name, item.arguments or "")
    _read_usage(draft, response.usage)


def _read_call(draft: Draft, index: int | None, item: Item) -> None:
    if item.type == "function_call":
        draft.call(index, item.call_id or item.id, item.name, item.arguments or "")


def _read_usage(draft: Draft, counts: Counts | None) -> None:
    if counts is None:
        return
    given, made = counts.input_token_details or Details(), counts.output_token_details or Details()
    cached, seconds = given.cached_tokens_details or Media(), counts.seconds or counts.billable_audio_seconds
    usage = usage_of(
        counts.input_tokens, counts.output_tokens, given.cached_tokens, None, made.reasoning_tokens
    )
    if usage is None and not seconds:
        return
    draft.usage = usage or Usage()
    draft.bill_units(
        input_audio_tokens=given.audio_tokens,
        input_image_tokens=given.image_tokens,
        cache_audio_read_tokens=cached.audio_tokens,
        cache_image_read_tokens=cached.image_tokens,
        output_audio_tokens=made.audio_tokens,
        audio_seconds=ceil(seconds) if seconds and 0 < seconds < _MAX_SECONDS else None,
    )


def _bill_transcription(draft: Draft, event: Event) -> None:
    _read_usage(own := Draft(), event.usage)
    if own.usage is not None:
        used = ModelUsage(event.model, own.usage, own.billing.units if own.billing else (), "transcription")
        draft.bill(other_models=(*(draft.billing.other_models if draft.billing else ()), used))


API = Api(
    name="openai.realtime",
    routes=(),
    history_field="input",
    keeps_history=True,
    read_prompt=responses.API.read_prompt,
    conversation=responses.API.conversation,
    parser=Parser(Event, lambda draft, event: _read_events(draft, [event]), Event, _read_events),
    errors=openai_errors.ERRORS,
)
