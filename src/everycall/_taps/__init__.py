"""Taps see the requests of an HTTP library, as near to the wire as that library allows.

Importing this package imports none of those libraries. An installer is given its module once the
application has imported it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from everycall._runtime import threads
from everycall._runtime.imports import Installer, SharedHooks
from everycall._runtime.interceptors import Interceptor, for_context, for_process
from everycall._taps import (
    aiohttp,
    aiohttp_websockets,
    dspy,
    http_client,
    httpx,
    refusals,
    urllib3,
    vcrpy,
    websockets,
)

INSTALLERS: dict[str, Installer] = {
    "httpx2": httpx.install,
    "httpx": httpx.install,
    "aiohttp": aiohttp.install,
    "aiohttp.client_ws": aiohttp_websockets.install,
    "urllib3": urllib3.install,
    "http.client": http_client.install,
    dspy.PACKAGE: dspy.install,
    "vcr.stubs.aiohttp_stubs": vcrpy.install,
    "websockets.asyncio.client": websockets.install_async,
    "websockets.legacy.client": websockets.install_legacy,
    "websockets.sync.client": websockets.install_sync,
    "websockets.trio.client": websockets.install_async,
}
_hooks = SharedHooks(threads.INSTALLERS, INSTALLERS, refusals.INSTALLERS)


@contextmanager
def intercepting(interceptor: Interceptor, *, process: bool) -> Iterator[None]:
    """Ask `interceptor` about the model calls of the whole process, or of this block and what it starts."""
    with _hooks.held(), for_process(interceptor) if process else for_context(interceptor):
        yield
