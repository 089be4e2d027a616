"""The tap for vcrpy's aiohttp playback, which answers before aiohttp asks for a connection.

What vcrpy plays to httpx and urllib3 is seen by those libraries' own taps.
"""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from everycall._records.jsontext import dumps
from everycall._runtime.guard import fault
from everycall._runtime.patches import hook
from everycall._taps.capture import SeenRequest, start_capture
from everycall._wire.routes import match_tapped


def install(module: ModuleType) -> AbstractContextManager[object]:
    return hook(module, "play_responses", _play)


def _play(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    response = wrapped(*args, **kwargs)
    try:
        request = args[1]
        if route := match_tapped(request.method.upper(), request.path):
            body = dumps(request.body) if isinstance(request.body, dict | list) else request.body
            headers = list(request.headers.items())
            seen = SeenRequest(route, request.uri, headers, body if isinstance(body, bytes) else None)
            if capture := start_capture(seen):
                capture.replied(response.status, list(response.headers.items()))
                capture.received(response._body or b"")  # noqa: SLF001
                capture.completed()
    except Exception:
        fault("noting a reply that vcrpy played")
    return response
