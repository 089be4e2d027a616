"""Headers on their way from a tap to the worker.

They travel as one object, so that the many small ones are freed while they are still in the CPU's cache.
"""

from collections.abc import Mapping, Sequence

from msgspec import msgpack

Headers = Sequence[Sequence[bytes | str]]
"""Each header starts with its name and ends with its value. httpx keeps the lower-case name between them."""

_encode = msgpack.Encoder(enc_hook=str).encode
unpack = msgpack.Decoder().decode


def pack(headers: Headers) -> bytes:
    try:
        return _encode(headers)
    except UnicodeError:
        # aiohttp hands over stray bytes as lone surrogates.
        return _encode(
            [[as_text(part).encode(errors="replace").decode() for part in each] for each in headers]
        )


def by_name(headers: Headers) -> dict[str, str]:
    """Return the headers as text, by their names in lower case."""
    return {as_text(header[0]).lower(): as_text(header[-1]) for header in headers}


def numbered_as_retry(headers: Mapping[str, str]) -> bool | None:
    """Whether an SDK says that its request is a retry. `None` where it does not number its attempts."""
    if (count := headers.get("x-stainless-retry-count")) is not None:
        return count != "0"
    if (attempt := headers.get("amz-sdk-request")) is not None:
        return "attempt=1" not in attempt.replace(" ", "").split(";")
    return None


def as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
