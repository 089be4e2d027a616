"""Settings: the command line over `[tool.everycall]` over the defaults."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PREFIXES = ("PROMPT_", "TEMPLATE_", "SYS_MSG_", "SYSTEM_MESSAGE")
SUFFIXES = ("_PROMPT", "_TEMPLATE")


class CoverageError(ValueError):
    """Input that the user must mend. The message says where and how."""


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
_SPELLINGS = {re.sub(r"^agent-(cov-)?", "", name): name for name in _OPTIONS} | {
    name: name for name in _OPTIONS
}


def load_settings(root: Path, given: Mapping[str, object], cwd: Path) -> Settings:
    """`given` holds command-line values by option name; its paths are relative to `cwd`."""
    fields = {}
    given = {
        name: value for name, value in given.items() if value not in (None, [], ()) and value is not False
    }
    sources = [(f"--{name}", name, value, cwd) for name, value in given.items()]
    sources += [(*entry, root) for entry in _table(root / "pyproject.toml") if entry[1] not in given]
    for label, name, value, base in sources:
        field, read = _OPTIONS[name]
        try:
            fields[field] = read(value, base)
        except ValueError as error:
            raise CoverageError(f"{label} {error}.") from None
    return Settings(root, **fields)


def _table(path: Path) -> list[tuple[str, str, object]]:
    """The entries of `[tool.everycall]`: a label for errors, the option's name and the value."""
    if not path.is_file():
        return []
    text = read_config(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        shown = quoted(text, int(at[1])) if at else ""
        raise CoverageError(f"{path} is not valid TOML: {error}.{shown}") from None
    for parent, inside in [("", document), *document.items()]:
        for key in inside if parent in ("", "tools", "Tool", "tool") and isinstance(inside, dict) else ():
            if (parent, key) != ("tool", "everycall") and re.sub(r"[-_ ]", "", key.lower()) == "everycall":
                header = f"{parent}.{key}".lstrip(".")
                line = _line_of(key, text, 0)
                raise CoverageError(f"{path}:{line}: [{header}] is never read. Write [tool.everycall].")
    tools = document.get("tool")
    table = tools.get("everycall", {}) if isinstance(tools, dict) else {}
    start = _line_of("everycall", text, 0)
    if not isinstance(table, dict):
        raise CoverageError(f"{path}:{start}: tool.everycall must be one table. Write [tool.everycall].")
    entries: dict[str, tuple[str, str, object]] = {}
    for key, value in table.items():
        label = f"{path}:{_line_of(key, text, start)}: {key!r}"
        name = _SPELLINGS.get(key.replace("_", "-"))
        if name is None:
            cure = "Put --agent-cov in pytest's addopts." if key.replace("_", "-") == "agent-cov" else None
            raise CoverageError(
                f"{label} is no setting of [tool.everycall]. {cure or suggest(key, _SPELLINGS)}"
            )
        if name in entries:
            raise CoverageError(f"{label} sets {name} a second time. Keep one of the two.")
        entries[name] = (label, name, value)
    return list(entries.values())


def _line_of(key: str, text: str, start: int) -> int:
    """tomllib keeps no positions, so find the first line from `start` on that has `key` as a key."""
    as_key = re.compile(rf"""^\s*(?:[^#=]*[\[.]|[^#]*[{{,])?\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
    lines = list(enumerate(text.split("\n"), 1))
    if not start:
        headers = [(number, line) for number, line in lines if re.match(r"\s*\[+\s*tool\b", line)]
        lines = headers + lines
    return next((number for number, line in lines if number >= start and as_key.match(line)), start or 1)


def quoted(text: str, line: int) -> str:
    """Shows a line whose fault cannot be seen: a tab, a no-break space, a curly quote."""
    found = "".join(text.split("\n")[line - 1 : line])[:120]
    return "" if found.isascii() and found.isprintable() else f" The line reads {found!a}."


def suggest(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    near = difflib.get_close_matches(wrong.lower().strip(), known, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"The keys are: {', '.join(known)}."


def decode(data: bytes) -> str:
    """UTF-8, or whatever a byte order mark says, with Unix line ends."""
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    return re.sub(r"\r\n?", "\n", data.decode(encoding))


def read_config(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise CoverageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CoverageError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
