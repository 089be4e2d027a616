"""One Python file: its scopes, what each name in them is bound to, and what its pragmas leave out."""

import ast
import io
import re
import sys
import tokenize
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from everycall._coverage.items import Spot
from everycall._coverage.source.files import File
from everycall._coverage.source.syntax import (
    BODIES,
    Definition,
    Function,
    first_line,
    holds,
    last_name,
    parameters,
    parse,
)

PRAGMA = re.compile(r"#[^#\n]*?\bpragma[:\s]\s*no[\s-]+agent[\s-]+cover\b", re.IGNORECASE)

_EXPRESSIONS = (ast.Call, ast.Dict, ast.Tuple)
_LEAVES = (ast.Name, ast.Constant, ast.expr_context, ast.alias)


class Imported(NamedTuple):
    """`from ..a import b` is level 2 and the path ("a", "b")."""

    level: int
    path: tuple[str, ...]


class Binding(NamedTuple):
    name: str
    node: ast.AST | Imported | None
    """`None` where the value is not in the source: a parameter, a loop's variable."""
    scope: "Scope"
    """Where the names in `node` are looked up."""
    line: int


@dataclass(eq=False)
class Scope:
    module: "Module"
    parent: "Scope | None" = None
    owner: Definition | None = None
    bindings: dict[str, list[Binding]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """What to call the function or class in an item's name. An `__init__` is called after its class."""
        if self.owner is not None and self.owner.name == "__init__" and self.parent is not None:
            return self.parent.label
        return self.owner.name if self.owner else ""

    def bind(
        self, name: str, node: ast.AST | Imported | None, line: int, scope: "Scope | None" = None
    ) -> None:
        self.bindings.setdefault(name, []).append(Binding(name, node, scope or self, line))

    def lookup(self, name: ast.Name) -> Binding | None:
        scope: Scope | None = self
        while scope is not None:
            found = scope.bindings.get(name.id, ())
            if scope is self:
                # The statement that binds a name sees the value before it.
                found = [each for each in found if not holds(each.node, name)]
                found = [each for each in found if each.line <= name.lineno] or found
            elif isinstance(scope.owner, ast.ClassDef):
                found = ()
            if found:
                return found[-1]
            scope = scope.parent
        return None


class Module:
    """Of a file's code, only that on a line with a telltale is looked at.

    The body of any other function is let go of: it is most of a project, and would be kept to the end.
    `body` brings one back, when a value must be followed through it.
    """

    def __init__(self, file: File, text: str, tree: ast.AST, telltales: Sequence[str]) -> None:
        self.file, self.text, self._tree = file, text, tree
        self.scope = Scope(self)
        self.inner: dict[ast.AST, Scope] = {}
        """The scope of each function and class."""
        self.star_imports: list[Imported] = []
        self._statements: list[tuple[ast.AST, Scope]] = []
        self._unread: deque[Function] = deque()
        self._let_go: set[Function] = set()
        self._read(ast.iter_child_nodes(tree), self.scope)
        lines = self._lines_with(telltales)
        # Such a line may give a library's class or function another name.
        aliases = {
            name
            for name, bindings in self.scope.bindings.items()
            for each in bindings
            if isinstance(each.node, Imported | ast.ClassDef | ast.Name | ast.Attribute)
            and each.line in lines
        }
        self._marked = [*sorted(lines | self._lines_with(aliases)), sys.maxsize]
        while self._unread:
            function = self._unread.popleft()
            defines = any(isinstance(each, Definition) for each in function.body)
            if _is_marked(function, self._marked) or defines or function.name == "__init__" or self._pragmas:
                self._read_function(function)
            else:
                self._let_go.add(function)
                del function.body[1:]  # The first statement may be the docstring.

    def body(self, scope: Scope) -> list[ast.AST]:
        """The statements of one of this file's scopes. This may add to `inner`."""
        if isinstance(scope.owner, Function) and scope.owner in self._let_go:
            self._restore(scope.owner)
        return list(scope.owner.body if scope.owner else ast.iter_child_nodes(self._tree))

    def _restore(self, function: Function) -> None:
        """Parse one function again, at the line and column that it has in the file."""
        self._let_go.remove(function)
        before = "\n" * (function.lineno - 1)
        if function.col_offset:
            before = before[1:] + "if 1:\n"
        own = self._lines[function.lineno - 1 : function.end_lineno]
        with suppress(SyntaxError):  # A form feed before `def` counts as a column, and not as indentation.
            tree = parse(before + "\n".join(own) + "\n\n")
            function.body = next(each for each in ast.walk(tree) if isinstance(each, Function)).body
        self._unread.append(function)
        while self._unread:
            function = self._unread.popleft()
            self._read_function(function)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def definitions(self) -> list[Binding]:
        """Each function and class, in any scope."""
        return [
            Binding(inner.owner.name, inner.owner, inner.parent, inner.owner.lineno)
            for inner in self.inner.values()
            if inner.owner is not None and inner.parent is not None
        ]

    def spot(self, node: ast.AST, line: int | None = None) -> Spot:
        """Where `node` is. `line` is that of the name that it is bound to, which may be an earlier one."""
        own = getattr(node, "lineno", 1)
        return Spot(self.file.name, line or own, self.file.omitted or self.has_pragma(own))

    def has_pragma(self, line: int) -> bool:
        return line in self._left_out

    def pragma_within(self, node: ast.expr) -> bool:
        return any(node.lineno <= line <= (node.end_lineno or 0) for line in self._pragmas)

    def statements(self) -> list[tuple[ast.AST, Scope]]:
        """Each statement that may make an item."""
        return [
            (statement, scope)
            for statement, scope in self._statements
            if _is_marked(statement, self._marked) or getattr(statement, "decorator_list", None)
        ]

    def spanning(self, functions: Iterable[Function], words: list[str]) -> list[Function]:
        """Those of the functions whose text holds one of the words."""
        marked = [*sorted(self._lines_with(words)), sys.maxsize]
        return [function for function in functions if _is_marked(function, marked)]

    def calls(self, name: str) -> list[tuple[ast.Call, Scope]]:
        """Each call that is written `name(...)` or `x.name(...)`."""
        marked = [*sorted(self._lines_with([f"{name}("])), sys.maxsize]
        found = []
        pending = [(each, self.scope) for each in self.body(self.scope)]
        while pending:
            statement, scope = pending.pop()
            if not _is_marked(statement, marked):
                continue
            if isinstance(statement, Definition):
                pending += ((each, self.inner[statement]) for each in self.body(self.inner[statement]))
                continue
            pending += ((each, scope) for field in BODIES for each in getattr(statement, field, ()))
            calls = (each for each in self.expressions(statement, marked) if isinstance(each, ast.Call))
            found += [(call, scope) for call in calls if last_name(call.func) == name]
        return found[::-1]

    def expressions(
        self, statement: ast.AST, marked: list[int] | None = None
    ) -> Iterator[ast.Call | ast.Dict | ast.Tuple]:
        """The calls, dictionaries and tuples of a statement that may make an item, outer before inner."""
        marked = marked or self._marked
        pending = [getattr(statement, name, None) for name in statement._fields if name not in BODIES]
        while pending:
            node = pending.pop()
            if isinstance(node, list):
                pending += reversed(node)
            elif isinstance(node, ast.AST) and not isinstance(node, _LEAVES) and _is_marked(node, marked):
                if isinstance(node, _EXPRESSIONS):
                    yield node
                pending += [getattr(node, name, None) for name in node._fields]

    def _lines_with(self, words: Iterable[str]) -> set[int]:
        text, starts = self.text, []
        for word in words:
            position = -1
            while (position := text.find(word, position + 1)) >= 0:
                starts.append(position)
        lines, line, previous = set(), 1, 0
        for start in sorted(starts):
            line, previous = line + text.count("\n", previous, start), start
            lines.add(line)
        return lines

    def _read(self, statements: Iterable[ast.AST], scope: Scope) -> None:
        for statement in statements:
            self._statements.append((statement, scope))
            if isinstance(statement, Definition):
                self._define(statement, scope)
                continue
            self._bind(statement, scope)
            for name in BODIES:
                if body := getattr(statement, name, None):
                    self._read(body, scope)

    def _define(self, node: Definition, scope: Scope) -> None:
        scope.bind(node.name, node, node.lineno)
        inner = self.inner[node] = Scope(self, scope, node)
        if isinstance(node, ast.ClassDef):
            self._read(node.body, inner)
        else:
            self._unread.append(node)

    def _read_function(self, function: Function) -> None:
        inner = self.inner[function]
        outer = inner.parent
        for parameter, _ in parameters(function):
            if parameter.arg in ("self", "cls") and outer and isinstance(outer.owner, ast.ClassDef):
                inner.bind(parameter.arg, outer.owner, function.lineno, outer.parent)
            else:
                inner.bind(parameter.arg, None, function.lineno)
        self._read(function.body, inner)

    def _bind(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._assign(target, node.value, scope)
        elif isinstance(node, ast.AnnAssign) and node.value is not None:
            self._assign(node.target, node.value, scope)
        elif isinstance(node, ast.For | ast.AsyncFor):
            self._assign(node.target, None, scope)
        elif isinstance(node, ast.With | ast.AsyncWith):
            for target in filter(None, (each.optional_vars for each in node.items)):
                self._assign(target, None, scope)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                path = tuple(alias.name.split("."))
                scope.bind(
                    alias.asname or path[0], Imported(0, path if alias.asname else path[:1]), node.lineno
                )
        elif isinstance(node, ast.ImportFrom):
            path = tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                if alias.name == "*":
                    self.star_imports.append(Imported(node.level, path))
                else:
                    scope.bind(
                        alias.asname or alias.name, Imported(node.level, (*path, alias.name)), alias.lineno
                    )
        elif type(node).__name__ == "TypeAlias":  # The `type` statement, from Python 3.12 on.
            self._assign(vars(node)["name"], vars(node)["value"], scope)

    def _assign(self, target: ast.expr, value: ast.expr | None, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.bind(target.id, value, target.lineno)
        elif isinstance(target, ast.Tuple | ast.List):
            values = value.elts if isinstance(value, ast.Tuple | ast.List) else []
            for index, each in enumerate(target.elts):
                self._assign(each, values[index] if len(values) == len(target.elts) else None, scope)
        elif isinstance(target, ast.Attribute) and getattr(target.value, "id", None) in ("self", "cls"):
            outer = scope.parent
            if outer is not None and isinstance(outer.owner, ast.ClassDef):
                outer.bind(target.attr, value, target.lineno, scope)

    @cached_property
    def _pragmas(self) -> set[int]:
        if "#" not in self.text or not PRAGMA.search(self.text):
            return set()
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        return {
            token.start[0]
            for token in tokens
            if token.type == tokenize.COMMENT and PRAGMA.search(token.string)
        }

    @cached_property
    def _left_out(self) -> set[int]:
        """A pragma covers what starts on its line, and an expression or simple statement that ends there."""
        lines = set(self._pragmas)
        for node in ast.walk(self._tree) if lines else ():
            if not isinstance(node, ast.stmt | ast.expr | ast.arg | ast.ExceptHandler):
                continue
            first, last = node.lineno, node.end_lineno or node.lineno
            handles = {first}
            if isinstance(node, Definition):
                first = first_line(node)
                handles = {*range(first, node.lineno + 1), *self._closing_bracket(node)}
            elif not hasattr(node, "body") and not _ends_with_child(node):
                handles.add(last)
            if handles & self._pragmas:
                lines.update(range(first, last + 1))
        return lines

    def _closing_bracket(self, node: Definition) -> list[int]:
        """The last line of a signature that takes several."""
        header = enumerate(self._lines[node.lineno - 1 : node.body[0].lineno - 1], node.lineno)
        return [number for number, line in header if re.match(r"\s*\).*:", line)][-1:]


def _ends_with_child(node: ast.AST) -> bool:
    """Whether the last line is that of one member among several, as in a chain of `|`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)


def _is_marked(node: Any, marked: list[int]) -> bool:
    """Whether the node spans one of these lines, which are sorted and end with one past every file."""
    first = getattr(node, "lineno", None)
    return first is None or marked[bisect_left(marked, first)] <= node.end_lineno
