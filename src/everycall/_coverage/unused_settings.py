"""Warnings for settings that are valid, and yet do nothing or not what was surely meant."""

import dataclasses
import fnmatch
import glob
import re
from collections.abc import Iterator, Sequence

from everycall._coverage.items import KINDS, Item
from everycall._coverage.rules import RULE_FILES
from everycall._coverage.settings import Settings
from everycall._coverage.source.files import project_files

_LIKE_A_RULE_FILE = re.compile(r"\.?agents?[-_. ]?cov(er|erage)?\.ya?ml(\.txt)?", re.IGNORECASE)


def omits(pattern: str, item: Item) -> bool:
    """Whether an entry of `omit` such as `tool:mcp_*` leaves the item out."""
    return ":" in pattern and fnmatch.fnmatchcase(f"{item.kind}:{item.name}", pattern)


def settings_warnings(settings: Settings, items: Sequence[Item]) -> Iterator[str]:
    """`items` are all that were found, those left out included."""
    for folder in dict.fromkeys([*settings.sources, settings.root]):
        for path in sorted(folder.glob("*")):
            if path.name not in RULE_FILES and _LIKE_A_RULE_FILE.fullmatch(path.name):
                yield f"{settings.relative(path)} is never read. Rename it {RULE_FILES[0]}."
    if settings.fail_under is not None and 0 < settings.fail_under < 1:
        given, meant = f"{settings.fail_under:g}", f"{100 * settings.fail_under:g}"
        yield f"fail-under is a percentage, so {given} means {given}%. For {meant}%, write {meant}."
    for pattern in settings.omit:
        if not any(omits(pattern, item) for item in items) and not _matches_a_file(pattern, settings):
            yield (
                f"omit = {pattern!r} matches no file and no item. Give a path from the project's root, "
                f"or KIND:NAME with one of {', '.join(KINDS)}."
            )
    names = [item.name.upper() for item in items if item.kind == "prompt"]
    for option, affixes in (("prompt-prefixes", settings.prefixes), ("prompt-suffixes", settings.suffixes)):
        for affix in affixes:
            if not any(affix.upper() in name for name in names):
                yield f"{option} = {affix!r} matches no prompt's name. Check its spelling and its case."


def _matches_a_file(pattern: str, settings: Settings) -> bool:
    # A pattern may name files that are never read anyway, such as the tests. That is no mistake.
    if next(glob.iglob(pattern, root_dir=settings.root), None):
        return True
    return any(file.omitted for file in project_files(dataclasses.replace(settings, omit=(pattern,))))
