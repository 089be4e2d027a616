"""Cobertura XML: a class a file, and a line for each line that defines items.

The root's rates count items, as the other reports do. A line with several items is a branch point, and is
hit only when all are covered, since many readers show nothing but hits.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree

from everycall._coverage.items import Item, Report, Tally
from everycall._records.formats import printable

_WIRE = "(on the wire)"


def cobertura(report: Report) -> str:
    root = ElementTree.Element(
        "coverage",
        _rates(report.counted)
        | {
            "lines-covered": str(report.tally.covered),
            "lines-valid": str(report.tally.total),
            "branches-covered": "0",
            "branches-valid": "0",
            "version": "everycall",
            "timestamp": str(int(time.time() * 1000)),
        },
    )
    ElementTree.SubElement(ElementTree.SubElement(root, "sources"), "source").text = printable(
        str(report.root)
    )
    packages: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in report.counted:
        file = printable(item.spot.file or _WIRE)
        packages[file.rpartition("/")[0].replace("/", ".") or "."][file].append(item)
    listed = ElementTree.SubElement(root, "packages")
    for name, files in sorted(packages.items()):
        rates = _rates([item for items in files.values() for item in items])
        classes = ElementTree.SubElement(
            ElementTree.SubElement(listed, "package", rates, name=name), "classes"
        )
        for file, items in sorted(files.items()):
            _add_class(classes, file, items)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _add_class(parent: ElementTree.Element, file: str, items: list[Item]) -> None:
    element = ElementTree.SubElement(
        parent, "class", _rates(items), name=file.rpartition("/")[2], filename=file
    )
    methods = ElementTree.SubElement(element, "methods")
    by_line: dict[int, list[Item]] = defaultdict(list)
    for number, item in enumerate(items, 1):
        line = item.spot.line or number
        by_line[line].append(item)
        name = printable(f"{item.kind} {item.label}")
        method = ElementTree.SubElement(methods, "method", _rates([item]), name=name, signature="")
        _add_line(ElementTree.SubElement(method, "lines"), line, [item])
    lines = ElementTree.SubElement(element, "lines")
    for line, sharing in sorted(by_line.items()):
        _add_line(lines, line, sharing)


def _add_line(parent: ElementTree.Element, number: int, items: list[Item]) -> None:
    covered, total = Tally.of(items)
    hits = min(len(item.tests) or item.covered for item in items)
    line = ElementTree.SubElement(parent, "line", number=str(number), hits=str(int(hits)), branch="false")
    if total > 1:
        line.set("branch", "true")
        line.set("condition-coverage", f"{100 * covered // total}% ({covered}/{total})")


def _rates(items: Sequence[Item]) -> dict[str, str]:
    rate = (Tally.of(items).percent or 0) / 100
    return {"line-rate": f"{rate:.4g}", "branch-rate": "0", "complexity": "0"}
