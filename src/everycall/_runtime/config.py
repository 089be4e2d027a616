"""Reads the files in which users keep settings, with errors that name the file, the line and the cure."""

import codecs
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

RUN_KEYS = ("prices", "redact")
"""The keys of `[tool.everycall]` that are for `everycall run`. The others are for coverage."""


class SettingsError(ValueError):
    """Something that the user gave cannot be used. The message is for them."""


class Setting(NamedTuple):
    label: str
    """Where it was given, for the start of an error message."""
    name: str
    value: object


def project_root(folder: Path) -> Path:
    """The nearest folder with a pyproject.toml, or else `folder` itself."""
    return next((each for each in (folder, *folder.parents) if (each / "pyproject.toml").is_file()), folder)


def read_table(path: Path, spellings: Mapping[str, str]) -> list[Setting]:
    """The entries of `[tool.everycall]`. `spellings` maps each of coverage's keys to its option's name."""
    if not path.is_file():
        return []
    import tomllib  # Here, as difflib is below, since `everycall run` mostly needs neither.

    text, spellings = read_config(path), {**spellings, **{key: key for key in RUN_KEYS}}
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        shown = quoted(text, int(at[1])) if at else ""
        raise SettingsError(f"{path} is not valid TOML: {error}.{shown}") from None
    for parent, inside in [("", document), *document.items()]:
        for key in inside if parent in ("", "tools", "Tool", "tool") and isinstance(inside, dict) else ():
            if (parent, key) != ("tool", "everycall") and re.sub(r"[-_ ]", "", key.lower()) == "everycall":
                header = f"{parent}.{key}".lstrip(".")
                line = _line_of(key, text, 0)
                raise SettingsError(f"{path}:{line}: [{header}] is never read. Write [tool.everycall].")
    tools = document.get("tool")
    table = tools.get("everycall", {}) if isinstance(tools, dict) else {}
    start = _line_of("everycall", text, 0)
    if not isinstance(table, dict):
        raise SettingsError(f"{path}:{start}: tool.everycall must be one table. Write [tool.everycall].")
    entries: dict[str, Setting] = {}
    for key, value in table.items():
        label = f"{path}:{_line_of(key, text, start)}: {key!r}"
        name = spellings.get(key.replace("_", "-"))
        if name is None:
            cure = "Put --agent-cov in pytest's addopts." if key.replace("_", "-") == "agent-cov" else None
            raise SettingsError(
                f"{label} is no setting of [tool.everycall]. {cure or suggest(key, spellings)}"
            )
        if name in entries:
            raise SettingsError(f"{label} sets {name} a second time. Keep one of the two.")
        entries[name] = Setting(label, name, value)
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
    import difflib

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
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
