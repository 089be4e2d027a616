"""Answers an SDK's own retry with the failure that caused it, sending nothing.

A header stops the openai and anthropic SDKs after a status, but nothing stops them after a connection
error. They number their retries, so a call that the application makes anew is never taken for one.
"""

from typing import NamedTuple

from everycall._fallback.http import httpx
from everycall._records.cache import Cache
from everycall._runtime import native
from everycall._runtime.headers import numbered_as_retry

_MAX_KEPT = 4096
# Well past the SDKs' longest back-off.
_KEPT_S = 60.0


class _Failure(NamedTuple):
    """An exception without its traceback, which would hold the request's body."""

    at: float
    kind: type[httpx.RequestError]
    message: str
    notes: list[str]


class RecentFailures:
    def __init__(self) -> None:
        self._failures: Cache[int, _Failure] = Cache(_MAX_KEPT)

    def keep(self, request: httpx.Request, error: httpx.RequestError) -> None:
        notes = list(getattr(error, "__notes__", ()))
        self._failures.put(
            _fingerprint(request), _Failure(native.monotonic(), type(error), str(error), notes)
        )

    def repeat(self, request: httpx.Request) -> None:
        """Raise if the request is the SDK's retry of one that has failed on every leg."""
        if not numbered_as_retry(request.headers):
            return
        kept = self._failures.get(_fingerprint(request))
        if kept is None or native.monotonic() - kept.at > _KEPT_S:
            return
        error = kept.kind(kept.message)
        for note in kept.notes:
            error.add_note(note)
        self.keep(request, error)
        raise error


def _fingerprint(request: httpx.Request) -> int:
    # A form gets a new boundary each time it is sent.
    boundary = request.headers.get("content-type", "").partition("boundary=")[2].encode()
    return hash((str(request.url), request.content.replace(boundary, b"") if boundary else request.content))
