"""Fallback beneath an SDK: HTTP clients that send each model request down the legs.

They are built on httpx2 or on httpx, chosen once a process. An SDK refuses a client of the other library,
and that httpx2 is installed says nothing: the price list depends on it.
"""

import re
import sys
from importlib import metadata
from importlib.util import find_spec
from typing import TYPE_CHECKING

__all__ = ["httpx"]

_SDKS = ("openai", "anthropic")


def _is_built_on_httpx(sdk: str) -> bool:
    try:
        requirements = metadata.requires(sdk) or ()
    except metadata.PackageNotFoundError:
        return False
    return any(re.match(r"httpx(?![\w.-])", each) and "extra" not in each for each in requirements)


def _needs_httpx() -> bool:
    # A framework may import its SDK only after it has been given the client.
    in_use = [sdk for sdk in _SDKS if sdk in sys.modules] or _SDKS
    return any(map(_is_built_on_httpx, in_use)) or find_spec("httpx2") is None


if TYPE_CHECKING:
    import httpx2 as httpx
else:
    try:
        if _needs_httpx():
            import httpx
        else:
            import httpx2 as httpx
    except ImportError:
        raise ImportError("A Fallback's HTTP clients need httpx2 or httpx: pip install httpx2") from None
