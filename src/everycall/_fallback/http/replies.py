"""Judges a leg's HTTP reply, and makes the one that the SDK gets.

A streamed reply goes through the same driver as an SDK's stream. Its chunks are the decoded events, for
the gate to judge, and after those of each read a `PING`. The bytes wait in `Reply.unsent` until a `PING`
passes the gate, so the SDK never sees an event before the gate has.
"""

from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import msgspec

from everycall._fallback.errors import BrokenReply
from everycall._fallback.http import httpx
from everycall._fallback.shapes import DONE, PING, UNKNOWN, Sign, check_reply
from everycall._wire import sse

_MAX_UNSENT = 16 * 2**20
_MAX_ERROR_CHARS = 2**16
# The body is passed on decoded, so these would no longer describe it.
_OF_THE_WIRE = (b"content-encoding", b"content-length", b"transfer-encoding")
_SSE_STARTS = (b"data:", b"event:", b"id:", b":")

_Stream = httpx.SyncByteStream | httpx.AsyncByteStream


class Reply:
    def __init__(self, response: httpx.Response, is_home: bool) -> None:
        self.response = response
        self._is_home = is_home
        self._kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._events = sse.Decoder()
        self._is_sse: bool | None = True if self._kind == "text/event-stream" else None
        self._json: bytearray | None = None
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
        if response.status_code == 200 and self._kind in ("application/json", ""):
            _check_json(response.content, self._kind != "")

    def chunks(self, data: bytes) -> Iterator[object]:
        self.unsent.append(data)
        self._size += len(data)
        if self._is_sse is None and data.strip():
            self._refuse_page(data)
            self._is_sse = data.lstrip().startswith(_SSE_STARTS)
            if self._kind == "application/json" and data.lstrip().startswith(b"{"):
                self._json = bytearray()
        if self._json is not None:
            self._json += data
        elif self._is_sse:
            yield from map(_decoded, self._events.feed(data))
        elif self._is_sse is not None:
            yield UNKNOWN
        if self._size > _MAX_UNSENT:
            self._json = None
            yield UNKNOWN
        yield PING

    def last_chunks(self) -> Iterator[object]:
        if self._json is not None:
            _check_json(bytes(self._json), False)
            yield UNKNOWN
        # What is left of an event that was cut in two is not content.
        yield from (chunk for chunk in map(_decoded, self._events.close()) if chunk is not UNKNOWN)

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
        is_hidden = self.response.status_code < 400 and not self._is_sse
        return self.for_sdk(status=httpx.codes.BAD_GATEWAY.value if is_hidden else None)


class Chunks:
    """A streamed reply as the driver reads it."""

    def __init__(self, reply: Reply) -> None:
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


def _check_json(body: bytes, must_parse: bool) -> None:
    if not body.strip():
        raise BrokenReply("The reply had status 200 but no body.")
    try:
        reply = msgspec.json.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        # Whatever else is wrong with it, such as a NaN, the SDK's own parser may well accept.
        if must_parse and "truncated" in str(error):
            raise BrokenReply("The reply had status 200 but was cut short.") from None
        return
    if reply in (None, {}):
        raise BrokenReply("The reply had status 200 but no answer in it.")
    check_reply(reply)


def _decoded(event: sse.Event) -> object:
    if event.data.startswith(b"[DONE]"):
        return DONE
    if event.name == "ping" or not event.data.strip():
        return PING
    chunk: object = UNKNOWN
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        chunk = msgspec.json.decode(event.data)
    if event.name == "error":
        return Sign(False, error=event.data.decode("utf-8", "replace") if chunk is UNKNOWN else chunk)
    return chunk
