"""Writes the reports that the settings ask for."""

import json
from collections.abc import Callable
from pathlib import Path

from everycall._coverage.items import Report
from everycall._coverage.reports.cobertura import cobertura
from everycall._coverage.reports.page import page
from everycall._coverage.settings import Settings
from everycall._runtime.config import SettingsError


def as_json(report: Report) -> str:
    return json.dumps(report.to_dict(), indent=2) + "\n"


def write_reports(report: Report, settings: Settings) -> list[Path]:
    """Return the paths written. One that cannot be written raises, after the others have been."""
    html = settings.html
    if html is not None and html.suffix.lower() not in (".html", ".htm"):
        html /= "index.html"
    forms: list[tuple[Path | None, Callable[[Report], str]]] = [
        (settings.json, as_json),
        (settings.xml, cobertura),
        (html, lambda report: page(report, settings.fail_under)),
    ]
    written, failures = [], []
    for path, render in forms:
        if path is None:
            continue
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(report), encoding="utf-8", errors="backslashreplace")
            written.append(path)
        except OSError as error:
            failures.append(f"The report {path} cannot be written: {error.strerror}. Give another path.")
    if failures:
        raise SettingsError(" ".join(failures))
    return written
