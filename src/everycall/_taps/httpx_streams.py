"""The byte streams that the httpx tap puts on requests and replies.

httpx checks a stream's base class, and httpx2 has its own, so `Streams` builds the classes once for each of
the two. A real reply is never read through an async generator of ours, because the event loop would have one
more to finalise, in an order that can make it log errors.
"""

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from everycall._runtime import loops
from everycall._runtime.interceptors import FakeReply
from everycall._taps.capture import Capture
from everycall._taps.framing import framed_headers

Variants = dict[tuple[bool, bool], type]
"""The class to wrap a stream in, by whether the stream is sync and whether it is async."""


class _Tee:
    """Reports the chunks of the stream that it wraps, and has all of that stream's other attributes."""

    _everycall: tuple[Any, Capture]

    def __getattr__(self, name: str) -> Any:
        if name == "_everycall":
            raise AttributeError(name)
        return getattr(self._everycall[0], name)


class _SyncUpload(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        stream, capture = self._everycall
        for chunk in stream:
            capture.sent(chunk)
            yield chunk
        capture.sent_all()

    def close(self) -> None:
        self._everycall[0].close()


class _AsyncUpload(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        stream, capture = self._everycall
        async for chunk in stream:
            capture.sent(chunk)
            yield chunk
        capture.sent_all()

    async def aclose(self) -> None:
        await self._everycall[0].aclose()


class _Download(_Tee):
    # The openai SDK drains a finished stream with a second iterator, and a mock then starts over.
    _iterated = False


class _SyncDownload(_Download):
    def __iter__(self) -> Iterator[bytes]:
        stream, capture = self._everycall
        if self._iterated:
            yield from stream
            return
        self._iterated = True
        try:
            for chunk in stream:
                capture.received(chunk)
                yield chunk
        except GeneratorExit:
            capture.closed()
            raise
        except BaseException as error:
            capture.failed(error)
            raise
        capture.completed()

    def close(self) -> None:
        stream, capture = self._everycall
        capture.closed()
        stream.close()


class _AsyncDownload(_Download):
    def __aiter__(self) -> AsyncIterator[bytes]:
        stream, capture = self._everycall
        chunks: AsyncIterator[bytes] = stream.__aiter__()
        is_first, self._iterated = not self._iterated, True
        return _Chunks(chunks, capture) if is_first else chunks

    async def aclose(self) -> None:
        stream, capture = self._everycall
        capture.closed()
        await stream.aclose()


class _Chunks:
    """Has all of an async generator's methods, since httpx2 closes only iterators that do."""

    def __init__(self, chunks: Any, capture: Capture) -> None:
        self._chunks, self._capture = chunks, capture

    def __del__(self) -> None:
        self._capture.closed()

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            self._capture.completed()
            raise
        except BaseException as error:
            self._capture.failed(error)
            raise
        self._capture.received(chunk)
        return chunk

    async def asend(self, _: None) -> bytes:
        return await self.__anext__()

    async def athrow(self, *error: Any) -> Any:
        self._capture.closed()
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        self._capture.closed()
        if hasattr(self._chunks, "athrow"):
            await self._chunks.aclose()


class _FakeBody:
    def __init__(self, fake: FakeReply, module: ModuleType) -> None:
        self._fake, self._module = fake, module
        self._chunks = iter(fake.chunks)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._chunks
        self.fail()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk
        await self.fail_async()

    async def fail_async(self) -> None:
        if self._fake.stall_s:
            await loops.sleep(self._fake.stall_s)
        self.fail()

    def fail(self) -> None:
        failure, module = self._fake.failure, self._module
        if failure == "refused":
            raise module.ConnectError("[Errno 111] Connection refused")
        if failure == "timeout":
            raise module.ReadTimeout("timed out")
        if failure == "disconnect":
            raise module.RemoteProtocolError(
                "Server disconnected without sending a response."
                if self._fake.status is None
                else "peer closed connection without sending complete message body (incomplete chunked read)"
            )
        if callable(failure):
            raise failure()


class Streams:
    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self._bases = sync, asynchronous = module.SyncByteStream, module.AsyncByteStream
        self.uploads = self._variants("Upload", _SyncUpload, _AsyncUpload)
        self.downloads = self._variants("Download", _SyncDownload, _AsyncDownload)
        self._fake = type("FakeBody", (_FakeBody, sync, asynchronous), {})

    def _variants(self, name: str, sync: type, asynchronous: type) -> Variants:
        sync_base, async_base = self._bases
        return {
            (True, False): type(name, (sync, sync_base), {}),
            (False, True): type(name, (asynchronous, async_base), {}),
            (True, True): type(name, (sync, asynchronous, sync_base, async_base), {}),
        }

    def tee(self, variants: Variants, stream: Any, capture: Capture) -> Any:
        """Wrap `stream` so that it reports to `capture`. `variants` is `uploads` or `downloads`."""
        variant = variants.get((isinstance(stream, self._bases[0]), isinstance(stream, self._bases[1])))
        if variant is None:
            return stream
        tee = variant()
        tee._everycall = stream, capture  # noqa: SLF001
        return tee

    def answer(self, fake: FakeReply, request: Any) -> Any:
        body = self._fake(fake, self._module)
        if fake.status is None:
            try:
                body.fail()
            except self._module.RequestError as error:
                error.request = request
                raise
        headers = [(name.encode(), value.encode()) for name, value in framed_headers(fake)]
        return self._module.Response(fake.status, headers=headers, stream=body)

    async def answer_async(self, fake: FakeReply, request: Any) -> Any:
        if fake.status is None and fake.stall_s:
            await self._fake(fake, self._module).fail_async()
        return self.answer(fake, request)
