"""Gemini Live, on the Gemini API and on Vertex. Its parts, tools and counts are `generateContent`'s.

Its messages have no ids, and one turn runs at a time. A turn is over once it has both its usage, which is
that turn's alone, and either `turnComplete` or a tool call. Some models report usage only after the tool's
result has been answered, and then the call and the answer are one turn.

The server keeps the history, so a request is the setup and the contents sent since the last turn. The text of
a spoken answer is its transcript.
"""

import re
from collections import deque
from collections.abc import Mapping

from msgspec import Raw
from msgspec.structs import replace

from everycall._records.jsontext import dumps
from everycall._wire.api import Api, Parser
from everycall._wire.apis import gemini, gemini_replies
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.draft import Draft
from everycall._wire.session import MAX_WAITING, Began, Ended, Heard, News, Turn

_INLINE_DATA = re.compile(rb'("inline_?[dD]ata"\s*:\s*\{[^{}]*?"data"\s*:\s*")[^"]*')
_INTERRUPTED = "interrupted"
_ONLY_AUDIO = b'{"serverContent":{}}'


class Counts(gemini_replies.Counts):
    """Vertex keeps `generateContent`'s names for the output."""

    response_token_count: Count | None = None
    response_tokens_details: list[gemini_replies.Modality] | None = None


class Transcription(WireObject):
    text: str | None = None


class ServerContent(WireObject, rename="camel"):
    model_turn: gemini_replies.Content | None = None
    output_transcription: Transcription | None = None
    grounding_metadata: gemini_replies.Grounding | None = None
    generation_complete: bool | None = None
    turn_complete: bool | None = None
    turn_complete_reason: str | None = None
    interrupted: bool | None = None


class ToolCall(WireObject, rename="camel"):
    function_calls: list[gemini_replies.FunctionCall] | None = None


class Message(WireObject, rename="camel"):
    server_content: ServerContent | None = None
    tool_call: ToolCall | None = None
    usage_metadata: Counts | None = None

    @property
    def counts(self) -> Counts | None:
        """Vertex sends an empty `usageMetadata` with messages that have no counts."""
        given = self.usage_metadata
        has_counts = given and (
            given.prompt_token_count or given.response_token_count or given.total_token_count
        )
        return given if has_counts else None


def _read_messages(draft: Draft, messages: list[Message]) -> None:
    for message in messages:
        content = message.server_content or ServerContent()
        parts = [*((content.model_turn and content.model_turn.parts) or ())]
        if content.output_transcription:
            parts.append(gemini_replies.Piece(text=content.output_transcription.text))
        if message.tool_call:
            parts += [
                gemini_replies.Piece(function_call=call) for call in message.tool_call.function_calls or ()
            ]
        candidate = gemini_replies.Candidate(
            content=gemini_replies.Content(parts), grounding_metadata=content.grounding_metadata
        )
        if counts := message.counts:
            counts = replace(
                counts,
                candidates_token_count=counts.response_token_count or counts.candidates_token_count or 0,
                candidates_tokens_details=counts.response_tokens_details or counts.candidates_tokens_details,
            )
        response = gemini_replies.Response(candidates=[candidate], usage_metadata=counts)
        gemini_replies.PARSER.read_events(draft, [response])
        if content.interrupted or draft.finish == _INTERRUPTED:
            draft.finish, draft.ended, draft.answered = _INTERRUPTED, False, False
        else:
            if content.turn_complete:
                draft.finish = content.turn_complete_reason or "STOP"
            draft.ended = bool(draft.finish or (draft.calls and draft.usage))
            draft.answered = draft.answered or bool(content.generation_complete or draft.calls)


API = Api(
    name="gemini.live",
    operation=gemini.API.operation,
    routes=(),
    key_header=gemini.API.key_header,
    history_field=gemini.API.history_field,
    keeps_history=True,
    read_prompt=gemini.API.read_prompt,
    conversation=gemini.API.conversation,
    parser=Parser(Message, lambda draft, message: _read_messages(draft, [message]), Message, _read_messages),
    errors=gemini.ERRORS,
)

# Cutting a connection into turns.

_MESSAGE = Schema(Message, flat=True)
_FIELDS, _LIST, _STRING = Schema(dict[str, Raw], flat=True), Schema(list[Raw], flat=True), Schema(str)


class _Turn(Turn):
    has_usage = has_called = is_complete = is_interrupted = False


class LiveSession:
    def __init__(self) -> None:
        self._setup: dict[str, object] = {}
        self._contents: deque[object] = deque(maxlen=MAX_WAITING)
        self._turn: _Turn | None = None
        self._last_counts: Counts | None = None

    def sent(self, message: bytes) -> News:
        fields = _fields(message)
        if setup := fields.get("setup"):
            self._setup = dict(given := _FIELDS.read(setup) or {})
            self._setup["model"] = (_STRING.read(given.get("model", b'""')) or "").rpartition("/")[2]
        elif content := fields.get("clientcontent"):
            inner = _fields(_without_audio(content))
            self._contents += _LIST.read(inner.get("turns", b"[]")) or ()
            if inner.get("turncomplete") == Raw(b"true"):
                return self._begin()
        elif result := fields.get("toolresponse"):
            results = _LIST.read(_fields(_without_audio(result)).get("functionresponses", b"[]")) or ()
            self._contents.append({"role": "user", "parts": [{"functionResponse": each} for each in results]})
        elif (realtime := fields.get("realtimeinput")) and (text := _fields(realtime).get("text")):
            self._contents.append({"role": "user", "parts": [{"text": text}]})
            return self._begin()
        return []

    def received(self, message: bytes) -> News:
        read = _MESSAGE.read(message) or Message()
        content, counts, news = read.server_content or ServerContent(), read.counts, News()
        is_output = bool(content.model_turn or content.output_transcription or read.tool_call)
        # A turn that ended at its tool call may report its usage again with `turnComplete`.
        if is_output or (self._turn is None and counts and counts != self._last_counts):
            news = self._begin()
        if (turn := self._turn) is None or not (is_output or counts or content != ServerContent()):
            return news
        if not _is_only_audio(read):
            news.append(Heard(turn, _without_audio(message)))
        elif not turn.has_started:
            news.append(Heard(turn, _ONLY_AUDIO))
        self._last_counts = counts or self._last_counts
        turn.has_started = True
        turn.has_usage |= counts is not None
        turn.has_called |= read.tool_call is not None
        turn.is_complete |= bool(content.turn_complete)
        turn.is_interrupted |= bool(content.interrupted)
        return news + self._end() if turn.has_usage and (turn.is_complete or turn.has_called) else news

    def withdraw(self, turn: Turn) -> None:
        if turn is self._turn:
            self._turn = None

    def closed(self) -> News:
        news = self._end() if self._turn and (self._turn.is_complete or self._turn.is_interrupted) else []
        self._turn = None
        return news

    def _begin(self) -> News:
        """Begin a turn unless one is under way. One that still waits for its usage will not get it now."""
        if self._turn is not None and not self._turn.is_complete:
            return []
        news = self._end()
        self._turn = _Turn(dumps({**self._setup, "contents": list(self._contents)}))
        self._contents.clear()
        return [*news, Began(self._turn)]

    def _end(self) -> News:
        turn, self._turn = self._turn, None
        return [] if turn is None else [Ended(turn, turn.is_interrupted)]


def _fields(json: bytes | Raw) -> Mapping[str, Raw]:
    """An object's fields, under names that are the same for either of Google's spellings."""
    return {name.replace("_", "").lower(): value for name, value in (_FIELDS.read(json) or {}).items()}


def _is_only_audio(message: Message) -> bool:
    content = message.server_content
    if content is None or content.model_turn is None or message.tool_call or message.counts:
        return False
    is_mute = not any(part.text or part.function_call for part in content.model_turn.parts or ())
    return is_mute and content == ServerContent(model_turn=content.model_turn)


def _without_audio(json: bytes | Raw) -> bytes:
    return _INLINE_DATA.sub(rb"\1", bytes(json))
