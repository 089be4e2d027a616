"""The viewer's one HTML page.

A browser loads no module from file://, so an import map holds each of them as a data URL, unchanged. The
page's Content-Security-Policy allows exactly these modules and the inline styles, by hash. Recorded text
enters the page in one place only: a JSON block in which every "<" is escaped.
"""

import base64
import hashlib
from dataclasses import dataclass
from importlib.resources import files

from everycall._records.jsontext import dumps

_STYLES = ("theme.css", "parts.css", "runs.css", "timeline.css", "details.css", "charts.css")
_STATIC = files(__package__) / "static"
_START = 'import "everycall/main.js";'


@dataclass(frozen=True)
class Page:
    html: bytes
    policy: str
    """Its Content-Security-Policy, which the server repeats in a header."""


def build_page(report_data: object = None) -> Page:
    """With `report_data` the page may make no request at all; without, it asks its own server."""
    urls, hashes = {}, {}
    for name in sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js")):
        # The comment gives the module its name in stack traces and in the debugger.
        source = f"{_read(name)}//# sourceURL=everycall/{name}\n"
        url = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
        urls[f"everycall/{name}"], hashes[url] = url, _hash(source)
    import_map = dumps({"imports": urls, "integrity": hashes}).decode()
    scripts = " ".join(f"'{each}'" for each in (_hash(import_map), _hash(_START), *hashes.values()))
    style = "\n".join(map(_read, _STYLES))
    policy = (
        f"default-src 'none'; script-src {scripts}; style-src '{_hash(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = ""
    if report_data is None:
        policy += "; connect-src 'self'"
    else:
        escaped = dumps(report_data).decode().replace("<", "\\u003c")
        data = f'<script type="application/json" id="report-data">{escaped}</script>'
    html = _read("index.html").format(
        policy=policy, style=style, data=data, import_map=import_map, start=_START
    )
    return Page(html.encode(), policy)


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
