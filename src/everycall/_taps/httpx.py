"""The tap for httpx and httpx2.

The transports that really send, and `MockTransport`, are tapped: a transport that wraps one of them to
retry, cache or fall back then yields one attempt for each request that it lets through.

A client's transport may also reach none of them: it is somebody's own, or vcrpy has replaced its method. So
the client's `_send_single_request` is tapped too, and records such a request if no tap beneath it did.
`Client.send` is left alone, because the openai SDK behaves differently when that is wrapped.
"""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from enum import IntEnum
from operator import attrgetter, itemgetter
from types import ModuleType
from typing import Any

import wrapt

from everycall._runtime.guard import fault
from everycall._runtime.patches import patch
from everycall._taps import stand_ins
from everycall._taps.httpx_streams import Streams
from everycall._taps.watches import Sending, Watch, outer_send, watch
from everycall._wire.routes import Route, match

Send = Callable[..., Any]
_SYNC, _ASYNC = "handle_request", "handle_async_request"
_MAX_NESTING = 4
_name_and_value = itemgetter(0, -1)


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    tap = _tap_for(module)
    with ExitStack() as patches:
        for owner, name, wrapper in (
            (module.HTTPTransport, _SYNC, tap.transport),
            (module.MockTransport, _SYNC, tap.transport),
            (module.AsyncHTTPTransport, _ASYNC, tap.async_transport),
            (module.MockTransport, _ASYNC, tap.async_transport),
            (module.Client, "_send_single_request", tap.client),
            (module.AsyncClient, "_send_single_request", tap.async_client),
        ):
            patches.enter_context(patch(owner, name, wrapper))
        yield


class _Beneath(IntEnum):
    """What lies beneath a client's transport."""

    TAPPED = 0
    """Transports that we tap. A request that reaches none of them was never sent."""
    MAYBE_TAPPED = 1
    """A subclass of one, a bridge to aiohttp, or an application that may call a model itself."""
    UNKNOWN = 2
    """Perhaps the network, so this is the last place where a stand-in can answer."""


@functools.lru_cache(maxsize=256)
def _post_route(path: str) -> Route | None:
    return match("POST", path)


class _Tap:
    def __init__(self, module: ModuleType) -> None:
        self._streams = Streams(module)
        self._whole = module.ByteStream
        self._tapped = (module.HTTPTransport, module.AsyncHTTPTransport, module.MockTransport)
        # What lies behind the URL, headers and body is read with no Python call, where it is as we expect.
        probe = module.Request("POST", "http://host/a%20b?c", headers={"A": "b"})
        parsed = getattr(probe.url, "_uri_reference", None)
        is_alike = isinstance(parsed, tuple) and str(parsed) == str(probe.url) and hasattr(parsed, "path")
        self._url_of = attrgetter("url._uri_reference" if is_alike else "url")
        is_alike = (b"A", b"a", b"b") in getattr(probe.headers, "_list", ())
        self._headers_of = attrgetter("headers._list" if is_alike else "headers.raw")
        is_alike = getattr(module.ByteStream(b"a"), "_stream", None) == b"a"
        self._bytes_of: Callable[[Any], bytes] = attrgetter("_stream") if is_alike else b"".join

    def _route(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Route | None:
        try:
            request = args[0] if args else kwargs.get("request")
            return (
                _post_route(self._url_of(request).path)
                if getattr(request, "method", None) == "POST"
                else None
            )
        except Exception:
            fault("reading an httpx request's path")
            return None

    def transport(self, wrapped: Send, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        route = self._route(args, kwargs)
        if route is None:
            return wrapped(*args, **kwargs)
        request = args[0] if args else kwargs["request"]
        if stand_ins.active:
            request.read()
        body, watching = self._start(route, request)
        if not watching:
            return wrapped(*args, **kwargs)
        own = None if body is not None else self._tee(request, watching)
        try:
            if watching.canned:
                response = self._streams.answer(watching.canned, request)
            else:
                with Sending(route, body, recording=True, asked=False):
                    response = wrapped(*args, **kwargs)
        except BaseException as error:
            watching.failed(error)
            raise
        finally:
            if own is not None:
                self._untee(request, own)
        return self._follow(response, watching)

    def async_transport(self, wrapped: Send, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        route = self._route(args, kwargs)
        if route is None:
            return wrapped(*args, **kwargs)
        return self._send(route, wrapped, args, kwargs)

    async def _send(self, route: Route, wrapped: Send, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request = args[0] if args else kwargs["request"]
        if stand_ins.active:
            await request.aread()
        body, watching = self._start(route, request)
        if not watching:
            return await wrapped(*args, **kwargs)
        own = None if body is not None else self._tee(request, watching)
        try:
            if watching.canned:
                response = await self._streams.async_answer(watching.canned, request)
            else:
                with Sending(route, body, recording=True, asked=False):
                    response = await wrapped(*args, **kwargs)
        except BaseException as error:
            watching.failed(error)
            raise
        finally:
            if own is not None:
                self._untee(request, own)
        return self._follow(response, watching)

    def client(self, wrapped: Send, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        route = None if self._is_plain(client, _SYNC) else self._route(args, kwargs)
        if route is None or not (beneath := self._look_beneath(client, args, _SYNC)):
            return wrapped(*args, **kwargs)
        request = args[0]
        if stand_ins.active and beneath is _Beneath.UNKNOWN:
            request.read()
        with _Unsure(self, route, request, beneath) as unsure:
            if canned := unsure.watching.canned:
                response = _as_sent(self._streams.answer(canned, request), request)
            else:
                response = wrapped(*args, **kwargs)
        return self._follow(response, unsure.watching)

    def async_client(self, wrapped: Send, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        route = None if self._is_plain(client, _ASYNC) else self._route(args, kwargs)
        if route is None or not (beneath := self._look_beneath(client, args, _ASYNC)):
            return wrapped(*args, **kwargs)
        return self._send_unsure(route, beneath, functools.partial(wrapped, *args, **kwargs), args[0])

    async def _send_unsure(self, route: Route, beneath: _Beneath, send: Send, request: Any) -> Any:
        if stand_ins.active and beneath is _Beneath.UNKNOWN:
            await request.aread()
        with _Unsure(self, route, request, beneath) as unsure:
            if canned := unsure.watching.canned:
                response = _as_sent(await self._streams.async_answer(canned, request), request)
            else:
                response = await send()
        return self._follow(response, unsure.watching)

    def _is_plain(self, client: Any, method: str) -> bool:
        """The usual case, told cheaply: the client's only transport is one that we tap."""
        kind = type(getattr(client, "_transport", None))
        return (
            kind in self._tapped
            and not getattr(client, "_mounts", True)
            and issubclass(type(vars(kind).get(method)), wrapt.FunctionWrapper)
        )

    def _look_beneath(self, client: Any, args: tuple[Any, ...], method: str) -> _Beneath:
        try:
            return self._beneath(client._transport_for_url(args[0].url), method, 0)  # noqa: SLF001
        except Exception:
            fault("finding an httpx client's transport")
            return _Beneath.TAPPED

    def _beneath(self, transport: Any, method: str, depth: int) -> _Beneath:
        if isinstance(transport, self._tapped):
            intact = isinstance(getattr(transport, method, None), wrapt.BoundFunctionWrapper)
            return _Beneath.TAPPED if intact else _Beneath.MAYBE_TAPPED
        kind = type(transport)
        if kind.__module__.startswith("everycall.") or hasattr(kind, "_send_single_request"):
            return _Beneath.TAPPED
        attributes = getattr(transport, "__dict__", {}).copy()
        if "app" in attributes or "aiohttp" in kind.__name__.lower():
            return _Beneath.MAYBE_TAPPED
        held = [
            self._beneath(each, method, depth + 1)
            for value in attributes.values()
            for each in (value[:8] if type(value) in (list, tuple) else (value,))
            if depth < _MAX_NESTING
            and (hasattr(type(each), method) or hasattr(type(each), "_send_single_request"))
        ]
        return max(held, default=_Beneath.UNKNOWN)

    def body_of(self, request: Any) -> bytes | None:
        """The request's body, if that can be had without using it up."""
        return b"".join(request.stream) if isinstance(request.stream, self._whole) else None

    def _start(self, route: Route, request: Any) -> tuple[bytes | None, Watch]:
        try:
            stream, url = request.stream, self._url_of(request)
            body = self._bytes_of(stream) if type(stream) is self._whole else self.body_of(request)
            headers = list(map(_name_and_value, self._headers_of(request)))
        except Exception:
            fault("reading an httpx request")
            return None, Watch()
        return body, watch(route, url, headers, body, body is None)

    def _tee(self, request: Any, watching: Watch) -> Any:
        """Have a one-shot body noted as it is sent. Returns the request's own stream."""
        own = request.stream
        request.stream = self._streams.upload(own, watching)
        return own

    def _untee(self, request: Any, own: Any) -> None:
        # A transport that has read the body has left it there in one piece, and that must stay.
        if not isinstance(request.stream, self._whole):
            request.stream = own

    def _follow(self, response: Any, watching: Watch) -> Any:
        try:
            if watching:
                content = getattr(response, "_content", None)
                headers = list(map(_name_and_value, self._headers_of(response)))
                watching.replied(response.status_code, headers, decoded=content is not None)
                if content is None:
                    response.stream = self._streams.download(response.stream, watching)
                else:
                    watching.received(content)
                    watching.completed()
        except Exception:
            fault("following an httpx reply")
        return response


class _Unsure:
    """The block in which a request goes to a transport that may or may not pass it to another tap."""

    def __init__(self, tap: _Tap, route: Route, request: Any, beneath: _Beneath) -> None:
        self._tap, self._route, self._request = tap, route, request
        self._outer = outer_send()
        asked = self._outer is not None and self._outer.asked
        asking = bool(stand_ins.active) and beneath is _Beneath.UNKNOWN and not asked
        body = tap.body_of(request) or b""
        self.watching = Watch(
            stand_ins.ask(route, request.url, request.headers.raw, body) if asking else None
        )
        self._sending = Sending(route, None, recording=False, asked=asked or asking)
        self._clock = time.perf_counter()

    def __enter__(self) -> "_Unsure":
        self._sending.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sending.__exit__()
        if self._outer is not None:
            self._outer.passed_on = True
        if not self._sending.passed_on and not (self._outer is not None and self._outer.recording):
            request, waited_s = self._request, time.perf_counter() - self._clock
            body = self._tap.body_of(request)
            self.watching.record(self._route, request.url, request.headers.raw, body, waited_s=waited_s)
        if error is not None:
            self.watching.failed(error)


def _as_sent(response: Any, request: Any) -> Any:
    """Give a canned reply what `_send_single_request` gives a real one."""
    response.request, response.elapsed = request, timedelta()
    return response


# One tap a module, so that overlapping scopes, and httpx aliased to httpx2, hold the same wrappers.
_tap_for = functools.cache(_Tap)
