"""Tells the recordings of a new connection, unless a tapped library is the one that has opened it."""

import functools
import sys
import traceback
from types import FrameType
from typing import Any

from everycall._runtime import sightings
from everycall._runtime.callers import Author, author_of
from everycall._runtime.guard import fault
from everycall._runtime.tasks import running_loop
from everycall._taps import forward_proxies
from everycall._taps.nesting import outer_send

_TAPPED = ("httpx.", "httpx2.", "urllib3.", "http.client.", "websockets.")
_ONLY_CONNECTS = ("everycall", "wrapt", "sentry_sdk", "ddtrace", "opentelemetry", "socks", "uvloop")


def note(address: str | None, client: str | None = None, sock: Any = None) -> None:
    """`address` is `host:port`. Without a `client`, it is looked for on the calling thread's stack."""
    try:
        if address is None or outer_send() or not (client := client or _untapped_client()):
            return
        if sock is not None and forward_proxies.is_proxy(address):
            forward_proxies.on_first_line(sock, functools.partial(note, client=client))
        else:
            sightings.tell(sightings.sighting(address, client))
    except Exception:
        fault("noting a connection")


def _untapped_client() -> str | None:
    """The package that the user's code is connecting through, or `None` if that is a tapped library."""
    client = None
    for frame, _ in traceback.walk_stack(sys._getframe(1)):  # noqa: SLF001
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if f"{module}.".startswith(_TAPPED) or _connects_for_http_client(frame):
            return None
        if author_of(frame) is Author.USER:
            break
        if package == "asyncio" and frame.f_code.co_name == "_run":
            break  # The task ends here, and what follows runs the loop.
        if not (client or package in sys.stdlib_module_names or package in _ONLY_CONNECTS):
            client = package
    return client or ("asyncio" if running_loop() else "socket")


def _connects_for_http_client(frame: FrameType) -> bool:
    """A subclass of `HTTPConnection`, such as httplib2's, may connect in its own way and is still tapped."""
    base = getattr(sys.modules.get("http.client"), "HTTPConnection", None)
    is_candidate = frame.f_code.co_name == "connect" and isinstance(base, type)
    return is_candidate and base in type(frame.f_locals.get("self")).__mro__
