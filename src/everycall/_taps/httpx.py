"""The tap for httpx and httpx2: on their transports, and on clients whose transport is another.

`Client.send` is left alone, because the openai SDK behaves differently when that is wrapped.
"""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from everycall._runtime.patches import patch_method
from everycall._taps.httpx_clients import ASYNC, SYNC, ClientTap
from everycall._taps.httpx_transports import TransportTap


@contextmanager
def install(module: ModuleType) -> Iterator[None]:
    transports, clients = _taps_for(module)
    with ExitStack() as patches:
        for owner, name, maker in (
            (module.HTTPTransport, SYNC, transports.sync_method),
            (module.MockTransport, SYNC, transports.sync_method),
            (module.AsyncHTTPTransport, ASYNC, transports.async_method),
            (module.MockTransport, ASYNC, transports.async_method),
            (module.Client, "_send_single_request", clients.sync_method),
            (module.AsyncClient, "_send_single_request", clients.async_method),
        ):
            clients.installed.append(method := patches.enter_context(patch_method(owner, name, maker)))
            patches.callback(clients.installed.remove, method)
        yield


@functools.cache
def _taps_for(module: ModuleType) -> tuple[TransportTap, ClientTap]:
    """One pair a module, so that overlapping scopes, and httpx aliased to httpx2, hold the same patches."""
    transports = TransportTap(module)
    return transports, ClientTap(module, transports)
