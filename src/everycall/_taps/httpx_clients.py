"""The httpx tap on clients, for a request that may reach no transport's tap.

The transport may be somebody's own, or vcrpy may have replaced its method. Such a request is recorded here,
afterwards, if no tap beneath did.
"""

from collections.abc import Sized
from datetime import timedelta
from enum import IntEnum
from types import ModuleType
from typing import Any

from everycall._runtime import native
from everycall._runtime.context import MUTED, InContext, current_context
from everycall._runtime.guard import fault
from everycall._runtime.patches import Method
from everycall._taps import stand_ins
from everycall._taps.httpx_transports import TransportTap
from everycall._taps.nesting import Sending, mark, outer_send
from everycall._taps.stand_ins import Answer, Canned
from everycall._taps.watches import Watch
from everycall._wire.routes import Route

SYNC, ASYNC = "handle_request", "handle_async_request"
_MAX_NESTING = 4


class _Beneath(IntEnum):
    """What lies beneath a client's transport."""

    TAPPED = 0
    """Transports that we tap. A request that reaches none of them was never sent."""
    MAYBE_TAPPED = 1
    """A subclass of one, a bridge to aiohttp, or an application that may call a model itself."""
    UNKNOWN = 2
    """Perhaps the network, so this is the last place where a stand-in can answer."""


class ClientTap:
    def __init__(self, module: ModuleType, transports: TransportTap) -> None:
        self._transports = transports
        self._tapped = (module.HTTPTransport, module.AsyncHTTPTransport, module.MockTransport)
        self.installed: list[Method] = []
        """Our methods that are live. Another library may have put any other in a transport's place."""

    def sync_method(self, send: Method, gate: Sized) -> Method:
        def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (unsure := self._unsure(client, request, SYNC)) is None:
                return send(client, request)
            if unsure.must_ask:
                request.read()
            with unsure as canned:
                if canned is None:
                    response = send(client, request)
                else:
                    response = _as_sent(self._transports.streams.answer(canned, request), request)
            return response if unsure.watching is None else self._transports.follow(response, unsure.watching)

        return send_single_request

    def async_method(self, send: Method, gate: Sized) -> Method:
        async def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (unsure := self._unsure(client, request, ASYNC)) is None:
                return await send(client, request)
            if unsure.must_ask:
                await request.aread()
            with unsure as canned:
                if canned is None:
                    response = await send(client, request)
                else:
                    response = _as_sent(await self._transports.streams.async_answer(canned, request), request)
            return response if unsure.watching is None else self._transports.follow(response, unsure.watching)

        return send_single_request

    def _unsure(self, client: Any, request: Any, method: str) -> "_Unsure | None":
        """`None` unless this may be a model call that no transport's tap will see."""
        try:
            # The usual case, told cheaply: the client's only transport is one that we tap.
            sends = getattr(client._transport, method, None)  # noqa: SLF001
            if getattr(sends, "__func__", None) in self.installed and not client._mounts:  # noqa: SLF001
                return None
            if (route := self._transports.route(request)) is None:
                return None
            beneath = self._beneath(client._transport_for_url(request.url), method, 0)  # noqa: SLF001
            return _Unsure(self._transports, route, request, beneath) if beneath else None
        except Exception:
            fault("finding an httpx client's transport")
            return None

    def _beneath(self, transport: Any, method: str, depth: int) -> _Beneath:
        if isinstance(transport, self._tapped):
            intact = getattr(getattr(transport, method, None), "__func__", None) in self.installed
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


class _Unsure:
    """The block in which a request goes to a transport that may or may not pass it to another tap."""

    def __init__(self, tap: TransportTap, route: Route, request: Any, beneath: _Beneath) -> None:
        self._tap, self._route, self._request = tap, route, request
        self._outer = outer_send()
        asked = self._outer is not None and self._outer.asked
        self.must_ask = bool(stand_ins.active) and beneath is _Beneath.UNKNOWN and not asked
        """This is the stand-ins' last chance, and they need the whole body."""
        self._sending = Sending(route, None, recording=False, asked=asked or self.must_ask)
        self._answer: Answer = None
        self.watching: Watch | None = None

    def __enter__(self) -> Canned | None:
        if self.must_ask:
            request, body = self._request, self._tap.body_of(self._request) or b""
            self._answer = stand_ins.ask(self._route, request.url, request.headers.raw, body)
        self._clock = native.perf_counter()
        self._token = mark(self._sending)
        return self._answer if isinstance(self._answer, Canned) else None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sending.unmark(self._token)
        if self._outer is not None:
            self._outer.passed_on = True
        is_recorded = self._sending.passed_on or (self._outer is not None and self._outer.recording)
        with InContext(MUTED if is_recorded else current_context()):
            waited_s = native.perf_counter() - self._clock
            self.watching = self._tap.record(self._route, self._request, self._answer, waited_s)
        if error is not None and self.watching is not None:
            self.watching.failed(error)


def _as_sent(response: Any, request: Any) -> Any:
    """Give a canned reply what `_send_single_request` gives a real one."""
    response.request, response.elapsed = request, timedelta()
    return response
