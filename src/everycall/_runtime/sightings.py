"""How the calling thread tells its recordings of traffic that no tap can read."""

import os
from collections.abc import Mapping

from msgspec import Struct

from everycall._records.unrecorded import ClientKind, Unrecorded
from everycall._runtime import proxies
from everycall._runtime.context import current_context
from everycall._wire.hosts import serves_models


class Sighting(Struct, frozen=True, gc=False):
    connection: Unrecorded
    serves_models: bool
    """Whether the host is known to, whatever attempts it has had."""


def sighting(
    address: str, client: str, kind: ClientKind = "library", environment: Mapping[str, str] = os.environ
) -> Sighting | None:
    """`None` for a connection to one of our own proxies, which records its calls."""
    host, _, port = address.rpartition(":")
    if proxies.is_ours(host, int(port)):
        return None
    return Sighting(Unrecorded(address, client, kind), serves_models(address, environment))


def tell(news: object) -> None:
    """Pass a `Sighting` or a `Clue` to the recordings of the current context."""
    if news is not None:
        for listener in current_context().listeners():
            listener.update(news)
