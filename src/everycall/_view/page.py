"""The viewer's one HTML page.

A browser loads no module from file://, so each is a data URL, unchanged, which an import map names. The
page's Content-Security-Policy allows exactly these modules and the inline styles, by hash. Recorded text
enters the page in one place only: a JSON block in which every "<" is escaped.
"""

import base64
import hashlib
from dataclasses import dataclass
from graphlib import TopologicalSorter
from importlib.resources import files

from everycall._records.jsontext import dumps

_STYLES = ("theme.css", "parts.css", "runs.css", "timeline.css", "details.css", "charts.css", "answers.css")
_STATIC = files(__package__) / "static"


@dataclass(frozen=True)
class Page:
    html: bytes
    policy: str
    """Its Content-Security-Policy, which the server repeats in a header."""


def build_page(report_data: object = None) -> Page:
    """With `report_data` the page may make no request at all; without, it asks its own server."""
    urls, hashes, tags = {}, [], []
    for name, source in _modules().items():
        urls[name] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
        hashes.append(_hash(source))
        tags.append(f'<script type="module" src="{urls[name]}" integrity="{hashes[-1]}"></script>')
    import_map = dumps({"imports": urls}).decode()
    allowed = " ".join(f"'{each}'" for each in (_hash(import_map), *hashes))
    style = "\n".join(map(_read, _STYLES))
    policy = (
        f"default-src 'none'; script-src {allowed}; style-src '{_hash(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = ""
    if report_data is None:
        policy += "; connect-src 'self'"
    else:
        escaped = dumps(report_data).decode().replace("<", "\\u003c")
        data = f'<script type="application/json" id="report-data">{escaped}</script>'
    html = _read("index.html").format(
        policy=policy, style=style, data=data, import_map=import_map, modules="\n".join(tags)
    )
    return Page(html.encode(), policy)


def _modules() -> dict[str, str]:
    """The source of each module by the name that imports it, each after those that it names.

    The policy lets a module load only through a tag of its own, which carries its hash, so that tag must
    come before any import of it. The import map could carry the hashes, but WebKit's policy ignores those.
    """
    names = sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js"))
    # The comment gives a module its name in stack traces and in the debugger.
    sources = {f"everycall/{name}": f"{_read(name)}//# sourceURL=everycall/{name}" for name in names}
    needs = {name: [other for other in sources if f'"{other}"' in source] for name, source in sources.items()}
    return {name: sources[name] for name in TopologicalSorter(needs).static_order()}


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
