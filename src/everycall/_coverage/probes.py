"""Tells when a tool's own code runs, however it is called.

As a file that defines tools is imported, each tool's function is compiled with one extra call at its start.
That needs no trace or profile function, so it works in every thread and beside coverage.py and debuggers,
and it slows no other code.

- Files, cached bytecode, line numbers and docstrings stay as they are.
- The probe is a constant of the function's code, so no test can patch it away and no module gains a name.
- Code that is not what its file compiles to, as under another tool's import hook, is left alone. The file
  is then reported as not probed, and its tools are judged by their names.
"""

import ast
import filecmp
import gc
import os
import runpy
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from everycall._coverage.evidence import FileLoaded, Note, ToolCode
from everycall._coverage.source.syntax import first_line
from everycall._runtime.patches import hook

_PLACEHOLDER = "\0everycall probe "


class _Probe:
    def __init__(self, ran: ToolCode | None = None, note: Note | None = None) -> None:
        self._ran, self._note = ran, note

    def fire(self) -> None:
        if self._note is not None and self._ran is not None:
            self._note(self._ran)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """cloudpickle and dill copy a function's constants to another process, where this does nothing."""
        return _Probe, ()


class _Inserter(ast.NodeVisitor):
    """Puts `"placeholder".fire()` at the start of the given functions, on a line that they run anyway."""

    def __init__(self, functions: Iterable[ToolCode]) -> None:
        self._wanted = {(each.line, each.name): each for each in functions}
        self.placeholders: dict[str, ToolCode] = {}

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.generic_visit(node)
        if ran := self._wanted.get((first_line(node), node.name)):
            start = int(ast.get_docstring(node) is not None)
            neighbour = node.body[start] if start < len(node.body) else node
            node.body.insert(start, _placed(ast.Expr(self._call(ran)), neighbour))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.generic_visit(node)
        if ran := self._wanted.get((node.lineno, "<lambda>")):
            call = _placed(self._call(ran), node.body)
            node.body = ast.copy_location(ast.BoolOp(ast.Or(), [call, node.body]), node.body)

    def _call(self, ran: ToolCode) -> ast.Call:
        placeholder = f"{_PLACEHOLDER}{len(self.placeholders)}"
        self.placeholders[placeholder] = ran
        return ast.Call(ast.Attribute(ast.Constant(placeholder), "fire", ast.Load()), [], [])


def _placed(new: Any, neighbour: ast.stmt | ast.expr) -> Any:
    for node in ast.walk(new):
        place = {"lineno": neighbour.lineno, "col_offset": neighbour.col_offset}
        vars(node).update(place, end_lineno=neighbour.lineno, end_col_offset=neighbour.col_offset)
    return new


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


class _Probes:
    def __init__(self, functions: Iterable[ToolCode], note: Note) -> None:
        self._note = note
        self._by_file: dict[str, list[ToolCode]] = defaultdict(list)
        for function in functions:
            self._by_file[os.path.realpath(function.path)].append(function)
        self._basenames = {os.path.basename(each.path) for found in self._by_file.values() for each in found}
        self._seen: set[str] = set()

    def _functions_in(self, filename: object) -> list[ToolCode]:
        if not isinstance(filename, str) or os.path.basename(filename) not in self._basenames:
            return []
        if functions := self._by_file.get(os.path.realpath(filename)):
            return functions
        # Tests may import an installed copy of the project, as under tox.
        with suppress(OSError):
            for path, functions in self._by_file.items():
                if os.path.basename(path) == os.path.basename(filename) and filecmp.cmp(
                    path, filename, False
                ):
                    return functions
        return []

    def _loaded(self, functions: list[ToolCode], *, probed: bool) -> None:
        self._seen.add(functions[0].path)
        for path in {each.path for each in functions}:
            self._note(FileLoaded(path, probed))

    def _replacements(self, filename: str, functions: list[ToolCode]) -> dict[CodeType, CodeType]:
        """The probed form of the file's code and of each function in it, by the plain form."""
        # The import has already given any warning about the file, and reports any error in it.
        with (
            warnings.catch_warnings(action="ignore"),
            suppress(OSError, SyntaxError, ValueError, RecursionError),
        ):
            source = Path(filename).read_bytes()
            tree, inserter = ast.parse(source), _Inserter(functions)
            inserter.visit(tree)
            probes = {text: _Probe(ran, self._note) for text, ran in inserter.placeholders.items()}
            plain = compile(source, filename, "exec", dont_inherit=True)
            probed = _filled(compile(tree, filename, "exec", dont_inherit=True), probes)
            return dict(zip(_within(plain), _within(probed), strict=True))
        return {}

    def get_code(self, wrapped: Any, loader: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        code = wrapped(*args, **kwargs)
        if code is None or not (functions := self._functions_in(code.co_filename)):
            return code
        probed = self._replacements(code.co_filename, functions).get(code)
        self._loaded(functions, probed=probed is not None)
        return probed or code

    def run_path(self, wrapped: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if functions := self._functions_in(str(args[0] if args else kwargs.get("path_name"))):
            self._loaded(functions, probed=False)
        return wrapped(*args, **kwargs)

    def _unseen_modules(self) -> Iterator[tuple[str, list[ToolCode]]]:
        for module in list(sys.modules.values()):
            # Asking a lazy module for an attribute would load it.
            if issubclass(type(module), ModuleType):
                filename = object.__getattribute__(module, "__dict__").get("__file__")
                if (functions := self._functions_in(filename)) and functions[0].path not in self._seen:
                    yield filename, functions

    def probe_imported_modules(self) -> None:
        """Swap the code of functions that exist already, such as those that a conftest.py has imported."""
        modules = dict(self._unseen_modules())
        replacements = {name: self._replacements(name, functions) for name, functions in modules.items()}
        altered = set()
        for each in gc.get_objects() if modules else ():
            if type(each) is FunctionType and (filename := each.__code__.co_filename) in modules:
                if probed := replacements[filename].get(each.__code__):
                    each.__code__ = probed
                else:
                    altered.add(filename)
        for filename, functions in modules.items():
            self._loaded(functions, probed=filename not in altered)

    def note_unprobed_modules(self) -> None:
        for _, functions in self._unseen_modules():
            self._loaded(functions, probed=False)


def _filled(code: CodeType, probes: dict[str, _Probe]) -> CodeType:
    """`code` with a probe in place of each placeholder, which `compile` would not take as a constant."""

    def fill(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _filled(constant, probes)
        return probes.get(constant, constant) if isinstance(constant, str) else constant

    return code.replace(co_consts=tuple(map(fill, code.co_consts)))


@contextmanager
def probing(functions: Iterable[ToolCode], note: Note) -> Iterator[None]:
    """Tell `note` whenever one of `functions` starts, and which of their files were loaded in the block.

    A probe stays in its function after the block, so `note` must bear being called later.
    """
    probes = _Probes(functions, note)
    with hook(SourceFileLoader, "get_code", probes.get_code), hook(runpy, "run_path", probes.run_path):
        probes.probe_imported_modules()
        try:
            yield
        finally:
            probes.note_unprobed_modules()
