"""Decides which attempts belong to one call.

An attempt continues a call when the same task or thread, in the same step, has just failed at the same
URL, and either the SDK numbers it as a retry or, where the SDK has no counter, the body is the same too.
The request that follows a redirect continues its call as well, whatever its URL.
"""

from collections import OrderedDict
from collections.abc import Hashable

from xxhash import xxh3_64_intdigest

from everycall._recording.envelopes import Envelope
from everycall._records.attempts import Attempt
from everycall._runtime.pending import BodyBuffer, Exchange

_REMEMBERED = 8192
_UNNUMBERED_WINDOW_S = 600.0
_REDIRECT_WINDOW_S = 1.0

Link = tuple[str, str | None, int, float]
"""`call_id`, `leg`, `retry_count` and `lost_s`."""
FIRST_TRY = (None, 0, 0.0)
"""The rest of a link, for a call's first attempt outside a `Fallback`."""


class _Try:
    __slots__ = ("call_id", "caller", "clock", "ended_clock", "id", "in_flight", "outcome", "retry_count")

    def __init__(self, exchange: Exchange, record: Attempt) -> None:
        self.id, self.call_id, self.retry_count = record.id, record.call_id, record.retry_count
        self.outcome = record.outcome
        # Held so that the id in this try's key is not reused.
        self.caller = exchange.caller
        self.clock, self.ended_clock = exchange.clock, exchange.clock + exchange.duration_s
        # An SDK may retry before it has closed the refused reply.
        self.in_flight = exchange if record.ended_at is None else None

    def failed(self) -> bool:
        if self.in_flight is not None:
            return (self.in_flight.status or 0) >= 400
        # A time-out set from outside reaches the transport as a cancellation.
        return self.outcome in ("error", "cancelled")


class Retries:
    """Remembers the attempts that are in flight or did not end well."""

    def __init__(self) -> None:
        self._tries: OrderedDict[Hashable, _Try] = OrderedDict()

    def link(self, exchange: Exchange, envelope: Envelope) -> Link:
        numbered = envelope.numbered_as_retry
        last = redirected = None
        if self._tries:
            redirected = self._tries.pop(_caller_key(exchange), None)
            if redirected is not None and exchange.clock - redirected.ended_clock > _REDIRECT_WINDOW_S:
                redirected = None
            last = redirected or self._tries.pop(_key(exchange, envelope), None)
        if last is not None and (
            redirected
            or numbered
            or (
                numbered is None
                and last.failed()
                and exchange.clock - last.ended_clock < _UNNUMBERED_WINDOW_S
            )
        ):
            return last.call_id, None, last.retry_count + 1, exchange.clock - last.clock
        return exchange.id, *FIRST_TRY

    def remember(self, exchange: Exchange, envelope: Envelope, record: Attempt) -> None:
        self._tries[_key(exchange, envelope)] = this = _Try(exchange, record)
        if record.status in (307, 308):
            self._tries[_caller_key(exchange)] = this
        while len(self._tries) > _REMEMBERED:
            self._tries.popitem(last=False)

    def forget(self, exchange: Exchange, envelope: Envelope) -> bool:
        """False if a later attempt has taken its place."""
        key = _key(exchange, envelope)
        last = self._tries.get(key)
        return last is not None and last.id == exchange.id and self._tries.pop(key) is last


def _caller_key(exchange: Exchange) -> Hashable:
    return id(exchange.caller), exchange.step.id if exchange.step else None


def _key(exchange: Exchange, envelope: Envelope) -> Hashable:
    body, fingerprint = exchange.request_body, None
    if envelope.numbered_as_retry is None and body is not None:
        fingerprint = xxh3_64_intdigest(body.data if isinstance(body, BodyBuffer) else body)
    return _caller_key(exchange), envelope.url, fingerprint
