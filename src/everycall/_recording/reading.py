"""Parses and redacts the bytes of exchanges, many at a time. For the recording's worker alone.

Each stage runs over all of them before the next begins. Its code then stays in the CPU's caches, and what
is new in them is searched for credentials as one text.
"""

from collections.abc import Hashable, Sequence

from msgspec import Struct

from everycall._recording.headers import RequestHead, head_key, reply_headers
from everycall._recording.privacy import Privacy
from everycall._records.attempts import Encoded
from everycall._records.cache import Cache
from everycall._runtime.endings import OK
from everycall._runtime.fetches import PendingFetch
from everycall._runtime.pending import BodyBuffer, Exchange, PendingAttempt, ends_of
from everycall._wire.fetched import FetchedReply, read_background, read_result
from everycall._wire.parsed import Reply, Request
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request
from everycall._wire.resent import KnownHistories

_NO_REPLY = Reply(outcome="abandoned")
_NO_CONTENT = Encoded()
_MAX_HELD_BYTES = 2**20


class Reading(Struct):
    """What has been read of one attempt."""

    pending: PendingAttempt
    privacy: Privacy
    request: Request
    head: RequestHead | None = None
    """`None` for a manual attempt."""
    request_bytes: int | None = None
    content: Encoded = _NO_CONTENT
    """The request's, redacted."""
    reply: Reply | None = None
    """`None` until it has been read."""
    redacted_reply: Reply = _NO_REPLY


class Reader:
    def __init__(self) -> None:
        self._heads: Cache[Hashable, RequestHead] = Cache(512)
        self._histories = KnownHistories()
        self._newest_body = b""
        """Held only so that glibc does not give a whole batch's memory back, to fault it in for the next.

        That is a tenth of the cost of the overhead benchmark's resent history.
        """

    def head_of(self, exchange: Exchange) -> RequestHead:
        key = head_key(exchange)
        return self._heads.get(key) or self._heads.put(key, RequestHead(exchange))

    def read(self, exchanges: Sequence[Exchange], privacy: Privacy) -> dict[str, Reading]:
        """The model calls among `exchanges`, by id. Those that have ended have their replies too."""
        readings, histories, ended, latest_head = {}, [], [], None
        for exchange in exchanges:
            head, body = self.head_of(exchange), exchange.request_body
            data, tail = (None, None) if body is None else ends_of(body)
            size = body.size if isinstance(body, BodyBuffer) else None if body is None else len(body)
            known, too_large = self._histories.find(data) if data else None, tail is not None
            request = read_request(
                exchange.route, head.url, head.headers, data, too_large=too_large, tail=tail, known=known
            )
            if request is None:
                exchange.wanted = False
                continue
            if data and request.messages and privacy.content:
                self._histories.note(data, request.messages, known)
                self._newest_body = data if len(data) <= _MAX_HELD_BYTES else b""
            if head is not latest_head:
                privacy.learn((latest_head := head).credentials)
            readings[exchange.id] = reading = Reading(exchange, privacy, request, head, size)
            histories.append(known)
            if exchange.ending is not None:
                ended.append(reading)
        contents = privacy.requests([reading.request for reading in readings.values()], histories)
        for reading, content in zip(readings.values(), contents, strict=True):
            reading.content = content
        read_replies(ended, privacy)
        return readings


def given(pending: PendingAttempt, privacy: Privacy, request: Request) -> Reading:
    """The reading of a request that came in no bytes of its own."""
    return Reading(pending, privacy, request, content=privacy.requests([request], [None])[0])


def give_reply(reading: Reading, reply: Reply) -> None:
    reading.reply, reading.redacted_reply = reply, reading.privacy.replies([reply])[0]


def read_replies(readings: Sequence[Reading], privacy: Privacy) -> None:
    """Give the readings of exchanges their replies, as far as those have come."""
    replies = [_reply_of(reading) for reading in readings]
    for reading, reply, redacted in zip(readings, replies, privacy.replies(replies), strict=True):
        reading.reply, reading.redacted_reply = reply, redacted


def _reply_of(reading: Reading) -> Reply:
    exchange = reading.pending
    assert isinstance(exchange, Exchange)
    is_complete, status = exchange.ending is OK, exchange.status
    if status is None:
        return _NO_REPLY
    data, tail = ends_of(exchange.reply_body)
    headers, content = reply_headers(exchange), reading.privacy.content
    return read_reply(
        reading.request, status, headers, data, complete=is_complete, tail=tail, with_blocks=content
    )


def read_fetched(fetch: PendingFetch, url: str) -> FetchedReply | None:
    data, tail = ends_of(fetch.reply_body)
    if (results := fetch.route.fetch.results) is not None:
        return read_result(fetch.route, results, url, data, fetch.position)
    return (
        read_background(fetch.route, url, reply_headers(fetch), data, tail) if fetch.status == 200 else None
    )
