"""Taps: one an HTTP library, each as near to the wire as that library allows.

Importing this package imports none of those libraries. An installer is given its module once the
application has imported it.
"""

from everycall._runtime.imports import Installer
from everycall._taps import aiohttp, httpx, urllib3, vcrpy

INSTALLERS: dict[str, Installer] = {
    "httpx2": httpx.install,
    "httpx": httpx.install,
    "aiohttp": aiohttp.install,
    "urllib3": urllib3.install,
    "vcr.stubs.aiohttp_stubs": vcrpy.install,
}
