"""Decides which attempts belong to one call.

An attempt continues a call when the same task or thread, in the same step, has just failed at the same
URL, and either the SDK numbers it as a retry or, where the SDK has no counter, the body is the same too.
The request that follows a redirect continues its call as well, whatever its URL.

Behind the proxy there are no tasks to go by, and a coding agent numbers each retry as a first try and may
reorder its body. There, the model and the messages must be the same.
"""

from collections.abc import Hashable

from xxhash import xxh3_64_intdigest

from everycall._recording.headers import RequestHead
from everycall._records.attempts import Attempt
from everycall._records.cache import Cache
from everycall._runtime.pending import BodyBuffer, CallLink, Exchange, PendingAttempt
from everycall._runtime.tasks import REMOTE
from everycall._wire.requests import read_request

_REMEMBERED = 16_000
_UNNUMBERED_WINDOW_S = 600.0
_REDIRECT_WINDOW_S = 1.0


def first_try(pending: PendingAttempt) -> CallLink:
    return CallLink(pending.id, None, 0, 0.0)


class _Try:
    """An earlier attempt that a later one may be a retry of."""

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
        self._tries: Cache[Hashable, _Try] = Cache(_REMEMBERED)

    def link(self, exchange: Exchange, head: RequestHead) -> CallLink:
        if not self._tries:  # As in a healthy program. Making a key may hash the whole body.
            return first_try(exchange)
        last = self._tries.pop(_caller_key(exchange))
        is_retry = last is not None and exchange.clock - last.ended_clock <= _REDIRECT_WINDOW_S
        if not is_retry and (last := self._tries.pop(_key(exchange, head))):
            is_like_one = last.failed() and exchange.clock - last.ended_clock < _UNNUMBERED_WINDOW_S
            is_numbered = head.numbered_as_retry is not None and exchange.caller is not REMOTE
            is_retry = bool(head.numbered_as_retry) if is_numbered else is_like_one
        if last and is_retry:
            return CallLink(last.call_id, None, last.retry_count + 1, exchange.clock - last.clock)
        return first_try(exchange)

    def remember(self, exchange: Exchange, head: RequestHead, record: Attempt) -> None:
        this = self._tries.put(_key(exchange, head), _Try(exchange, record))
        if record.status in (307, 308):
            self._tries.put(_caller_key(exchange), this)

    def forget(self, exchange: Exchange, head: RequestHead) -> bool:
        """False if a later attempt has taken its place."""
        key = _key(exchange, head)
        last = self._tries.get(key)
        return last is not None and last.id == exchange.id and self._tries.pop(key) is last


def _caller_key(exchange: Exchange) -> Hashable:
    return id(exchange.caller), exchange.step.id if exchange.step else None


def _key(exchange: Exchange, head: RequestHead) -> Hashable:
    body, fingerprint = exchange.request_body, None
    if exchange.caller is REMOTE and isinstance(body, bytes):
        request = read_request(exchange.route, head.url, head.headers, body)
        parts = [str(request.model).encode(), *request.messages] if request and request.messages else [body]
        fingerprint = xxh3_64_intdigest(b"".join(parts))
    elif head.numbered_as_retry is None and body is not None:
        fingerprint = xxh3_64_intdigest(body.data if isinstance(body, BodyBuffer) else body)
    return _caller_key(exchange), head.url, fingerprint
