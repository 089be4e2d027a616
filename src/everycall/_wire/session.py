"""A websocket's conversation with a model, as a series of ordinary streamed calls.

A `Session` reads the messages of one connection and says where each response begins, which events are its
own, and where it ends. It writes each response's request as a JSON body, so that the rest of everycall reads
it as an HTTP exchange. It runs on the caller's thread, so it decodes only what it needs to sort the
messages, and it passes on no audio.
"""

from typing import NamedTuple, Protocol

MAX_WAITING = 1000
"""The most messages that are kept for a session's next request."""


class Turn:
    """One response. Its identity is its key in the news about it."""

    def __init__(self, request: bytes) -> None:
        self.request = request
        """The request's body. Whoever reads `Began` may clear it."""
        self.has_started = False
        """The server has sent an event of it."""


class Began(NamedTuple):
    turn: Turn


class Heard(NamedTuple):
    turn: Turn
    event: bytes
    """JSON, for the API's parser."""
    status: int = 200
    """What HTTP's status would have been. Only an error that is a turn's first event has another."""


class Ended(NamedTuple):
    turn: Turn
    is_cancelled: bool = False


News = list[Began | Heard | Ended]


class Session(Protocol):
    def sent(self, message: bytes) -> News:
        """Read a JSON message that the client is about to send."""

    def received(self, message: bytes) -> News:
        """Read a JSON message that the client has taken."""

    def withdraw(self, turn: Turn) -> None:
        """Forget a turn whose message was not sent after all."""

    def closed(self) -> News:
        """Forget the open turns, and keep the settings. Those that the news does not end were cut short."""
