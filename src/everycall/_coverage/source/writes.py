"""Everything that one scope puts into its variables, and everything that it returns.

Each way to fill a variable is restated as a plain expression, so that a reader needs only one rule:
`for x in xs` gives `x` the value `xs[...]`, `xs.append(v)` adds `[v]` to `xs`, and `d[k] = v` adds `{k: v}`.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from everycall._coverage.source.modules import Scope
from everycall._coverage.source.syntax import BODIES, Definition, Function, holds, parameters

END = sys.maxsize
"""A line past the end of every file."""


class Write(NamedTuple):
    node: ast.AST
    """An expression, a parameter, a definition, or the `alias` of an import."""
    line: int
    until: int
    """The last line of its block. Up to there it is certain to have happened."""
    adds: bool
    """It adds to the earlier value, and does not replace it."""


def item_of(container: ast.expr, key: object = ...) -> ast.expr:
    """The expression `container[key]`. An ellipsis stands for any key."""
    index = ast.copy_location(ast.Constant(key), container)  # type: ignore[arg-type]
    return ast.copy_location(ast.Subscript(container, index, ast.Load()), container)


class Addition(NamedTuple):
    target: ast.expr
    value: ast.expr
    """A list or dictionary of what the target gains."""


def addition(node: ast.AST) -> Addition | None:
    """What a call such as `xs.append(v)` or `xs.extend(vs)` adds, and to what."""
    match node:
        case ast.Call(func=ast.Attribute(value=target, attr="append" | "insert" | "add"), args=[*_, value]):
            return Addition(target, ast.copy_location(ast.List([value]), value))
        case ast.Call(func=ast.Attribute(value=target, attr="extend" | "update"), args=[value]):
            return Addition(target, value)
    return None


class Writes:
    def __init__(self, scope: Scope) -> None:
        self.by_name: dict[str, list[Write]] = defaultdict(list)
        """An attribute of `self` or `cls` is under its name with a dot before it."""
        self.returns: list[ast.expr] = []
        self._loops: list[tuple[int, int]] = []
        if isinstance(scope.owner, Function):
            for parameter, _ in parameters(scope.owner):
                self.by_name[parameter.arg].append(Write(parameter, scope.owner.lineno, END, False))
        self._read(scope.module.body(scope), END)

    def reaching(self, name: str, use: ast.Name | None = None) -> list[Write]:
        """The writes that may make up a variable's value at one use in this scope, or else at its end."""
        writes = self.by_name.get(name, [])
        line = use.lineno if use else END
        # A write further down a loop comes before the use in the next round.
        loop_end = max((last for first, last in self._loops if first < line <= last), default=line)
        found = []
        for write in reversed(writes):
            if line < write.line <= loop_end:
                found.append(write)
            elif write.line <= line and not (use and holds(write.node, use)):
                found.append(write)
                if not write.adds and write.until >= line:
                    break
        return found[::-1]

    def _read(self, statements: Iterable[ast.AST], until: int) -> None:
        for statement in statements:
            if isinstance(statement, Definition):
                self.by_name[statement.name].append(Write(statement, statement.lineno, until, False))
                continue
            if isinstance(statement, ast.For | ast.AsyncFor | ast.While):
                self._loops.append((statement.lineno, statement.end_lineno or 0))
            self._read_statement(statement, until)
            for name in BODIES:
                if body := getattr(statement, name, None):
                    self._read(body, getattr(body[-1], "end_lineno", until))

    def _read_statement(self, statement: ast.AST, until: int) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._write(target, value, until)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._write(target, value, until)
            case ast.AugAssign(target=target, value=value):
                self._write(target, value, until, adds=True)
            case ast.For(
                target=ast.Tuple(elts=[key, target]), iter=ast.Call(func=ast.Attribute(attr="items") as items)
            ):
                self._write(key, ast.copy_location(ast.Constant(None), key), until)
                self._write(target, item_of(items.value), until)
            case ast.For(target=target, iter=value) | ast.AsyncFor(target=target, iter=value):
                self._write(target, item_of(value), until)
            case ast.With(items=managers) | ast.AsyncWith(items=managers):
                for manager in managers:
                    if manager.optional_vars is not None:
                        self._write(manager.optional_vars, manager.context_expr, until)
            case ast.If(test=ast.NamedExpr(target=target, value=value)):
                self._write(target, value, until)
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    name = alias.asname or alias.name.partition(".")[0]
                    self.by_name[name].append(Write(alias, alias.lineno, until, False))
            case ast.Return(value=ast.expr() as value):
                self.returns.append(value)
            case ast.Expr(value=call) if added := addition(call):
                self._write(added.target, added.value, until, adds=True)

    def _write(self, target: ast.expr, value: ast.expr, until: int, *, adds: bool = False) -> None:
        match target:
            case ast.Name(id=name):
                self.by_name[name].append(Write(value, target.lineno, until, adds))
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                self.by_name[f".{name}"].append(Write(value, target.lineno, until, adds))
            case ast.Subscript(value=container, slice=key):
                self._write(container, ast.copy_location(ast.Dict([key], [value]), value), until, adds=True)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for index, part in enumerate(parts):
                    self._write(part, item_of(value, index), until)


def setters(body: Scope, name: str) -> list[Function]:
    """The methods of a class that may set or add to one of its attributes."""
    methods = (each for each in body.module.body(body) if isinstance(each, Function))
    return body.module.spanning(methods, [f"{owner}.{name}" for owner in ("self", "cls")])
