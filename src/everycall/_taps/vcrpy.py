"""The tap for vcrpy's aiohttp playback, which answers before aiohttp asks for a connection.

What vcrpy plays to httpx and urllib3 is seen by those libraries' own taps.
"""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from everycall._records.jsontext import dumps
from everycall._runtime.guard import fault
from everycall._runtime.patches import patch
from everycall._taps.watches import text_pairs, watch
from everycall._wire.routes import match


def install(module: ModuleType) -> AbstractContextManager[None]:
    return patch(module, "play_responses", _play)


def _play(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    response = wrapped(*args, **kwargs)
    try:
        request = args[1]
        if route := match(request.method.upper(), request.path):
            body = dumps(request.body) if isinstance(request.body, dict | list) else request.body
            body = body if isinstance(body, bytes) else None
            if watching := watch(route, request.uri, text_pairs(request.headers), body, answered=True):
                watching.replied(response.status, list(response.headers.items()))
                watching.received(response._body or b"")  # noqa: SLF001
                watching.completed()
    except Exception:
        fault("noting a reply that vcrpy played")
    return response
