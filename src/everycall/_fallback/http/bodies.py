"""The body of a streamed reply, as the SDK reads it from a driver that has reached its first content.

A driver is a generator, which cannot be closed while it runs, and a body may be closed at any time: by
another thread or task during a read, or by the SDK and the event loop at once. Whoever finds the driver
running leaves the closing to the one who runs it.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import suppress
from typing import Any, Self

from everycall._fallback.errors import BrokenReply, StreamTimeout
from everycall._fallback.gate import PING
from everycall._fallback.http import httpx
from everycall._fallback.http.replies import LegReply

_CLOSED = "The reply was closed while it was being read."


def as_httpx(error: Exception) -> Exception:
    if not isinstance(error, BrokenReply | StreamTimeout):
        return error
    kind = httpx.ReadTimeout if isinstance(error, StreamTimeout) else httpx.RemoteProtocolError
    raised = kind(str(error))
    for note in getattr(error, "__notes__", ()):
        raised.add_note(note)
    return raised


class StreamedBody(httpx.SyncByteStream):
    def __init__(self, reply: LegReply, chunks: Generator[object, None, None]) -> None:
        self._reply, self._chunks = reply, chunks
        self._is_closed = False

    def __iter__(self) -> Iterator[bytes]:
        failure = None
        try:
            for chunk in self._chunks:
                if self._is_closed:
                    self.close()
                    raise httpx.ReadError(_CLOSED)
                if chunk is PING:
                    yield from self._reply.drain()
        except (BrokenReply, StreamTimeout) as error:
            failure = error
            self._reply.withhold_done_mark(error)
        yield from self._reply.drain()
        # An SDK that knows the error event has raised its own exception by now, and reads no further.
        if failure is not None:
            raise as_httpx(failure)

    def close(self) -> None:
        self._is_closed = True
        with suppress(ValueError):  # It is running.
            self._chunks.close()


class AsyncStreamedBody(httpx.AsyncByteStream):
    """`chunks` must be hidden from the event loop, which would close it without looking."""

    def __init__(self, reply: LegReply, chunks: AsyncGenerator[object, None]) -> None:
        self._reply, self._chunks = reply, chunks
        self._is_closed = False
        self._keeper = _close_when_dropped(chunks)

    async def opened(self) -> Self:
        await anext(self._keeper)
        return self

    async def __aiter__(self) -> AsyncIterator[bytes]:
        failure = None
        try:
            async for chunk in self._chunks:
                if self._is_closed:
                    await self.aclose()
                    raise httpx.ReadError(_CLOSED)
                if chunk is PING:
                    for data in self._reply.drain():
                        yield data
        except (BrokenReply, StreamTimeout) as error:
            failure = error
            self._reply.withhold_done_mark(error)
        for data in self._reply.drain():
            yield data
        if failure is not None:
            raise as_httpx(failure)

    async def aclose(self) -> None:
        self._is_closed = True
        if await _close_if_idle(self._chunks):
            await _close_if_idle(self._keeper)


async def _close_when_dropped(chunks: AsyncGenerator[object, None]) -> AsyncGenerator[None, None]:
    """What the event loop closes in the driver's place."""
    try:
        yield
    finally:
        await _close_if_idle(chunks)


async def _close_if_idle(generator: Any) -> bool:
    if generator.ag_running:
        return False
    await generator.aclose()
    return True
