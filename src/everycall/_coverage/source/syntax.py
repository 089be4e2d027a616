"""Questions about a piece of syntax that need nothing but the piece."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
BODIES = ("body", "handlers", "cases", "orelse", "finalbody")
"""The fields in which a statement holds other statements."""


def parse(text: str, mode: str = "exec") -> ast.AST:
    # Compiling warns of such things as "\d" in a string, which may be an error under the user's filters.
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text, mode=mode)


def compiles(text: str) -> bool:
    """Whether Python accepts the text. This builds no tree of objects, so it is faster than `parse`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def last_name(node: ast.AST) -> str:
    """`c` of `a.b.c`, as written."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def argument(call: ast.Call, *names: str, position: int | None = None) -> ast.expr | None:
    for keyword in call.keywords:
        if keyword.arg in names:
            return keyword.value
    return call.args[position] if position is not None and position < len(call.args) else None


def entries(node: ast.Dict | ast.Call) -> dict[str, ast.expr]:
    """The values of a dictionary by their literal keys, or the keyword arguments of a call."""
    if isinstance(node, ast.Call):
        return {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    pairs = zip(node.keys, node.values, strict=True)
    return {text: value for key, value in pairs if (text := string_of(key))}


def string_of(node: object) -> str | None:
    """The text of a plain string literal."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def terms(node: ast.expr) -> list[ast.expr]:
    """`a`, `b` and `c` of `a + b + c`."""
    found = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        found.append(node.right)
        node = node.left
    return [node, *reversed(found)]


def target_of(statement: ast.AST) -> str:
    """The name that a statement assigns to, or ""."""
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    return last_name(targets[0])


def parameters(function: Function) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    """Each named parameter, with its default."""
    signature = function.args
    positional = signature.posonlyargs + signature.args
    missing: list[ast.expr | None] = [None] * (len(positional) - len(signature.defaults))
    yield from zip(positional, [*missing, *signature.defaults], strict=True)
    yield from zip(signature.kwonlyargs, signature.kw_defaults, strict=True)


def first_line(definition: Definition | ast.Lambda) -> int:
    """That of its first decorator, or else its own."""
    return min(each.lineno for each in (definition, *getattr(definition, "decorator_list", ())))


def decorator_names(definition: ast.AST) -> set[str]:
    return {last_name(getattr(each, "func", each)) for each in getattr(definition, "decorator_list", ())}


def holds(node: object, inner: ast.AST) -> bool:
    """Whether `inner` is written inside the expression."""
    if not isinstance(node, ast.expr) or not isinstance(inner, ast.expr):
        return False
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) <= (inner.lineno, inner.col_offset) < end


def field_names(cls: object) -> list[str]:
    """The names that a class annotates, in order."""
    body = cls.body if isinstance(cls, ast.ClassDef) else []
    return [last_name(each.target) for each in body if isinstance(each, ast.AnnAssign)]


def is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
