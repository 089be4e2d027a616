"""The httpx tap on clients, for a request that may reach no transport's tap.

The transport may be the user's own, or another library may have replaced its method. Such a request is
recorded here, afterwards, if no tap beneath has seen it.
"""

from collections.abc import Sized
from datetime import timedelta
from enum import IntEnum
from types import ModuleType
from typing import Any

from everycall._runtime import native
from everycall._runtime.guard import fault
from everycall._runtime.interceptors import FakeReply, has_interceptors
from everycall._runtime.patches import Method
from everycall._taps.capture import Capture, SeenRequest, ask, ask_async, start_capture
from everycall._taps.httpx_transports import TransportTap
from everycall._taps.nesting import Sending, outer_send

SYNC, ASYNC = "handle_request", "handle_async_request"
_MAX_NESTING = 4


class _Beneath(IntEnum):
    """What lies beneath a client's transport."""

    TAPPED = 0
    """Transports that we tap. A request that reaches none of them was never sent."""
    MAYBE_TAPPED = 1
    """A subclass of one, a bridge to aiohttp, or an application that may call a model itself."""
    UNKNOWN = 2
    """Perhaps the network, so the interceptors must be asked now."""


class _UncertainSend:
    """The block in which a request goes to a transport that may or may not pass it to another tap."""

    def __init__(self, tap: TransportTap, request: Any, seen: SeenRequest, beneath: _Beneath) -> None:
        self._tap, self._request, self.seen = tap, request, seen
        self.must_ask = beneath is _Beneath.UNKNOWN and has_interceptors()
        self.capture: Capture | None = None

    def __enter__(self) -> FakeReply | None:
        outer, interception = outer_send(), self.seen.interception
        self._sending = Sending(has_asked=self.must_ask or (outer is not None and outer.has_asked))
        self._sending.__enter__()
        self._started = native.perf_counter()
        return interception.fake_reply if interception else None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sending.__exit__()
        if self._sending.is_seen_beneath:
            if outer := outer_send():
                outer.is_seen_beneath = True
            if interception := self.seen.interception:
                self.capture = Capture(None, interception, interception.reply)
        else:
            # By now the transport may have read a body that was not at hand.
            self.seen.body = (self._tap.see(self._request) or self.seen).body
            self.capture = start_capture(self.seen, age_s=native.perf_counter() - self._started)
        if error is not None and self.capture is not None:
            self.capture.failed(error)


class ClientTap:
    def __init__(self, module: ModuleType, transports: TransportTap) -> None:
        self._transports = transports
        self._tapped = (module.HTTPTransport, module.AsyncHTTPTransport, module.MockTransport)
        self.installed: list[Method] = []
        """Our methods that are live. Another library may have replaced any of them on its class."""

    def sync_method(self, send: Method, gate: Sized) -> Method:
        def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (sending := self._uncertain_send(client, request, SYNC)) is None:
                return send(client, request)
            if sending.must_ask:
                sending.seen.body = request.read()
                ask(sending.seen)
            with sending as fake:
                if fake is None:
                    response = send(client, request)
                else:
                    response = _as_sent(self._transports.streams.answer(fake, request), request)
            return self._transports.follow(response, sending.capture) if sending.capture else response

        return send_single_request

    def async_method(self, send: Method, gate: Sized) -> Method:
        async def send_single_request(client: Any, request: Any) -> Any:
            if not gate or (sending := self._uncertain_send(client, request, ASYNC)) is None:
                return await send(client, request)
            if sending.must_ask:
                sending.seen.body = await request.aread()
                await ask_async(sending.seen)
            with sending as fake:
                if fake is None:
                    response = await send(client, request)
                else:
                    response = _as_sent(await self._transports.streams.answer_async(fake, request), request)
            return self._transports.follow(response, sending.capture) if sending.capture else response

        return send_single_request

    def _uncertain_send(self, client: Any, request: Any, method: str) -> _UncertainSend | None:
        """Return `None` unless this may be a model call that no transport's tap will see."""
        try:
            own_method = getattr(getattr(client._transport, method, None), "__func__", None)  # noqa: SLF001
            if own_method in self.installed and not client._mounts:  # noqa: SLF001
                return None
            if (seen := self._transports.see(request)) is None:
                return None
            beneath = self._beneath(client._transport_for_url(request.url), method, 0)  # noqa: SLF001
            return _UncertainSend(self._transports, request, seen, beneath) if beneath else None
        except Exception:
            fault("finding an httpx client's transport")
            return None

    def _is_ours(self, bound_method: object) -> bool:
        return getattr(bound_method, "__func__", None) in self.installed

    def _beneath(self, transport: Any, method: str, depth: int) -> _Beneath:
        kind, attributes = type(transport), getattr(transport, "__dict__", {}).copy()
        if isinstance(transport, self._tapped):
            if self._is_ours(getattr(transport, method, None)):
                return _Beneath.TAPPED
            # A subclass reaches our method through `super()`. A tracer or a mock may hold the untapped one.
            inherited = [getattr(base, method, None) for base in self._tapped if isinstance(transport, base)]
            can_reach = method not in attributes and any(each in self.installed for each in inherited)
            return _Beneath.MAYBE_TAPPED if can_reach else _Beneath.UNKNOWN
        if kind.__module__.startswith("everycall.") or hasattr(kind, "_send_single_request"):
            return _Beneath.TAPPED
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


def _as_sent(response: Any, request: Any) -> Any:
    """Give a fake reply what `_send_single_request` gives a real one."""
    response.request, response.elapsed = request, timedelta()
    return response
