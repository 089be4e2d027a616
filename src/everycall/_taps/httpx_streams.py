"""The byte streams that the httpx tap puts on requests and replies.

httpx checks a stream's base class, and httpx2 has its own, so the classes are finished once a module. No
async generator of ours is in a reply's chain: the loop would have one more to finalise, in an order that
can make it log errors.
"""

import importlib
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

from everycall._taps.stand_ins import Canned
from everycall._taps.watches import Watch

Variants = dict[tuple[bool, bool], type]
"""A class for each pair of: the stream is sync, the stream is async."""


class _Tee:
    _everycall: tuple[Any, Watch]

    def __getattr__(self, name: str) -> Any:
        if name == "_everycall":
            raise AttributeError(name)
        return getattr(self._everycall[0], name)


class _SyncUpload(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        stream, watching = self._everycall
        for chunk in stream:
            watching.sent(chunk)
            yield chunk
        watching.sent_all()

    def close(self) -> None:
        self._everycall[0].close()


class _AsyncUpload(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        stream, watching = self._everycall
        async for chunk in stream:
            watching.sent(chunk)
            yield chunk
        watching.sent_all()

    async def aclose(self) -> None:
        await self._everycall[0].aclose()


class _Download(_Tee):
    # The openai SDK drains a finished stream with a second iterator, and a mock then starts over.
    _iterated = False


class _SyncDownload(_Download):
    def __iter__(self) -> Iterator[bytes]:
        stream, watching = self._everycall
        if self._iterated:
            yield from stream
            return
        self._iterated = True
        received = watching.received
        try:
            for chunk in stream:
                received(chunk)
                yield chunk
        except GeneratorExit:
            watching.closed()
            raise
        except BaseException as error:
            watching.failed(error)
            raise
        watching.completed()

    def close(self) -> None:
        stream, watching = self._everycall
        watching.closed()
        stream.close()


class _AsyncDownload(_Download):
    def __aiter__(self) -> AsyncIterator[bytes]:
        stream, watching = self._everycall
        chunks: AsyncIterator[bytes] = stream.__aiter__()
        is_first, self._iterated = not self._iterated, True
        return _Chunks(chunks, watching) if is_first else chunks

    async def aclose(self) -> None:
        stream, watching = self._everycall
        watching.closed()
        await stream.aclose()


class _Chunks:
    """Has all of an async generator's methods, since httpx2 closes only iterators that do."""

    __slots__ = ("_chunks", "_watching")

    def __init__(self, chunks: Any, watching: Watch) -> None:
        self._chunks, self._watching = chunks, watching

    def __del__(self) -> None:
        self._watching.closed()

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            self._watching.completed()
            raise
        except BaseException as error:
            self._watching.failed(error)
            raise
        self._watching.received(chunk)
        return chunk

    async def asend(self, _: None) -> bytes:
        return await self.__anext__()

    async def athrow(self, *error: Any) -> Any:
        self._watching.closed()
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        self._watching.closed()
        if hasattr(self._chunks, "athrow"):
            await self._chunks.aclose()


class _CannedBody:
    def __init__(self, canned: Canned, module: ModuleType) -> None:
        self._canned, self._module = canned, module
        self._chunks = iter(canned.chunks)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._chunks
        self.fail()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk
        await self.async_fail()

    async def async_fail(self) -> None:
        if self._canned.stall_s:
            # httpx depends on anyio, which serves trio too.
            await importlib.import_module("anyio").sleep(self._canned.stall_s)
        self.fail()

    def fail(self) -> None:
        failure, module = self._canned.failure, self._module
        if failure == "refused":
            raise module.ConnectError("[Errno 111] Connection refused")
        if failure == "timeout":
            raise module.ReadTimeout("timed out")
        if failure == "disconnect":
            raise module.RemoteProtocolError(
                "Server disconnected without sending a response."
                if self._canned.status is None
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
        self._canned = type("CannedBody", (_CannedBody, sync, asynchronous), {})

    def _variants(self, name: str, sync: type, asynchronous: type) -> Variants:
        sync_base, async_base = self._bases
        return {
            (True, False): type(name, (sync, sync_base), {}),
            (False, True): type(name, (asynchronous, async_base), {}),
            (True, True): type(name, (sync, asynchronous, sync_base, async_base), {}),
        }

    def tee(self, variants: Variants, stream: Any, watching: Watch) -> Any:
        """`stream`, with one of `uploads` or `downloads` over it."""
        variant = variants.get((isinstance(stream, self._bases[0]), isinstance(stream, self._bases[1])))
        if variant is None:
            return stream
        tee = variant()
        tee._everycall = stream, watching  # noqa: SLF001
        return tee

    def answer(self, canned: Canned, request: Any) -> Any:
        body = self._canned(canned, self._module)
        if canned.status is None:
            try:
                body.fail()
            except self._module.RequestError as error:
                error.request = request
                raise
        headers = [(name.encode(), value.encode()) for name, value in (*canned.headers, canned.framing())]
        return self._module.Response(canned.status, headers=headers, stream=body)

    async def async_answer(self, canned: Canned, request: Any) -> Any:
        if canned.status is None and canned.stall_s:
            await self._canned(canned, self._module).async_fail()
        return self.answer(canned, request)
