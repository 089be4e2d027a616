"""Settings: the command line over `[tool.everycall]` over the defaults."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everycall._runtime.config import SettingsError, read_table

PREFIXES = ("PROMPT_", "TEMPLATE_", "SYS_MSG_", "SYSTEM_MESSAGE")
SUFFIXES = ("_PROMPT", "_TEMPLATE")


@dataclass(frozen=True)
class Settings:
    root: Path
    source_dirs: tuple[Path, ...] = ()
    json: Path | None = None
    xml: Path | None = None
    html: Path | None = None
    verbose: bool = False
    delegations: bool = False
    """Whether delegations count in the total."""
    fail_under: float | None = None
    prefixes: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[Path, ...]:
        return self.source_dirs or (self.root,)

    def relative(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def _strings(value: object) -> list[str]:
    values: Iterable[Any] = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str) for each in values):
        raise ValueError(f"takes a string or a list of strings, not {value!r}")
    return [each.strip() for each in values if each.strip()]


def _patterns(value: object, _: Path) -> tuple[str, ...]:
    parts = (part.strip() for each in _strings(value) for part in re.split(r"[,\n]", each))
    return tuple(filter(None, parts))


def _affixes(value: object, base: Path) -> tuple[str, ...]:
    affixes = _patterns(value, base)
    for affix in affixes:
        if not re.fullmatch(r"\w+", affix):
            raise ValueError(f"takes parts of names, separated by commas, such as 'ASK_'; not {affix!r}")
    return affixes


def _path(value: object, base: Path) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"takes a path, not {value!r}")
    return Path(os.path.abspath(base / os.path.expanduser(value.strip())))


def _sources(value: object, base: Path) -> tuple[Path, ...]:
    paths = tuple(_path(each, base) for each in _strings(value))
    for path in paths:
        if not path.exists():
            raise ValueError(f"names {path}, which does not exist")
    return paths


def _flag(value: object, _: Path) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"takes true or false, without quotes, not {value!r}")
    return value


def _percent(value: object, _: Path) -> float:
    text = str(value).strip().removesuffix("%")
    if not re.fullmatch(r"\d+(\.\d*)?", text) or float(text) > 100:
        raise ValueError(f"takes a percentage from 0 to 100, such as 80 or 87.5, not {value!r}")
    return float(text)


# An option's name, the field that it sets, and its reader.
_OPTIONS: dict[str, tuple[str, Callable[[object, Path], Any]]] = {
    "agent-source-dir": ("source_dirs", _sources),
    "agent-cov-json": ("json", _path),
    "agent-cov-xml": ("xml", _path),
    "agent-cov-html": ("html", _path),
    "agent-cov-verbose": ("verbose", _flag),
    "agent-cov-delegations": ("delegations", _flag),
    "agent-cov-fail-under": ("fail_under", _percent),
    "prompt-prefixes": ("prefixes", _affixes),
    "prompt-suffixes": ("suffixes", _affixes),
    "omit": ("omit", _patterns),
}
SPELLINGS = {re.sub(r"^agent-(cov-)?", "", name): name for name in _OPTIONS} | {
    name: name for name in _OPTIONS
}


def load_settings(root: Path, given: Mapping[str, object], cwd: Path) -> Settings:
    """`given` holds command-line values by option name; its paths are relative to `cwd`."""
    fields = {}
    given = {
        name: value for name, value in given.items() if value not in (None, [], ()) and value is not False
    }
    sources = [(f"--{name}", name, value, cwd) for name, value in given.items()]
    table = read_table(root / "pyproject.toml", SPELLINGS)
    sources += [(*each, root) for each in table if each.name in _OPTIONS and each.name not in given]
    for label, name, value, base in sources:
        field, read = _OPTIONS[name]
        try:
            fields[field] = read(value, base)
        except ValueError as error:
            raise SettingsError(f"{label} {error}.") from None
    return Settings(root, **fields)
