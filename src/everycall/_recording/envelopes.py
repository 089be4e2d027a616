"""What an exchange's URL and headers say. They are much the same each time, so they are read once."""

import functools
from collections.abc import Hashable
from operator import itemgetter

from everycall._records.redaction import credentials_in, is_credential_header
from everycall._runtime.headers import as_text, by_name, unpack
from everycall._runtime.pending import Exchange
from everycall._wire.replies import is_read_header

_REMEMBERED = 64
_PACKED_NUMBER = b"0123456789\xc4" + bytes([*range(1, 12), *range(0xA1, 0xAC)])
"""Digits, and what MessagePack puts before up to 11 of them."""

_is_credential = functools.lru_cache(maxsize=512)(is_credential_header)
_name = itemgetter(0)


def reply_headers(exchange: Exchange) -> dict[str, str]:
    """Those that the parsers read, by lower-case name."""
    headers = unpack(exchange.reply_headers)
    read = _read_among(tuple(map(_name, headers)), exchange.decoded)
    return {name: as_text(headers[at][-1]) for name, at in read}


@functools.lru_cache(maxsize=128)
def _read_among(names: tuple[bytes | str, ...], decoded: bool) -> list[tuple[str, int]]:
    read = [(name, at) for at, each in enumerate(names) if is_read_header(name := as_text(each).lower())]
    return [(name, at) for name, at in read if not (decoded and name == "content-encoding")]


class Envelope:
    """Its `content-length` may be that of an earlier request."""

    __slots__ = ("credentials", "headers", "numbered_as_retry", "url")

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.url, self.headers = url, headers
        self.credentials = credentials_in(
            url, {name: headers[name] for name in filter(_is_credential, headers)}
        )
        self.numbered_as_retry: bool | None = None
        """`None` where the SDK does not number its attempts."""
        if (count := headers.get("x-stainless-retry-count")) is not None:
            self.numbered_as_retry = count != "0"
        elif (attempt := headers.get("amz-sdk-request")) is not None:
            self.numbered_as_retry = "attempt=1" not in attempt.replace(" ", "").split(";")


class Envelopes:
    def __init__(self) -> None:
        self._known: dict[Hashable, Envelope] = {}

    def of(self, exchange: Exchange) -> Envelope:
        headers = exchange.request_headers
        before, _, after = headers.rpartition(b"content-length")
        if not before:
            before, _, after = headers.rpartition(b"Content-Length")
        key = exchange.url, before, after.lstrip(_PACKED_NUMBER)
        envelope = self._known.get(key)
        if envelope is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            envelope = self._known[key] = Envelope(str(exchange.url), by_name(unpack(headers)))
        return envelope
