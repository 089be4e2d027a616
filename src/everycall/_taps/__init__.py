"""Taps see the requests of an HTTP library, as near to the wire as that library allows.

Importing this package imports none of those libraries, and none of their taps. A tap is imported, and given
its module, once the application has imported that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from everycall._loading import Loading
from everycall._runtime import threads
from everycall._runtime.imports import Installer, SharedHooks, deferred
from everycall._taps import refusals

if TYPE_CHECKING:
    from everycall._runtime.interceptors import Interceptor

DSPY_TRANSPORTS = "dspy._vendor.lm15.transports"

INSTALLERS: dict[str, Installer] = {
    "httpx2": deferred("everycall._taps.httpx"),
    "httpx": deferred("everycall._taps.httpx"),
    "aiohttp": deferred("everycall._taps.aiohttp"),
    "aiohttp.client_ws": deferred("everycall._taps.aiohttp_websockets"),
    "urllib3": deferred("everycall._taps.urllib3"),
    "http.client": deferred("everycall._taps.http_client"),
    DSPY_TRANSPORTS: deferred("everycall._taps.dspy"),
    "vcr.stubs.aiohttp_stubs": deferred("everycall._taps.vcrpy"),
    "websockets.asyncio.client": deferred("everycall._taps.websockets", "install_async"),
    "websockets.legacy.client": deferred("everycall._taps.websockets", "install_legacy"),
    "websockets.sync.client": deferred("everycall._taps.websockets", "install_sync"),
    "websockets.trio.client": deferred("everycall._taps.websockets", "install_async"),
}
_hooks = SharedHooks(threads.INSTALLERS, INSTALLERS, refusals.INSTALLERS)


@contextmanager
def intercepting(interceptor: "Interceptor", *, process: bool) -> Iterator[None]:
    """Ask `interceptor` about the model calls of the whole process, or of this block and what it starts."""
    with Loading():
        from everycall._runtime.interceptors import for_context, for_process

    with _hooks.held(), for_process(interceptor) if process else for_context(interceptor):
        yield
