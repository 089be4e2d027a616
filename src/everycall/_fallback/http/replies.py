"""Judges a leg's HTTP reply, and makes the one that the SDK gets.

A streamed reply goes through the same driver as an SDK's stream. Its chunks are its events, for
the gate to judge, and after those of each read a `PING`. The bytes wait in `LegReply.unsent` until a `PING`
passes the gate, so the SDK never sees an event before the gate has.
"""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator

from everycall._fallback.errors import BrokenReply, ErrorReply, StreamTimeout, raise_for
from everycall._fallback.gate import PING
from everycall._fallback.http import httpx
from everycall._wire.apis.registry import api_named
from everycall._wire.framing import DONE, SSE, Splitter
from everycall._wire.judges import failure_in_body
from everycall._wire.parsed import Request
from everycall._wire.sse import OPAQUE

_MAX_UNSENT = 16 * 2**20
_MAX_ERROR_CHARS = 2**16
# The body is passed on decoded, so these would no longer describe it.
_OF_THE_WIRE = (b"content-encoding", b"content-length", b"transfer-encoding")

_Stream = httpx.SyncByteStream | httpx.AsyncByteStream


class LegReply:
    def __init__(self, request: Request, response: httpx.Response, is_home: bool) -> None:
        self.response = response
        self._request, self._is_home = request, is_home
        self._kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._splitter = Splitter(api_named(request.api).framing)
        self._size = 0
        self.unsent: deque[bytes] = deque()

    def check(self) -> None:
        """Raise if the reply, which has been read whole, is a failure."""
        response = self.response
        self.unsent.append(response.content)
        if response.status_code >= 400:
            error = httpx.HTTPStatusError(
                f"Error code: {response.status_code} - {response.text[:_MAX_ERROR_CHARS]}",
                request=response.request,
                response=response,
            )
            # As on the SDKs' errors, so that one `classify` serves every driver.
            vars(error)["status_code"] = response.status_code
            raise error
        self._refuse_page(response.content)
        if response.status_code == 200:
            raise_for(failure_in_body(self._request, response.content))

    def chunks(self, data: bytes) -> Iterator[object]:
        self.unsent.append(data)
        self._size += len(data)
        if self._splitter.framing is None:
            self._refuse_page(data)
        yield from self._splitter.feed(data)
        if self._size > _MAX_UNSENT:
            yield OPAQUE
        yield PING

    def last_chunks(self) -> Iterable[object]:
        return self._splitter.close()

    def withhold_done_mark(self, failure: Exception) -> None:
        """An SDK that gets a failed stream's `[DONE]` stops there, and never hears of the failure."""
        if (
            self.unsent
            and self._splitter.framing is SSE
            and not isinstance(failure, ErrorReply | StreamTimeout)
        ):
            # Where the mark is not in the latest read, that read is only the end of it.
            self.unsent[-1] = self.unsent[-1].rpartition(DONE)[0]

    def _refuse_page(self, start: bytes) -> None:
        """A proxy may answer in the provider's place. The type alone is no proof: servers mislabel JSON."""
        if self._kind == "text/html" and start.lstrip().startswith(b"<"):
            raise BrokenReply("The reply had status 200 but was a web page, not an answer.")

    def drain(self) -> Iterator[bytes]:
        while self.unsent:
            yield self.unsent.popleft()

    def for_sdk(self, body: _Stream | None = None, status: int | None = None) -> httpx.Response:
        """The reply with `body`, or else with all that has been read."""
        response = self.response
        # The client above files cookies under the address that the SDK asked for.
        dropped = _OF_THE_WIRE if self._is_home else (*_OF_THE_WIRE, b"set-cookie")
        headers = httpx.Headers([pair for pair in response.headers.raw if pair[0].lower() not in dropped])
        if body is None:
            content = b"".join(self.drain())
            headers["content-length"], body = str(len(content)), httpx.ByteStream(content)
        status, extensions = status or response.status_code, dict(response.extensions)
        if status != response.status_code:
            extensions.pop("reason_phrase", None)
        if status >= 400:
            headers["x-should-retry"] = "false"
        return httpx.Response(status, headers=headers, stream=body, extensions=extensions)

    def as_failure(self) -> httpx.Response:
        """An SDK raises for an error event, but would return an error body with status 200 as an answer."""
        is_hidden = self.response.status_code < 400 and self._splitter.framing is not SSE
        return self.for_sdk(status=httpx.codes.BAD_GATEWAY.value if is_hidden else None)


class Chunks:
    """A streamed reply as the driver reads it."""

    def __init__(self, reply: LegReply) -> None:
        self._reply, self.response = reply, reply.response

    def __iter__(self) -> Iterator[object]:
        for data in self.response.iter_bytes():
            yield from self._reply.chunks(data)
        yield from self._reply.last_chunks()

    async def __aiter__(self) -> AsyncIterator[object]:
        async for data in self.response.aiter_bytes():
            for chunk in self._reply.chunks(data):
                yield chunk
        for chunk in self._reply.last_chunks():
            yield chunk

    def close(self) -> None:
        self.response.close()

    async def aclose(self) -> None:
        await self.response.aclose()
