"""Where `everycall.testing` steps in for the provider, or listens to it, for the whole process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Literal, NamedTuple, Protocol

from everycall._runtime.headers import Headers, by_name
from everycall._runtime.locks import fork_safe_lock
from everycall._wire.routes import Route

Chunk = bytes | bytearray | memoryview
Failure = Literal["refused", "disconnect", "timeout"]


class Sink(Protocol):
    """Is told of one reply, in the manner of `Watch`."""

    def replied(self, status: int, headers: Headers) -> None: ...
    def received(self, chunk: Chunk) -> None: ...
    def completed(self) -> None: ...
    def closed(self) -> None: ...
    def failed(self, error: BaseException) -> None: ...


class Outgoing(NamedTuple):
    route: Route
    url: str
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes


class Canned(NamedTuple):
    """A reply that a tap gives in the provider's place, as its library would have."""

    source: str
    status: int | None = None
    """`None` if `failure` comes before any reply."""
    headers: Sequence[tuple[str, str]] = ()
    chunks: Sequence[bytes] = ()
    failure: Failure | Callable[[], Exception] | None = None
    """What a reader meets after the last chunk: a fault of the network, an exception, or the body's end."""
    stall_s: float = 0.0
    """How long an async reader waits for `failure`, so that it can be cancelled."""

    def framing(self) -> tuple[str, str]:
        """The header that says how the body ends."""
        if self.failure is None and len(self.chunks) == 1:
            return "content-length", str(len(self.chunks[0]))
        return "transfer-encoding", "chunked"

    def packets(self) -> list[bytes]:
        """The reply as HTTP/1.1, for a library's own parser."""
        if self.status is None:
            return []
        phrase = next((each.phrase for each in HTTPStatus if each == self.status), "")
        lines = [f"{name}: {value}\r\n" for name, value in (*self.headers, self.framing())]
        head = f"HTTP/1.1 {self.status} {phrase}\r\n{''.join(lines)}\r\n".encode()
        if self.framing()[0] == "content-length":
            return [head, *filter(None, self.chunks)]
        chunks = [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in self.chunks if chunk]
        return [head, *chunks] if self.failure else [head, *chunks, b"0\r\n\r\n"]


Answer = Canned | Sink | None
"""A reply in the provider's place, a listener for the real one, or neither."""


class StandIn(Protocol):
    rank: int
    """Lower ranks are asked first; within a rank, the one opened last."""

    def take(self, request: Outgoing) -> Answer:
        """Answer the request, listen to its real reply, or leave it to the next stand-in."""


active: tuple[StandIn, ...] = ()
_lock = fork_safe_lock()


@contextmanager
def standing_in(stand_in: StandIn) -> Iterator[None]:
    global active
    with _lock:
        active = tuple(sorted((stand_in, *active), key=lambda each: each.rank))
    try:
        yield
    finally:
        with _lock:
            active = tuple(other for other in active if other is not stand_in)


def ask(route: Route, url: object, headers: Headers, body: bytes) -> Answer:
    request = Outgoing(route, str(url), by_name(headers), body)
    return next(filter(None, (stand_in.take(request) for stand_in in active)), None)
