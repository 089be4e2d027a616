"""What a process knows of the proxies of the `everycall run --proxy` commands above it.

A tapped program's call passes both a tap and the proxy, and must be recorded once. The tap does it, since it
knows the step and the caller. It may not change the request, so before sending it leaves a claim: an empty
file, named after the request, in the proxy's folder. The proxy takes the claim and only forwards the request.
A websocket is claimed whole, by its first message.
"""

import functools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import unquote

from xxhash import xxh3_128_hexdigest

from everycall._runtime.context import Listener

# bootstrap/sitecustomize.py knows this name too.
_VARIABLE = "EVERYCALL_PROXIES"
_PROXIED = re.compile(r"(?P<scheme>http|ws)://(?P<host>[^/]+)/(?P<name>[^/?#]+)(?P<rest>.*)", re.DOTALL)


class Proxy(NamedTuple):
    url: str
    """`http://127.0.0.1:PORT`."""
    upstreams: Mapping[str, str]
    """The URLs by name, without credentials."""
    run_id: str
    claims_folder: str


@functools.cache
def inherited() -> tuple[Proxy, ...]:
    """Innermost first. The upstream of one may be the next."""
    return tuple(Proxy(**fields) for fields in json.loads(os.environ.get(_VARIABLE) or "[]"))


def environment(proxy: Proxy) -> dict[str, str]:
    """The variable that tells a child of `proxy`, and of those that this process knows."""
    return {_VARIABLE: json.dumps([each._asdict() for each in (proxy, *inherited())])}


def inherited_environment() -> dict[str, str]:
    """The variable that tells a child of the proxies that this process knows, if there are any."""
    return {_VARIABLE: json.dumps([each._asdict() for each in inherited()])} if inherited() else {}


_served_here: list[str] = []


@contextmanager
def served_here(url: str) -> Iterator[None]:
    """The process that serves a proxy starts a program that calls it, which is no cause for a warning."""
    _served_here.append(url)
    try:
        yield
    finally:
        _served_here.remove(url)


def is_ours(host: str, port: int) -> bool:
    return f"http://{host}:{port}" in (*_served_here, *(proxy.url for proxy in inherited()))


def destination(url: str) -> str:
    """Where a request for `url` arrives, past any of our proxies."""
    return [url, *(onward for _, onward in _hops(url))][-1]


def _hops(url: str) -> Iterator[tuple[Proxy, str]]:
    """Each proxy that a request passes, with the URL to which it sends the request on."""
    for proxy in inherited():
        parts = _PROXIED.fullmatch(url)
        if parts and proxy.url == f"http://{parts['host']}" and (base := proxy.upstreams.get(parts["name"])):
            url = (base.replace("http", "ws", 1) if parts["scheme"] == "ws" else base) + parts["rest"]
            yield proxy, url


def claim(
    url: str, body: bytes | None, listeners: tuple[Listener, ...], *, has_left: bool = False
) -> tuple[Listener, ...]:
    """Claim a request that is about to be sent, and return the listeners that the tap must record it for.

    A proxy's run is left out where it is too late to claim, or the claim cannot be written.
    """
    for proxy, _ in _hops(url):
        others = tuple(each for each in listeners if each.run_id != proxy.run_id)
        if len(others) < len(listeners) and (has_left or not _write_claim(proxy, url, body)):
            listeners = others
    return listeners


def claim_socket(url: str, first_message: object, listeners: tuple[Listener, ...]) -> None:
    if inherited():
        claim(url.partition("?")[0] + "/", _as_bytes(first_message), listeners)


def take_socket_claim(folder: str, first_message: object) -> bool:
    return take_claim(folder, "/", _as_bytes(first_message))


def _as_bytes(message: object) -> bytes:
    if isinstance(message, str):
        return message.encode(errors="replace")
    return bytes(message) if isinstance(message, bytes | bytearray | memoryview) else b""


def _write_claim(proxy: Proxy, url: str, body: bytes | None) -> bool:
    path = os.path.join(proxy.claims_folder, _digest(url, body) + os.urandom(8).hex())
    with suppress(OSError), open(path, "xb"):
        return True
    return False


def take_claim(folder: str, url: str, body: bytes | None) -> bool:
    """For the proxy: whether a tap records this request. Each claim counts for one request."""
    with suppress(OSError):
        if claims := os.listdir(folder):
            # A tap does not know a streamed body in advance, and then claims the endpoint alone.
            for digest in (_digest(url, body), _digest(url, None)):
                if name := next((each for each in claims if each.startswith(digest)), None):
                    os.unlink(os.path.join(folder, name))
                    return True
    return False


def _digest(url: str, body: bytes | None) -> str:
    # The end of the path is the one part of a URL that is the same at every hop.
    endpoint = unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2])
    return xxh3_128_hexdigest(endpoint.encode(errors="replace")) + xxh3_128_hexdigest(body or b"")
