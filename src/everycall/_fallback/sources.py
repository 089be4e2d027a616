"""Turns whatever a leg's function returns into chunks, and closes it afterwards.

The function and its stream run at the call's context. That context is swapped in for each pull and saved
after it, so a step that the stream opens survives its yields and never reaches the consumer.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import Any

from everycall._fallback.calls import refuse_coroutine, settled
from everycall._fallback.workers import Worker
from everycall._runtime.context import Context, InContext, current_context
from everycall._runtime.generators import adopt

END = object()


class Source:
    def __init__(self, make: Callable[[], object], context: Context) -> None:
        self._make, self._context = make, context
        self._chunks: Iterator[object] | None = None
        self._closers = ExitStack()

    def pull(self) -> object:
        """The next chunk, or `END`. The first pull sends the request."""
        with InContext(self._context):
            try:
                if self._chunks is None:
                    self._chunks = self._open()
                return next(self._chunks, END)
            finally:
                self._context = current_context()

    def close(self) -> None:
        # The answer is settled by now, and a broken connection often fails to close.
        with InContext(self._context), suppress(Exception):
            self._closers.close()

    def _open(self) -> Iterator[object]:
        stream = self._make()
        refuse_coroutine(stream, "llm.astream(...)")
        stream = _inner(stream)
        if hasattr(type(stream), "__enter__"):
            stream = self._closers.enter_context(stream)
        elif hasattr(stream, "close"):
            self._closers.callback(stream.close)
        _check(stream)
        chunks: Iterator[object] = stream if hasattr(stream, "__next__") else iter(stream)
        if chunks is not stream and hasattr(chunks, "close"):
            self._closers.callback(chunks.close)
        return chunks


class AsyncSource:
    """A blocking stream, such as boto3's, is read on a worker so that the loop goes on."""

    def __init__(self, make: Callable[[], object], context: Context) -> None:
        self._make, self._context = make, context
        self._chunks: AsyncIterator[object] | Worker | None = None
        self._closers = AsyncExitStack()

    async def pull(self) -> object:
        with InContext(self._context):
            try:
                is_first = self._chunks is None
                if self._chunks is None:
                    self._chunks = await self._open()
                if isinstance(self._chunks, Worker):
                    return await self._chunks.apull()
                try:
                    return await (adopt(self._chunks, None, None) if is_first else anext(self._chunks))
                except StopAsyncIteration:
                    return END
            finally:
                self._context = current_context()

    async def close(self) -> None:
        with InContext(self._context), suppress(Exception):
            await self._closers.aclose()

    async def _open(self) -> AsyncIterator[object] | Worker:
        stream = _inner(await settled(self._make()))
        if hasattr(type(stream), "__aenter__"):
            stream = await self._closers.enter_async_context(stream)
        elif hasattr(stream, "__aiter__"):
            self._closers.push_async_callback(_aclose, stream)
        if not hasattr(stream, "__aiter__"):
            worker = Worker(Source(lambda: stream, current_context()))
            self._closers.callback(worker.stop, wait=False)
            return worker
        chunks: AsyncIterator[object] = stream if hasattr(stream, "__anext__") else aiter(stream)
        if chunks is not stream:
            self._closers.push_async_callback(_aclose, chunks)
        return chunks


async def _aclose(stream: object) -> None:
    if close := getattr(stream, "aclose", None) or getattr(stream, "close", None):
        await settled(close())


def _inner(result: Any) -> Any:
    """boto3 returns its stream inside a dictionary."""
    if isinstance(result, Mapping):
        return result.get("stream", result.get("body", result))
    return result


def _check(stream: object) -> None:
    kind = type(stream)
    # A pydantic model can be iterated, by its fields.
    is_whole = isinstance(stream, str | bytes | Mapping) or hasattr(kind, "model_dump")
    if not is_whole and (hasattr(kind, "__iter__") or hasattr(kind, "__next__")):
        return
    if hasattr(kind, "__aiter__") or hasattr(kind, "__aenter__"):
        raise TypeError(f"The function returned a {kind.__name__}, which is async. Use `llm.astream(...)`.")
    raise TypeError(
        f"The function returned a {kind.__name__}, which is not a stream of chunks. "
        "Ask the SDK for one (`stream=True`), or use `llm.call(...)`."
    )
