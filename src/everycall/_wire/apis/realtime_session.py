"""Cuts a Realtime connection into responses.

A response begins when the client asks with `response.create`, or when the server hears speech end and starts
one. The server keeps the history, so a request is the session's settings and the items added since the last.

An `error` often does not say which message it answers, and most leave the session running. So one that names
no response is held against those that are open, and ends only those of which nothing more is heard.
"""

import re
from collections import deque
from collections.abc import Mapping

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire.apis.openai_errors import REFUSED_ON_SOCKET
from everycall._wire.apis.realtime import TEXT_DELTAS, TRANSCRIBED_ALONE, TRANSCRIBED_BESIDE
from everycall._wire.decoding import Schema, WireObject
from everycall._wire.session import MAX_WAITING, Began, Ended, Heard, News, Turn

_READ_EVENTS = frozenset(
    (*TEXT_DELTAS, "response.function_call_arguments.delta", "response.output_item.added")
)
_NOT_SETTINGS = ("id", "object", "type", "expires_at", "client_secret")
_AUDIO = re.compile(rb'"audio"\s*:\s*"[^"]*"')
_MAX_UNBILLED = 32


class _Error(WireObject):
    code: str | None = None
    param: str | None = None
    event_id: str | None = None


class _Response(WireObject):
    id: str | None = None
    status: str | None = None


class _Event(WireObject):
    type: str = ""
    event_id: str | None = None
    response_id: str | None = None
    session: Raw = Raw()
    item: Raw = Raw()
    response: Raw = Raw()
    usage: Raw = Raw()
    transcript: str | None = None
    error: _Error | None = None


class _Model(WireObject):
    model: str | None = None


class _Input(WireObject):
    transcription: _Model | None = None


class _Audio(WireObject):
    input: _Input | None = None


class _Settings(WireObject):
    type: str | None = None
    audio: _Audio | None = None
    input_audio_transcription: _Model | None = None


_EVENT, _RESPONSE, _SETTINGS = (
    Schema(_Event, flat=True),
    Schema(_Response, flat=True),
    Schema(_Settings, flat=True),
)
_FIELDS = Schema(dict[str, Raw], flat=True)


class _Turn(Turn):
    event_id: str | None = None
    """The client's name for the message that asked for it."""
    error: bytes | None = None
    """An error that has come since its last event, and may be about it."""


class RealtimeSession:
    def __init__(self, query: Mapping[str, str]) -> None:
        self._settings: dict[str, object] = {"model": query.get("model") or query.get("deployment")}
        self._items: deque[Raw] = deque(maxlen=MAX_WAITING)
        self._asked: list[_Turn] = []
        self._running: dict[str | None, _Turn] = {}
        self._only_transcribes = query.get("intent") == "transcription"
        self._transcriber: str | None = None
        self._unbilled: list[dict[str, object]] = []
        """Transcriptions that wait for the next response to end, since they come at no fixed time."""

    def sent(self, message: bytes) -> News:
        event = _EVENT.read(message) or _Event()
        if event.type.endswith("session.update"):
            self._read_settings(event.session)
        elif event.type == "conversation.item.create" and event.item:
            self._items.append(Raw(_without_audio(event.item)))
        elif event.type == "response.create":
            news = self._end_failed(self._asked)
            self._asked.append(
                turn := self._new_turn(_FIELDS.read(_without_audio(event.response) or b"{}") or {})
            )
            turn.event_id = event.event_id
            return [*news, Began(turn)]
        return []

    def received(self, message: bytes) -> News:
        event = _EVENT.read(message) or _Event()
        if event.type in _READ_EVENTS:
            if turn := self._running.get(event.response_id):
                turn.error = None
                return [Heard(turn, message)]
        elif event.type in ("response.created", "response.done"):
            return self._read_response(event, message)
        elif event.type.endswith(("session.created", "session.updated")):
            self._read_settings(event.session)
        elif event.type.endswith("input_audio_transcription.completed") and event.usage:
            self._unbilled.append(
                {"model": self._transcriber, "usage": event.usage, "transcript": event.transcript}
            )
            if self._only_transcribes or len(self._unbilled) > _MAX_UNBILLED:
                return self._transcriptions_alone()
        elif event.type == "error":
            return self._read_error(event.error or _Error(), message)
        return []

    def withdraw(self, turn: Turn) -> None:
        self._asked = [each for each in self._asked if each is not turn]

    def closed(self) -> News:
        news = self._end_failed([*self._asked, *self._running.values()])
        self._asked.clear()
        self._running.clear()
        return news + self._transcriptions_alone()

    def _read_settings(self, session: Raw) -> None:
        fields = _FIELDS.read(session) or {}
        self._settings |= {name: value for name, value in fields.items() if name not in _NOT_SETTINGS}
        settings = _SETTINGS.read(session) or _Settings()
        heard = settings.audio.input if settings.audio else None
        if transcription := (heard.transcription if heard else None) or settings.input_audio_transcription:
            self._transcriber = transcription.model or self._transcriber
        self._only_transcribes |= settings.type == "transcription"

    def _new_turn(self, overrides: Mapping[str, Raw]) -> _Turn:
        request = {**self._settings, "input": list(self._items), **overrides}
        if "input" not in overrides:
            self._items.clear()
        return _Turn(dumps(request))

    def _read_response(self, event: _Event, message: bytes) -> News:
        response = _RESPONSE.read(event.response) or _Response()
        news: News = []
        if (turn := self._running.get(response.id)) is None:
            if self._asked:
                turn = self._asked.pop(0)
            else:
                news.append(Began(turn := self._new_turn({})))
            self._running[response.id] = turn
        turn.has_started, turn.error = True, None
        if event.type == "response.created":
            return [*news, Heard(turn, message)]
        del self._running[response.id]
        news += [Heard(turn, dumps({"type": TRANSCRIBED_BESIDE, **each})) for each in self._unbilled]
        self._unbilled.clear()
        return [*news, Heard(turn, _without_audio(message)), Ended(turn, response.status == "cancelled")]

    def _read_error(self, error: _Error, message: bytes) -> News:
        if error.event_id is not None:
            refused = [turn for turn in self._asked if turn.event_id == error.event_id]
        elif error.code == "conversation_already_has_active_response" or (error.param or "").startswith(
            "response."
        ):
            refused = self._asked[:1]
        else:
            refused = []
            for turn in (*self._asked, *self._running.values()):
                turn.error = message
        for turn in refused:
            turn.error = message
        return self._end_failed(refused)

    def _end_failed(self, turns: list[_Turn]) -> News:
        news: News = []
        for turn in turns:
            if turn.error is not None:
                self.withdraw(turn)
                news += [Heard(turn, turn.error, 200 if turn.has_started else REFUSED_ON_SOCKET), Ended(turn)]
        return news

    def _transcriptions_alone(self) -> News:
        news: News = []
        for each in self._unbilled:
            turn = Turn(dumps({"model": each["model"], "input": []}))
            news += [Began(turn), Heard(turn, dumps({"type": TRANSCRIBED_ALONE, **each})), Ended(turn)]
        self._unbilled.clear()
        return news


def _without_audio(json: bytes | Raw) -> bytes:
    return _AUDIO.sub(b'"audio":""', bytes(json))
