"""From what a fetch brought to a finished reply, and the little that it shows of that reply's request."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from everycall._records.jsontext import dumps
from everycall._wire.apis import background
from everycall._wire.compression import decompress
from everycall._wire.decoding import TooManyValues
from everycall._wire.endpoints import locate
from everycall._wire.fetch import ResultFormat
from everycall._wire.parsed import MAX_BODY, Billing, Reply, Request
from everycall._wire.replies import read_reply
from everycall._wire.results import TOO_LARGE
from everycall._wire.routes import Route, bare_path

_UNREAD = Reply(outcome="ok", incomplete="too_large")


class FetchedReply(NamedTuple):
    request: Request
    reply: Reply
    """It always has a `response_id`."""
    status: int
    is_history: bool = False
    """Its request did not put it off, so it is news only to a recording that saw that request cut short."""

    @property
    def is_cancelled(self) -> bool:
        return self.reply.provider_finish_reason == background.CANCELLED


def read_background(
    route: Route, url: str, headers: Mapping[str, str], body: bytes, tail: bytes | None
) -> FetchedReply | None:
    """Read a poll, a resumed stream or a cancellation. `None` unless it has a finished reply."""
    request, fetched_id = _request(route, url)
    if tail is None and (encoding := headers.get("content-encoding")):
        body, headers = decompress(body, encoding, MAX_BODY), {}
    # The other headers are the poll's own, and say nothing of the call.
    headers = {name: value for name, value in headers.items() if name == "content-encoding"}
    reply = read_reply(request, 200, headers, body, complete=False, tail=tail)
    if not background.is_finished(reply, body):
        return None
    reply = replace(reply, response_id=fetched_id)
    return FetchedReply(request, reply, 200, background.was_answered_at_once(body))


def read_result(
    route: Route, results: ResultFormat, url: str, data: bytes, position: int
) -> FetchedReply | None:
    """Read what a `ResultSplitter` gave at this position. `None` unless it is of a request that ran."""
    request, fetched_id = _request(route, url)
    unread = FetchedReply(request, replace(_UNREAD, response_id=f"{fetched_id}#{position}"), 200)
    if data == TOO_LARGE:
        return unread
    try:
        if (result := results.read(data)) is None:
            return None
    except TooManyValues:
        return unread
    params = b"{}" if result.custom_id is None else dumps({"custom_id": result.custom_id})
    request = replace(request, api=result.api, model=result.model, params=params)
    reply = read_reply(request, result.status, {}, result.body, complete=True)
    invented_id = f"{fetched_id}/{result.custom_id}" if result.custom_id else unread.reply.response_id
    reply = replace(
        reply,
        response_id=reply.response_id or result.id or invented_id,
        billing=replace(reply.billing or Billing(), batch=True) if result.status < 300 else None,
    )
    return FetchedReply(request, reply, result.status)


def _request(route: Route, url: str) -> tuple[Request, str]:
    """What the URL says of the request, and the id of what it fetches."""
    assert route.fetch is not None
    url = bare_path(url)
    found = route.fetch.path.search(url)
    assert found is not None
    endpoint = locate(route, url[: found.start()])
    request = Request(api=route.api, provider=endpoint.provider, base_url=endpoint.base_url)
    return request, unquote(found[1])
