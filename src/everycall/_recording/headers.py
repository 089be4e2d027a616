"""What an exchange's URL and headers say."""

import functools
from collections.abc import Hashable
from operator import itemgetter

from everycall._records.redaction import credentials_in
from everycall._runtime.headers import as_text, by_name, numbered_as_retry, unpack
from everycall._runtime.pending import Exchange
from everycall._wire.replies import is_read_header

_PACKED_NUMBER = b"0123456789\xc4" + bytes([*range(1, 12), *range(0xA1, 0xAC)])
"""Digits, and what MessagePack puts before up to 11 of them."""


def reply_headers(exchange: Exchange) -> dict[str, str]:
    """Those that the parsers read, by lower-case name."""
    headers = unpack(exchange.reply_headers)
    read = _read_among(tuple(map(itemgetter(0), headers)), exchange.decoded)
    return {name: as_text(headers[at][-1]) for name, at in read.items()}


@functools.lru_cache(maxsize=128)
def _read_among(names: tuple[bytes | str, ...], decoded: bool) -> dict[str, int]:
    """The positions of the headers that are read. A provider sends the same names with each reply."""
    read = {name: at for at, each in enumerate(names) if is_read_header(name := as_text(each).lower())}
    if decoded:
        read.pop("content-encoding", None)
    return read


class RequestHead:
    """A request's URL and headers, and what follows from them. Requests with one `head_key` share one."""

    def __init__(self, exchange: Exchange) -> None:
        self.url, self.headers = str(exchange.url), by_name(unpack(exchange.request_headers))
        self.credentials = credentials_in(self.url, self.headers)
        self.numbered_as_retry = numbered_as_retry(self.headers)


def head_key(exchange: Exchange) -> Hashable:
    """Equal for requests whose URL and headers differ only in `content-length`, as a client's mostly do."""
    before, _, after = exchange.request_headers.rpartition(b"content-length")
    if not before:
        before, _, after = exchange.request_headers.rpartition(b"Content-Length")
    return exchange.url, before, after.lstrip(_PACKED_NUMBER)
