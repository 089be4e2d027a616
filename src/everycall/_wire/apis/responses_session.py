"""Responses over a websocket. Each `response.create` is a request's body, and the events are a stream's.

A connection has lanes, named by `stream_id`. Each lane answers its requests in order.
"""

from collections import deque

from msgspec import Raw

from everycall._records.jsontext import dumps
from everycall._wire.apis.openai_errors import REFUSED_ON_SOCKET
from everycall._wire.apis.responses_replies import LAST_EVENTS
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.session import MAX_WAITING, Began, Ended, Heard, News, Turn


class _Response(WireObject):
    model: str | None = None
    usage: dict[str, Raw] | None = None


class _Message(WireObject):
    type: str = ""
    stream_id: str | None = None
    status: Count | None = None
    response: _Response | None = None
    input: Raw = Raw()


_MESSAGE = Schema(_Message, flat=True)


class ResponsesSession:
    def __init__(self) -> None:
        self._lanes: dict[str | None, deque[Turn]] = {}
        self._steering: deque[Raw] = deque(maxlen=MAX_WAITING)
        """The input with which the client has steered a response, for which the server starts another."""

    def sent(self, message: bytes) -> News:
        event = _MESSAGE.read(message) or _Message()
        if event.type == "response.steer" and event.input:
            self._steering.append(event.input)
        if event.type != "response.create":
            return []
        self._steering.clear()
        return [Began(self._add(event.stream_id, message))]

    def received(self, message: bytes) -> News:
        event = _MESSAGE.read(message) or _Message()
        lane = self._lanes.get(event.stream_id)
        if event.type == "error":
            return self._read_error(lane, event, message) if lane else []
        if not event.type.startswith("response.") or event.type.startswith("response.steer."):
            return []
        news: News = []
        if lane:
            turn = lane[0]
        elif (response := event.response) and (response.usage or event.type not in LAST_EVENTS):
            steering = self._steering.popleft() if self._steering else []
            turn = self._add(event.stream_id, dumps({"model": response.model, "input": steering}))
            news.append(Began(turn))
        else:
            return []
        turn.has_started = True
        if not event.type.endswith(("audio.delta", ".partial_image")):
            news.append(Heard(turn, message))
        if event.type in LAST_EVENTS:
            self.withdraw(turn)
            news.append(Ended(turn))
        return news

    def withdraw(self, turn: Turn) -> None:
        for name, lane in list(self._lanes.items()):
            if turn in lane:
                lane.remove(turn)
                if not lane:
                    del self._lanes[name]

    def closed(self) -> News:
        self._lanes.clear()
        return []

    def _add(self, lane: str | None, request: bytes) -> Turn:
        self._lanes.setdefault(lane, deque()).append(turn := Turn(request))
        return turn

    def _read_error(self, lane: deque[Turn], event: _Message, message: bytes) -> News:
        """An error with a status refuses a request. One without is of the response that is under way."""
        turn = next((each for each in lane if event.status and not each.has_started), lane[0])
        self.withdraw(turn)
        status = event.status if event.status and 200 <= event.status < 600 else REFUSED_ON_SOCKET
        return [Heard(turn, message, 200 if turn.has_started else status), Ended(turn)]
