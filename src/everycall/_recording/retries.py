"""Decides which attempts belong to one call.

An attempt continues a call when the same task or thread, in the same step, has just failed at the same
URL, and either the SDK numbers it as a retry or, where the SDK has no counter, the body is the same too.
"""

from collections import OrderedDict
from collections.abc import Hashable, Mapping

from xxhash import xxh3_64_intdigest

from everycall._runtime.flights import Exchange

_REMEMBERED = 8192
_UNNUMBERED_WINDOW_S = 600.0

Link = tuple[str, str | None, int, float]
"""`call_id`, `leg`, `retry_count` and `lost_s`."""


class _Try:
    __slots__ = ("call_id", "caller", "clock", "ended_clock", "exchange", "retry_count")

    def __init__(self, exchange: Exchange, call_id: str, retry_count: int) -> None:
        self.call_id, self.retry_count = call_id, retry_count
        # Held so that the id in this try's key is not reused.
        self.caller = exchange.caller
        self.clock = self.ended_clock = exchange.clock
        self.exchange: Exchange | None = exchange
        """Until it ends. An SDK may retry before it has closed the refused reply."""

    def failed(self) -> bool:
        return self.exchange is None or (self.exchange.status or 0) >= 400


class Retries:
    def __init__(self) -> None:
        self._tries: OrderedDict[Hashable, _Try] = OrderedDict()
        self._keys: dict[str, Hashable] = {}

    def link(self, exchange: Exchange, url: str, headers: Mapping[str, str]) -> Link:
        if exchange.call is not None:
            return exchange.call
        numbered = _numbered_as_retry(headers)
        body = exchange.request_body
        fingerprint = xxh3_64_intdigest(body.data) if numbered is None and body is not None else None
        key = (id(exchange.caller), exchange.step and exchange.step.id, url, fingerprint)
        last = self._tries.pop(key, None)
        link: Link = (exchange.id, None, 0, 0.0)
        if last is not None and (
            numbered
            or (
                numbered is None
                and last.failed()
                and exchange.clock - last.ended_clock < _UNNUMBERED_WINDOW_S
            )
        ):
            link = (last.call_id, None, last.retry_count + 1, exchange.clock - last.clock)
        self._tries[key] = _Try(exchange, link[0], link[2])
        self._keys[exchange.id] = key
        if len(self._tries) > _REMEMBERED:
            self._tries.popitem(last=False)
        return link

    def ended(self, exchange: Exchange, outcome: str) -> None:
        key = self._keys.pop(exchange.id, None)
        last = self._tries.get(key)
        if last is None or last.exchange is not exchange:
            return
        # A time-out set from outside reaches the transport as a cancellation.
        if outcome in ("error", "cancelled"):
            last.exchange, last.ended_clock = None, exchange.clock + exchange.duration_s
        else:
            del self._tries[key]


def _numbered_as_retry(headers: Mapping[str, str]) -> bool | None:
    """`None` where the SDK does not number its attempts."""
    if (count := headers.get("x-stainless-retry-count")) is not None:
        return count != "0"
    if (attempt := headers.get("amz-sdk-request")) is not None:
        return "attempt=1" not in attempt.replace(" ", "").split(";")
    return None
