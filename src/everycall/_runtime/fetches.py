"""Fetches of late replies, as the calling thread holds them. None is an attempt until a worker has read it.

Each result of a batch goes to the recordings by itself as soon as its bytes are whole. So a download is never
held at once, and a recording that falls behind knows exactly how many results it has lost.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from everycall._loading import Loading
from everycall._runtime.context import Context
from everycall._runtime.endings import OK, Ending
from everycall._runtime.headers import by_name, unpack
from everycall._runtime.ids import new_id
from everycall._runtime.pending import Chunk, Exchange

if TYPE_CHECKING:
    from everycall._wire.results import ResultSplitter


class PendingFetch(Exchange, kw_only=True):
    """A request for one background response, or else one result of a batch, which is ended from the start."""

    position: int = 0
    """Of a result in its download."""


class BatchDownload(Exchange, kw_only=True):
    """A download that may hold the results of a batch. The recordings are told of those, and not of this."""

    context: Context
    template: PendingFetch
    splitter: "ResultSplitter | None" = None
    count: int = 0

    def receive(self, chunk: Chunk) -> None:
        if self.status != 200 or not any(listener.is_open for listener in self.listeners):
            return
        if self.splitter is None:
            with Loading():
                from everycall._wire.results import ResultSplitter

            encoding = "" if self.decoded else by_name(unpack(self.reply_headers)).get("content-encoding", "")
            self.splitter = ResultSplitter(self.route.fetch.results, encoding)
        self._hand_over(self.splitter.feed(bytes(chunk)))

    def end(self, ending: Ending, size: int = 0) -> None:
        splitter, self.splitter = self.splitter, None
        if splitter is not None:
            self._hand_over(splitter.close())

    def _hand_over(self, results: Iterable[bytes]) -> None:
        for data in results:
            result = replace(self.template, id=new_id(), reply_body=data, position=self.count, ending=OK)
            self.count += 1
            result.start(self.context, len(data))


def start_fetch(exchange: Exchange, context: Context) -> Exchange:
    """Return what takes the reply of `exchange`, whose route has a `fetch`."""
    context = context.with_call(None)  # A fetch within a leg of a `Fallback` is no try of that leg.
    fields: dict[str, Any] = asdict(exchange) | {"uploading": False, "request_body": None}
    fetch = PendingFetch(**fields)
    if exchange.route.fetch.results is not None:
        return BatchDownload(**fields, context=context, template=fetch)
    fetch.start(context, 0)
    return fetch
