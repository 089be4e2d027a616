"""The project's files that are not Python: YAML, JSON, TOML, Markdown, plain text and templates.

Each is read as the Python literal that a program would get by loading it, so that a value is followed into
a file by the same rules as into a dictionary of the source. A file is read only when it is asked for.
"""

import ast
import json
import os
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from everycall._coverage.settings import Settings
from everycall._coverage.source.files import DATA_SUFFIXES, File, file_at
from everycall._coverage.source.modules import PRAGMA, Module, Scope
from everycall._coverage.source.project import TOO_DEEP, Project
from everycall._coverage.source.syntax import string_of
from everycall._coverage.templates import HOLE
from everycall._runtime.config import decode

_MAX_BYTES = 2**20
_MAX_DEPTH = 50
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_Node = TypeVar("_Node", bound=ast.expr)


class Leaf(NamedTuple):
    """A string in a document."""

    node: ast.Constant
    keys: tuple[str, ...]
    """The keys and list positions that lead to it."""
    parent: ast.expr | None
    line: int
    """The line of its key."""


class Document:
    def __init__(self, file: File, text: str) -> None:
        self.file, self.text = file, text
        self.is_data = file.path.suffix in DATA_SUFFIXES
        self.root = _load(text, file.path.suffix) if self.is_data else _placed(ast.Constant(text), 1)
        self.scope: Scope = Module(file, "", ast.Module([], []), ()).scope
        """An empty scope, since a document names nothing."""
        self.leaves = {leaf.node: leaf for leaf in _leaves(self.root)}
        lines = enumerate(text.split("\n"), 1) if "pragma" in text.lower() else ()
        self._pragmas = {number for number, line in lines if PRAGMA.search(line)}

    def is_left_out(self, leaf: Leaf) -> bool:
        """A pragma leaves out the value whose key is on its line, or the whole of a file of text."""
        return self.file.omitted or (leaf.line in self._pragmas if self.is_data else bool(self._pragmas))


class Documents:
    def __init__(self, files: list[File], project: Project, settings: Settings) -> None:
        self.files, self._project, self._settings = files, project, settings
        self._by_name: dict[str, list[File]] = defaultdict(list)
        for file in files:
            self._by_name[file.path.name].append(file)
        self._read: dict[Path, Document | None] = {}
        self._by_scope: dict[Scope, Document] = {}

    def holding(self, scope: Scope) -> Document | None:
        """The document to which a scope belongs, if it is not one of Python source."""
        return self._by_scope.get(scope)

    def read(
        self, file: File, *, needed: bool = True, holding: re.Pattern[str] | None = None
    ) -> Document | None:
        """The file, unless its text lacks `holding`. One that cannot be read is reported if `needed`."""
        if file.path in self._read:
            return self._read[file.path]
        try:
            text = _text(file)
            if holding and not holding.search(text):
                return None
            document = Document(file, text)
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            if needed:
                self._read[file.path] = None
                self._project.warn(file, _reason(error))
            return None
        self._read[file.path] = self._by_scope[document.scope] = document
        return document

    def matching(self, pattern: str, loader: Path) -> list[Document]:
        """The files that a path may name, given the Python file that loads it. A hole is an unknown part.

        Where a program runs from is not in the source, so only the end of the path is compared. Of the files
        that it fits, those nearest to the loader are taken.
        """
        *folders, name = (part for part in ("", *re.split(r"[/\\]+", pattern)) if part != ".")
        while unknown := [index for index, part in enumerate(folders) if HOLE in part or part in ("", "..")]:
            folders = folders[unknown[-1] + 1 :]
        if HOLE not in name:
            named = self._by_name.get(name, [])
        elif name.count(HOLE) <= 3 and (folders or re.search(r"\w", os.path.splitext(name)[0])):
            fits = re.compile(".*".join(map(re.escape, name.split(HOLE)))).fullmatch
            named = [file for file in self.files if fits(file.path.name) and file.path.stem != "README"]
        else:
            return []
        found = [file for file in named if file.path.parts[-len(folders) - 1 : -1] == tuple(folders)]
        found = found or self._outside_sources(Path(*folders, name), loader)
        nearness = [sum(map(file.path.is_relative_to, loader.parents)) for file in found]
        best = max(nearness, default=0)
        nearest = (file for file, near in zip(found, nearness, strict=True) if near == best)
        return list(filter(None, map(self.read, nearest)))

    def _outside_sources(self, tail: Path, loader: Path) -> list[File]:
        """A file under the root that is in no source folder, such as `prompts/` beside `src/`."""
        root = self._settings.root
        if tail.name.startswith(".") or tail.suffix == ".py":
            return []
        folders = (folder for folder in loader.parents if folder.is_relative_to(root))
        paths = (folder / tail for folder in folders if os.path.isfile(folder / tail))
        return [file_at(path, root, self._settings) for path in paths]


class _TooLarge(ValueError):
    pass


def _text(file: File) -> str:
    data = file.read_bytes(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise _TooLarge(f"is over {_MAX_BYTES // 2**20} MiB")
    return decode(data)


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"cannot be read: {error.strerror}"
    if isinstance(error, UnicodeError):
        return "is not in UTF-8"
    if isinstance(error, _TooLarge):
        return str(error)
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return f"does not parse: {getattr(error, 'problem', None) or str(error).splitlines()[0]}"


def _placed(node: _Node, line: int) -> _Node:
    node.lineno = node.end_lineno = line
    node.col_offset, node.end_col_offset = 0, 1
    return node


def _load(text: str, suffix: str) -> ast.expr:
    if suffix in (".yaml", ".yml"):
        return _load_yaml(text)
    return _Locator(text).literal(json.loads(text) if suffix == ".json" else tomllib.loads(text))


def _load_yaml(text: str) -> ast.expr:
    """Built from the parser's events: no tag is obeyed, and an alias shares its node with no copy."""
    anchors: dict[str, ast.expr] = {}
    top: list[ast.expr] = []
    opened: list[tuple[Any, list[ast.expr]]] = []
    event: Any
    for event in yaml.parse(text, _YAML_LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event, []))
            if len(opened) > _MAX_DEPTH:
                raise RecursionError
            continue
        node: ast.expr
        if isinstance(event, yaml.CollectionEndEvent):
            event, parts = opened.pop()
            keys = [None if string_of(key) == "<<" else key for key in parts[::2]]
            node = (
                ast.Dict(keys, parts[1::2]) if isinstance(event, yaml.MappingStartEvent) else ast.List(parts)
            )
        elif isinstance(event, yaml.NodeEvent):
            node = ast.Constant(getattr(event, "value", None))
        else:
            continue
        _placed(node, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            node = anchors.get(event.anchor or "", node)
        elif event.anchor:
            anchors[event.anchor] = node
        (opened[-1][1] if opened else top).append(node)
    return top[0] if len(top) == 1 else _placed(ast.List(top), 1)


class _Locator:
    """Turns loaded JSON or TOML into a literal. Their parsers give no lines, so keys are sought in order."""

    _KEY = re.compile(r"""(?:"([^"\n]{1,200})"|\b([\w-]{1,200}))[ \t]*[:=\].]""")

    def __init__(self, text: str) -> None:
        self._lines: dict[str, list[int]] = defaultdict(list)
        for number, line in reversed(list(enumerate(text.split("\n"), 1))):
            for quoted, bare in self._KEY.findall(line):
                self._lines[quoted or bare].append(number)
        self._line = 1

    def literal(self, data: Any, depth: int = 0) -> ast.expr:
        if depth > _MAX_DEPTH:
            raise RecursionError
        line = self._line
        if isinstance(data, list):
            return _placed(ast.List([self.literal(each, depth + 1) for each in data]), line)
        if not isinstance(data, dict):
            return _placed(ast.Constant(data), line)
        node = _placed(ast.Dict([], []), line)
        for key, value in data.items():
            self._move_to(key)
            node.keys.append(_placed(ast.Constant(key), self._line))
            node.values.append(self.literal(value, depth + 1))
        return node

    def _move_to(self, key: str) -> None:
        lines = self._lines[key]
        with suppress(IndexError):
            while (line := lines.pop()) < self._line:
                pass
            self._line = line


def _leaves(root: ast.expr) -> Iterator[Leaf]:
    seen: set[ast.expr] = set()
    pending: list[tuple[ast.expr, tuple[str, ...], ast.expr | None, int]] = [(root, (), None, 1)]
    while pending:
        node, keys, parent, line = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, ast.Dict):
            pairs = reversed(list(zip(node.keys, node.values, strict=True)))
            pending += (
                (each, (*keys, string_of(key) or ""), node, (key or each).lineno) for key, each in pairs
            )
        elif isinstance(node, ast.List):
            numbered = reversed(list(enumerate(node.elts)))
            pending += ((each, (*keys, str(index)), node, each.lineno) for index, each in numbered)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield Leaf(node, keys, parent, line)
