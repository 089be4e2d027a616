"""Answers an SDK's own retry with the failure that caused it, sending nothing.

A header stops the openai and anthropic SDKs after a status, but nothing stops them after a connection
error. They number their retries, so a call that the application makes anew is never taken for one.
"""

from everycall._fallback.chain import lock
from everycall._fallback.http import httpx
from everycall._runtime import native

_MAX_KEPT = 4096
# Well past the SDKs' longest back-off.
_KEPT_S = 60.0


class Echoes:
    def __init__(self) -> None:
        # No exception is kept: its traceback would hold the request's body.
        self._failures: dict[int, tuple[float, type[httpx.RequestError], str, list[str]]] = {}

    def keep(self, request: httpx.Request, error: httpx.RequestError) -> None:
        key, now = _fingerprint(request), native.monotonic()
        with lock:
            self._failures.pop(key, None)
            self._failures[key] = (now, type(error), str(error), list(getattr(error, "__notes__", ())))
            while len(self._failures) > _MAX_KEPT:
                del self._failures[next(iter(self._failures))]

    def repeat(self, request: httpx.Request) -> None:
        """Raise if the request is the SDK's retry of one that has failed on every leg."""
        if request.headers.get("x-stainless-retry-count", "0") == "0":
            return
        kept = self._failures.get(_fingerprint(request))
        if kept is None or native.monotonic() - kept[0] > _KEPT_S:
            return
        _, kind, message, notes = kept
        error = kind(message)
        for note in notes:
            error.add_note(note)
        self.keep(request, error)
        raise error


def _fingerprint(request: httpx.Request) -> int:
    # A form gets a new boundary each time it is sent.
    boundary = request.headers.get("content-type", "").partition("boundary=")[2].encode()
    return hash((str(request.url), request.content.replace(boundary, b"") if boundary else request.content))
