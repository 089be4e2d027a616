"""The tap for DSPy's own engine, which speaks HTTP on bare sockets.

Its transports take a whole request, and return a reply whose `_chunks` yields the decoded body and whose
`_release` is called once, when the reply is finished with. A version without these names is left alone, and
its connections then get the warning.
"""

import errno
import importlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from everycall._runtime import loops
from everycall._runtime.guard import fault
from everycall._runtime.interceptors import FakeReply, has_interceptors
from everycall._runtime.patches import hook_existing
from everycall._taps import DSPY_TRANSPORTS
from everycall._taps.capture import Capture, SeenRequest, ask, ask_async, start_capture
from everycall._taps.connections import AccountedFor
from everycall._taps.framing import framed_headers
from everycall._wire.routes import match_tapped


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    with (
        hook_existing(getattr(module, "StdlibTransport", None), {"stream": _stream}),
        hook_existing(getattr(module, "StdlibAsyncTransport", None), {"_do_stream": _stream_async}),
    ):
        yield


def _see(args: tuple[Any, ...], kwargs: dict[str, Any]) -> SeenRequest | None:
    try:
        request = args[0] if args else kwargs["request"]
        if route := match_tapped(request.method, urlsplit(request.url).path):
            return SeenRequest(route, request.url, list(request.headers), bytes(request.body))
    except Exception:
        fault("reading a DSPy request")
    return None


def _stream(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (seen := _see(args, kwargs)) and has_interceptors():
        ask(seen)
    with AccountedFor():
        if not seen or (capture := start_capture(seen)) is None:
            return wrapped(*args, **kwargs)
        with capture:
            fake = capture.fake_reply
            response = _answer(fake, is_async=False) if fake else wrapped(*args, **kwargs)
    return _follow(response, capture, is_async=False)


async def _stream_async(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (seen := _see(args, kwargs)) and has_interceptors():
        await ask_async(seen)
    with AccountedFor():
        if not seen or (capture := start_capture(seen)) is None:
            return await wrapped(*args, **kwargs)
        with capture:
            fake = capture.fake_reply
            if fake and fake.status is None:
                await loops.sleep(fake.stall_s)
            response = _answer(fake, is_async=True) if fake else await wrapped(*args, **kwargs)
    return _follow(response, capture, is_async=True)


def _follow(response: Any, capture: Capture, *, is_async: bool) -> Any:
    try:
        capture.replied(response.status, list(response.headers), decoded=True)
        fields = vars(response)
        chunks, release = fields["_chunks"], fields["_release"]

        def closing(*args: Any, **kwargs: Any) -> Any:
            capture.closed()
            return release(*args, **kwargs)

        fields.update(_chunks=(_tee_async if is_async else _tee)(chunks, capture), _release=closing)
    except Exception:
        fault("following a DSPy reply")
    return response


def _tee(chunks: Iterator[bytes], capture: Capture) -> Iterator[bytes]:
    with capture:
        for chunk in chunks:
            capture.received(chunk)
            yield chunk
    capture.completed()


async def _tee_async(chunks: AsyncIterator[bytes], capture: Capture) -> AsyncIterator[bytes]:
    with capture:
        async for chunk in chunks:
            capture.received(chunk)
            yield chunk
    capture.completed()


def _answer(fake: FakeReply, *, is_async: bool) -> Any:
    if fake.status is None:
        raise _failure(fake)

    def chunks() -> Iterator[bytes]:
        yield from fake.chunks
        if fake.failure:
            raise _failure(fake)

    async def chunks_async() -> AsyncIterator[bytes]:
        for chunk in fake.chunks:
            yield chunk
        if fake.failure:
            await loops.sleep(fake.stall_s)
            raise _failure(fake)

    async def release_async(_: bool) -> None:
        pass

    transports = importlib.import_module(DSPY_TRANSPORTS)
    head = {"status": fake.status, "reason": "", "headers": framed_headers(fake), "http_version": "HTTP/1.1"}
    if is_async:
        return transports.AsyncTransportResponse(**head, chunks=chunks_async(), release=release_async)
    return transports.TransportResponse(**head, chunks=chunks(), release=lambda _: None)


def _failure(fake: FakeReply) -> Exception:
    if callable(fake.failure):
        return fake.failure()
    name, message = {
        "refused": ("ConnectError", f"[Errno {errno.ECONNREFUSED}] Connection refused"),
        "timeout": ("ReadTimeout", "read timed out"),
    }.get(fake.failure or "", ("ReadError", "the server closed the connection"))
    error: Exception = getattr(importlib.import_module(DSPY_TRANSPORTS), name)(message)
    return error
