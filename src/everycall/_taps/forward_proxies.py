"""Learns where a connection to an HTTP proxy is bound, from the first line that is sent on it.

Hooking `send` would slow every socket of the process. So this one socket gets another class, until its first
write.
"""

import functools
import os
import re
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from everycall._records.unrecorded import canonical
from everycall._wire.hosts import address_of

_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
_TARGET = re.compile(rb"(?:CONNECT |[A-Z]+ (?=http://))((?:http://)?[^\s/]+)")
_FIRST_LINE_BYTES = 300

_waiting: "WeakKeyDictionary[Any, Callable[[str | None], None]]" = WeakKeyDictionary()


def is_proxy(address: str) -> bool:
    named = (address_of(url, 80) for name in _VARIABLES if (url := os.environ.get(name)))
    return canonical(address) in map(canonical, filter(None, named))


def on_first_line(sock: Any, found: Callable[[str | None], None]) -> None:
    """Call `found` with the address that `sock` asks the proxy for."""
    _waiting[sock] = found
    sock.__class__ = _peeking(sock.__class__)


@functools.cache
def _peeking(own_class: Any) -> type:
    def peek(sock: Any, data: Any) -> Any:
        sock.__class__ = own_class
        found = _waiting.pop(sock, None)
        if found and isinstance(data, bytes | bytearray | memoryview):
            target = _TARGET.match(bytes(data[:_FIRST_LINE_BYTES]))
            found(target and address_of(target[1].decode("latin-1")))
        return sock

    members = {
        "__slots__": (),
        "send": lambda sock, data, *flags: peek(sock, data).send(data, *flags),
        "sendall": lambda sock, data, *flags: peek(sock, data).sendall(data, *flags),
    }
    return type(own_class.__name__, (own_class,), members)
