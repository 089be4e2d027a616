"""What a request's URL and headers say. A client sends the same ones each time, so they are read once."""

import functools
from collections.abc import Hashable

from everycall._records.redaction import credentials_in, is_credential_header
from everycall._runtime.flights import Exchange, PackedHeaders

_REMEMBERED = 64
_LENGTH = b"Content-Length\0"

_is_credential = functools.lru_cache(maxsize=512)(is_credential_header)


def unpack(headers: PackedHeaders) -> dict[str, str]:
    """By lower-case name."""
    parts = (headers.decode("latin-1") if isinstance(headers, bytes) else headers).split("\0")
    return dict(zip(map(str.lower, parts[::2]), parts[1::2]))  # noqa: B905 - no headers give one empty part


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
        key: Hashable = exchange.url, headers
        if isinstance(headers, bytes):
            before, _, after = headers.partition(_LENGTH)
            key = exchange.url, before, after.lstrip(b"0123456789")
        envelope = self._known.get(key)
        if envelope is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            envelope = self._known[key] = Envelope(str(exchange.url), unpack(headers))
        return envelope
