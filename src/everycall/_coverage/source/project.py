"""Follows names from file to file, as far as the source alone can tell."""

import ast
import importlib.util
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from everycall._coverage.source.files import File
from everycall._coverage.source.modules import Binding, Imported, Module, Scope
from everycall._coverage.source.syntax import compiles, parse

_MAX_HOPS = 40
_WELL_KNOWN = {"agents", "agent_framework", "anthropic", "everycall", "langchain", "openai", "promptflow"}
_DEFINED = re.compile(r"(?:class|def) +(\w+)")
_CALLED = re.compile(r"\b\w+(?=\()")
_BASES = re.compile(r"class +\w+(?:\[[^\]]{0,200}\])?\(([^)]{0,500})")

TOO_DEEP = "nests too deep to be read to its end"

Found = Binding | Path | str | None
"""A value in the project; one of its modules or packages; a dotted name outside it; or unknown."""


class Project:
    def __init__(self, files: list[File], telltales: Sequence[str]) -> None:
        self._telltales = [
            word for word in telltales if not any(each in word for each in {*telltales} - {word})
        ]
        self.warnings: list[str] = []
        self._files = {file.path: file for file in files}
        self._modules: dict[Path, Module | None] = {}
        self._texts: dict[Path, str] = {}
        self._resolved: dict[ast.AST, Found] = {}
        self._importable: dict[tuple[str, ...], dict[Path, None]] = defaultdict(dict)
        """Modules (without their suffix) and folders, by each dotted name that might import them."""
        self._places: set[Path] = set()
        for path in self._files:
            for place in (path.with_suffix(""), *path.parents):
                if place in self._places:
                    break
                self._places.add(place)
                for start in range(1, len(place.parts)):
                    self._importable[place.parts[start:]][place] = None
        self._imports: dict[tuple[Imported, Path], Found] = {}

    def scan(self) -> Iterator[Module]:
        """Check that every file parses, and give those whose text suggests an item."""
        for file in self._files.values():
            text = self._text(file)
            if text is None:
                continue
            self._texts[file.path] = text
            if "prompt" in file.path.name or any(map(text.__contains__, self._telltales)):
                if module := self._module(file.path, text):
                    yield module
            elif file.path not in self._modules and not file.omitted and not compiles(text):
                self._tree(file, text)

    def modules(self) -> Iterator[Module]:
        """Every file that parses. This and the other searches below must wait for the end of `scan`."""
        return self._loaded(self._texts)

    def texts(self) -> Iterable[str]:
        return self._texts.values()

    def mentions(self, text: str) -> bool:
        """Whether any Python file holds this text."""
        return any(text in each for each in self._texts.values())

    def modules_calling(self, name: str, limit: int) -> Iterator[Module]:
        """The files that may call a function of this name, or none if there are more than `limit`."""
        paths = self._callers.get(name, [])
        return self._loaded(paths if len(paths) <= limit else [])

    def subclasses(self, cls: Binding) -> list[Binding]:
        """The classes of the project that inherit from this one, at any remove."""
        found = [cls]
        for parent in found:
            for module in self._loaded(self._heirs.get(parent.name, ())):
                for each in module.definitions():
                    is_heir = isinstance(each.node, ast.ClassDef) and parent in self.lineage(each)[1:]
                    if is_heir and each not in found:
                        found.append(each)
        return found[1:]

    def count_definers(self, name: str) -> int:
        """How many files define a function or class of this name."""
        return len(self._definers.get(name, ()))

    def definitions(self, name: str) -> Iterator[Binding]:
        """Every function and class of this name, in any scope."""
        for module in self._loaded(self._definers.get(name, ())):
            yield from (each for each in module.definitions() if each.name == name)

    @cached_property
    def _definers(self) -> dict[str, list[Path]]:
        return self._index(_DEFINED.findall)

    @cached_property
    def _callers(self) -> dict[str, list[Path]]:
        return self._index(_CALLED.findall)

    @cached_property
    def _heirs(self) -> dict[str, list[Path]]:
        return self._index(lambda text: re.findall(r"\w+", " ".join(_BASES.findall(text))))

    def _index(self, names_in: Callable[[str], list[str]]) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path, text in self._texts.items():
            for name in set(names_in(text)):
                index[name].append(path)
        return index

    def _loaded(self, paths: Iterable[Path]) -> Iterator[Module]:
        return filter(None, (self._module(path, self._texts[path]) for path in paths))

    @contextmanager
    def reading(self, module: Module) -> Iterator[None]:
        """Give up, with a warning, on work that meets an expression too deep for Python's stack."""
        try:
            yield
        except RecursionError:
            self.warn(module.file, TOO_DEEP)

    def warn(self, file: File, reason: str, line: int | None = None) -> None:
        warning = f"Skipped {file.name}{f':{line}' if line else ''}, which {reason}."
        if not file.omitted and warning not in self.warnings:
            self.warnings.append(warning)

    def _text(self, file: File) -> str | None:
        try:
            return importlib.util.decode_source(file.read_bytes())
        except OSError as error:
            self.warn(file, f"cannot be read: {error.strerror}")
        except (SyntaxError, UnicodeError, LookupError):
            self.warn(file, "does not parse: it is not in UTF-8, or in an encoding that it declares")
        return None

    def _tree(self, file: File, text: str) -> ast.AST | None:
        try:
            return parse(text)
        except SyntaxError as error:
            self.warn(file, f"does not parse: {error.msg}", error.lineno)
        except (ValueError, RecursionError, MemoryError) as error:
            self.warn(file, f"does not parse: {error or 'it nests too deep'}")
        return None

    def _module(self, path: Path, text: str | None = None) -> Module | None:
        if path not in self._modules and (file := self._files.get(path)):
            self._modules[path] = None
            text = self._text(file) if text is None else text
            if text is not None and (tree := self._tree(file, text)):
                try:
                    self._modules[path] = Module(file, text, tree, self._telltales)
                except RecursionError:
                    self.warn(file, TOO_DEEP)
        return self._modules.get(path)

    def resolve(self, node: ast.AST, scope: Scope, hops: int = 0) -> Found:
        """What an expression stands for. One that is not a name stands for itself."""
        if hops:
            return self._resolve(node, scope, hops)
        if node not in self._resolved:
            self._resolved[node] = self._resolve(node, scope, 0)
        return self._resolved[node]

    def _resolve(self, node: ast.AST, scope: Scope, hops: int) -> Found:
        if hops > _MAX_HOPS:
            return None
        if isinstance(node, ast.Name):
            binding = scope.lookup(node)
            if binding is None:
                return self._starred(scope.module, node.id, hops) or f"builtins.{node.id}"
            return self._follow(binding, hops)
        if isinstance(node, ast.Attribute):
            return self.member(self.resolve(node.value, scope, hops + 1), node.attr, hops + 1)
        return Binding("", node, scope, getattr(node, "lineno", 1))

    def outside_name(self, node: ast.AST, scope: Scope) -> str:
        """The dotted name of something imported from outside the project, or else ""."""
        found = self.resolve(node, scope)
        return found if isinstance(found, str) else ""

    def lineage(self, cls: Binding) -> list[Binding | str]:
        """A class and its bases, nearest first. Those outside the project are dotted names."""
        found: list[Binding | str] = [cls]
        for each in found:
            if isinstance(each, Binding) and isinstance(each.node, ast.ClassDef):
                for base in each.node.bases:
                    parent = self.resolve(base.value if isinstance(base, ast.Subscript) else base, each.scope)
                    if isinstance(parent, Binding | str) and parent not in found:
                        found.append(parent)
        return found

    def ancestry(self, cls: Binding | str) -> list[str]:
        """The names of a class and its bases. Those outside the project are dotted."""
        lineage = [cls] if isinstance(cls, str) else self.lineage(cls)
        return [each if isinstance(each, str) else each.name for each in lineage]

    def member(self, owner: Found, name: str, hops: int = 0) -> Found:
        if hops > _MAX_HOPS or owner is None:
            return None
        if isinstance(owner, str):
            return f"{owner}.{name}"
        if isinstance(owner, Path):
            return self._module_member(owner, name, hops)
        if isinstance(owner.node, ast.Call):
            cls = self.resolve(owner.node.func, owner.scope, hops + 1)
            return self.member(cls, name, hops + 1) if isinstance(cls, Binding) else None
        for cls in self.lineage(owner) if isinstance(owner.node, ast.ClassDef) else ():
            if isinstance(cls, Binding) and isinstance(cls.node, ast.ClassDef):
                bindings = cls.scope.module.inner[cls.node].bindings
                if name in bindings:
                    return self._follow(bindings[name][-1], hops)
        return None

    def _follow(self, binding: Binding, hops: int) -> Found:
        if isinstance(binding.node, Imported):
            return self._import(binding.node, binding.scope.module, hops + 1)
        if isinstance(binding.node, ast.Name | ast.Attribute):
            return self.resolve(binding.node, binding.scope, hops + 1)
        return None if binding.node is None else binding

    def _module_member(self, place: Path, name: str, hops: int) -> Found:
        module = self._module(place / "__init__.py") or self._module(place.parent / f"{place.name}.py")
        submodule = place / name if place / name in self._places else None
        if module is None:
            return submodule
        bindings = module.scope.bindings.get(name)
        if not bindings:
            return submodule or self._starred(module, name, hops)
        if submodule and bindings[-1].node in (Imported(1, (name,)), Imported(0, (place.name, name))):
            return submodule
        return self._follow(bindings[-1], hops) or submodule

    def _starred(self, module: Module, name: str, hops: int) -> Found:
        outside = None
        for star in reversed(module.star_imports):
            found = self._import(Imported(star.level, (*star.path, name)), module, hops + 1)
            if isinstance(found, Binding | Path):
                return found
            outside = outside or found
        return outside

    def _import(self, imported: Imported, importer: Module, hops: int) -> Found:
        # Files of one folder import alike, except that a file does not import itself.
        path = importer.file.path
        key = (imported, path if path.stem in imported.path[:1] else path.parent)
        if key not in self._imports:
            self._imports[key] = None  # Ends a cycle of imports.
            self._imports[key] = self._search(imported, path, hops)
        return self._imports[key]

    def _search(self, imported: Imported, importer: Path, hops: int) -> Found:
        level, path = imported
        if level:
            starts = [(parent, path) for parent in importer.parents[level - 1 : level]]
        else:
            named = self._importable.get(path[:1], ())
            own = importer.with_suffix("")
            tops = [top for top in named if top != own and self._may_be_on_path(top.parent, importer)]
            tops.sort(key=lambda top: (-sum(map(top.parents.__contains__, importer.parents)), len(top.parts)))
            starts = [(top, path[1:]) for top in tops if path[1:] or self._is_importable(top)]
        for start, rest in starts:
            found: Found = start
            for name in rest:
                found = self.member(found, name, hops + 1)
            if found is not None:
                return found
        return None if level else ".".join(path)

    def _may_be_on_path(self, folder: Path, importer: Path) -> bool:
        return folder == importer.parent or folder / "__init__.py" not in self._files

    def _is_importable(self, place: Path) -> bool:
        """A folder with no `__init__.py` does not hide an installed package of its name."""
        if place / "__init__.py" in self._files or place.parent / f"{place.name}.py" in self._files:
            return True
        return place.name not in _WELL_KNOWN
