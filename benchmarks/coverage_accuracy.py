"""Recall and precision of the inventory on published agent packages.

    python benchmarks/coverage_accuracy.py [--cache FOLDER] [--verbose] [PACKAGE]...

pip downloads the pinned wheel of each package in coverage_labels.toml. A wheel is unpacked and read, and
never installed or run. A prompt is found if an item is in its file, within two lines of its label.
"""

import argparse
import subprocess
import tempfile
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

from everycall._coverage.settings import Settings
from everycall._coverage.source.inventory import Inventory

LABELS = Path(__file__).with_name("coverage_labels.toml")
NEAR_LINES = 2


def unpacked(name: str, version: str, cache: Path) -> Path:
    folder = cache / f"{name}-{version}"
    if not folder.exists():
        with tempfile.TemporaryDirectory() as wheels:
            # Only a wheel will do: to describe a source distribution, pip runs its code.
            options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
            command = ["pip", "download", *options, "-d", wheels, f"{name}=={version}"]
            subprocess.run(command, check=True)
            with zipfile.ZipFile(next(Path(wheels).glob("*.whl"))) as wheel:
                wheel.extractall(folder)
    return folder


def take_nearest(items: list, file: str, line: int) -> bool:
    """Remove the item that a label stands for, and say whether there was one."""
    near = [
        item
        for item in items
        if f"/{item.spot.file}".endswith(f"/{file}") and abs(item.spot.line - line) <= NEAR_LINES
    ]
    if near:
        items.remove(min(near, key=lambda item: abs(item.spot.line - line)))
    return bool(near)


def score(folder: Path, labels: dict) -> tuple[Counter, list[str]]:
    """The counts for one package, and a line for each mistake."""
    inventory = Inventory(Settings(folder))
    items = [prompt.item for prompt in inventory.prompts]
    wanted = [(file, line) for file, lines in labels.get("prompts", {}).items() for line in lines]
    missed = [f"missed prompt {file}:{line}" for file, line in wanted if not take_nearest(items, file, line)]
    for file, lines in labels.get("either", {}).items():
        for line in lines:
            take_nearest(items, file, line)
    tools, found = Counter(labels["tools"]), Counter(tool.item.name for tool in inventory.tools)
    counts = Counter(
        prompts=len(wanted),
        prompts_found=len(wanted) - len(missed),
        tools=tools.total(),
        tools_found=(tools & found).total(),
        false=len(items) + (found - tools).total(),
    )
    return counts, [
        *missed,
        *(f"false prompt {item.where} {item.name}: {item.description[:70]}" for item in items),
        *(f"missed tool {name}" for name in (tools - found).elements()),
        *(f"false tool {name}" for name in (found - tools).elements()),
    ]


def row(name: str, style: str, counts: Counter) -> str:
    true = counts["prompts_found"] + counts["tools_found"]
    pairs = (
        (counts["prompts_found"], counts["prompts"]),
        (counts["tools_found"], counts["tools"]),
        (true, true + counts["false"]),
    )
    cells = (f"{part}/{whole} {part / whole:4.0%}" if whole else "-" for part, whole in pairs)
    return f"{name:<24}{style:<14}" + "".join(f"{cell:>16}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="default: all")
    parser.add_argument("--cache", type=Path, help="keep the unpacked packages here")
    parser.add_argument("--verbose", action="store_true", help="list each mistake")
    arguments = parser.parse_args()
    packages = tomllib.loads(LABELS.read_text())
    totals: dict[str, Counter] = {}
    print(f"{'package':<24}{'style':<14}{'prompts found':>16}{'tools found':>16}{'found is true':>16}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.packages or packages:
            labels = packages[name]
            folder = unpacked(name, labels["version"], (arguments.cache or Path(temporary)).resolve())
            counts, mistakes = score(folder, labels)
            totals.setdefault(labels["set"], Counter()).update(counts)
            print(row(name, labels["style"], counts))
            for mistake in mistakes if arguments.verbose else ():
                print(f"    {mistake}")
    for name, counts in (*totals.items(), ("all", sum(totals.values(), Counter()))):
        print(row(name, "", counts))


if __name__ == "__main__":
    main()
