"""Chooses the files that make up the project."""

import errno
import fnmatch
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from everycall._coverage.settings import Settings

TEMPLATE_SUFFIXES = (".j2", ".jinja2", ".prompt")
"""A file with one of these is a prompt, whether or not the code is seen to load it."""
DATA_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
TEXT_SUFFIXES = (".md", ".txt", ".jinja", ".prompty", ".mustache", ".hbs", ".tmpl", ".tpl", ".xml")

_NEVER = {"__pycache__", "node_modules", "site-packages", "dist-packages", "venv", "tests", "test"}
_UNLESS_A_PACKAGE = {"build", "dist"}
# A template such as page.html.j2 makes a file, not a prompt.
_NOT_PROMPTS = {
    *(".html", ".htm", ".css", ".js", ".ts", ".py", ".sh", ".sql"),
    *(".conf", ".cfg", ".ini", ".service", ".toml", ".tf", ".env"),
}


class File(NamedTuple):
    path: Path
    name: str
    """As reports show it."""
    omitted: bool
    """Omitted files are still read, so that the wire does not bring their items back."""

    def read_bytes(self, limit: int = -1) -> bytes:
        if not stat.S_ISREG(self.path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise OSError(errno.EINVAL, "it is not a regular file")
        with self.path.open("rb") as opened:
            return opened.read(limit)


def project_files(settings: Settings) -> list[File]:
    found: dict[str, File] = {}
    for source in settings.sources:
        for path in [source] if source.is_file() else _walk(source):
            key = os.path.realpath(path) if path.is_symlink() else str(path)
            found.setdefault(key, file_at(path, source, settings))
    return list(found.values())


def file_at(path: Path, source: Path, settings: Settings) -> File:
    """`source` is a folder above the file, to which a pattern of `omit` may be relative."""
    name = settings.relative(path)
    omitted = any(
        _matches(pattern, name, path.relative_to(source).as_posix(), path.as_posix())
        for pattern in settings.omit
    )
    return File(path, name, omitted)


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if _is_source(name, folder))


def _is_foreign(folder: Path) -> bool:
    name = folder.name
    if name.startswith(".") or name in _NEVER or name.endswith(".egg-info"):
        return True
    if name in _UNLESS_A_PACKAGE:
        return not os.path.exists(folder / "__init__.py")
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def _is_source(name: str, folder: str) -> bool:
    stem, suffix = os.path.splitext(name)
    if name.startswith("."):
        return False
    if suffix == ".py":
        return not (stem.startswith("test_") or stem.endswith("_test") or stem in ("conftest", "tests"))
    if suffix in TEMPLATE_SUFFIXES + TEXT_SUFFIXES:
        return os.path.splitext(stem)[1] not in _NOT_PROMPTS
    return suffix in DATA_SUFFIXES or (not suffix and folder.lower().endswith("prompts"))


def _matches(pattern: str, *paths: str) -> bool:
    """A glob of a file, or of a folder above it. One with no slash matches at any depth."""
    pattern = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    globs = {pattern, pattern.replace("**/", ""), pattern.removeprefix("*/")}
    *relative, absolute = paths
    if os.path.isabs(pattern):
        relative = [absolute]
    elif "/" not in pattern:
        relative += relative[0].split("/")
    return any(
        fnmatch.fnmatch(path, glob) or fnmatch.fnmatch(path, f"{glob}/*")
        for path in relative
        for glob in globs
    )
