"""Connections that no tap saw: what each process of a run knows of them, and what that comes to.

A connection counts only if its host serves models, and it may be another process that learns so. Until then
the host is held as a digest, so that a store names no other service of the program.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from everycall._records.base import Record

ClientKind = Literal["library", "program", "mcp_server"]
ClueKind = Literal[
    "outside_scope", "program", "isolated_python", "unjoined_python", "unknown_host", "library"
]

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


class Unrecorded(Record, frozen=True):
    """One client's connections to one host."""

    address: str
    """`host:port`."""
    client: str
    kind: ClientKind = "library"
    connections: int = 1
    """Of a program, how often it was started; of an MCP server, its calls."""


class ClientAndHost(NamedTuple):
    """What connections are counted by."""

    address: str
    client: str
    kind: ClientKind

    @classmethod
    def of(cls, found: Unrecorded) -> "ClientAndHost":
        return cls(found.address, found.client, found.kind)


class Clue(Struct, frozen=True, gc=False):
    """Something that would explain a run without calls."""

    kind: ClueKind
    name: str = ""


class Sightings(Struct, frozen=True, omit_defaults=True):
    """One process's share. It is stored as JSON, so a field may be added but not changed."""

    revision: int = 0
    known: tuple[Unrecorded, ...] = ()
    """To hosts that serve models."""
    doubtful: tuple[Unrecorded, ...] = ()
    """To other hosts, each with its digest for an address."""
    served: tuple[str, ...] = ()
    """The addresses that have had an attempt."""
    clues: tuple[Clue, ...] = ()


def canonical(address: str) -> str:
    """One spelling for all the names of this machine. Its services still differ by their ports."""
    host, _, port = address.rpartition(":")
    return f"localhost:{port}" if host in _LOOPBACK else address


def digest(address: str) -> str:
    return xxh3_64_hexdigest(canonical(address).encode(errors="replace"))


def of_run(shares: Iterable[Sightings]) -> tuple[Unrecorded, ...]:
    """The connections that a run's processes made to hosts which any of them knows to serve models."""
    shares = list(shares)
    served = {digest(address): address for share in shares for address in share.served}
    found = [each for share in shares for each in share.known]
    found += [
        Unrecorded(served[each.address], each.client, each.kind, each.connections)
        for share in shares
        for each in share.doubtful
        if each.address in served
    ]
    return summed(found)


def summed(found: Iterable[Unrecorded]) -> tuple[Unrecorded, ...]:
    """One entry for each client and host, the busiest first."""
    counts: Counter[ClientAndHost] = Counter()
    for each in found:
        counts[ClientAndHost.of(each)] += each.connections
    return tuple(Unrecorded(*key, count) for key, count in counts.most_common())


def by_address(found: Iterable[Unrecorded]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for each in found:
        counts[each.address] += each.connections
    return dict(counts)
