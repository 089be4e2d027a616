"""The viewer's one HTML page.

Scripts and styles are inline, because a browser loads no modules from file://, and the page's
Content-Security-Policy allows exactly them, by hash. Recorded text enters the page in one place only: a
JSON block in which every "<" is escaped.
"""

import base64
import hashlib
import re
from dataclasses import dataclass
from importlib.resources import files

from everycall._records.jsontext import dumps

_STYLES = ("theme.css", "parts.css", "runs.css", "timeline.css", "details.css", "charts.css")
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:async function|function|const) (\w+))", re.MULTILINE)


@dataclass(frozen=True)
class Page:
    html: bytes
    policy: str


def build_page(report_data: object = None) -> Page:
    """With `report_data` the page may make no request at all; without, it asks its own server."""
    modules: dict[str, str] = {}
    _link("main", modules)
    script = "\n".join(modules.values())
    style = "\n".join(map(_read, _STYLES))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    data = ""
    if report_data is None:
        policy += "; connect-src 'self'"
    else:
        escaped = dumps(report_data).decode().replace("<", "\\u003c")
        data = f'<script type="application/json" id="report-data">{escaped}</script>'
    html = _read("index.html").format(policy=policy, style=style, data=data, script=script)
    return Page(html.encode(), policy)


def _link(name: str, modules: dict[str, str]) -> None:
    """Add a module after those that it imports, in a scope of its own."""
    source = _read(f"{name}.js")
    for _, imported in _IMPORT.findall(source):
        if imported not in modules:
            _link(imported, modules)
    body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = $\2;", source))
    exports = ", ".join(_EXPORT.findall(source))
    modules[name] = f"const ${name} = (() => {{\n{body}\nreturn {{ {exports} }};\n}})();"


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
