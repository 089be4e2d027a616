"""Works out which file a call loads. What the source cannot tell of a path becomes a hole."""

import ast
import itertools
import re
from collections.abc import Iterable

from everycall._coverage import templates
from everycall._coverage.source.syntax import argument, last_name
from everycall._coverage.source.values import Follow, Value
from everycall._coverage.templates import HOLE

LISTINGS = {"glob", "rglob", "iterdir"}
"""Calls that list a folder. Each stands for any one of the paths that it lists."""

_MAX_PATTERNS = 100
_MAX_DEPTH = 8
_PATH_READERS = {"read_text", "read_bytes", "open"}
_LOADERS = {"get_template", "load_prompt", "from_file", "from_template_file", "get_data", "from_yaml"}
_JOINERS = {"Path", "PurePath", "join", "str", "abspath", "realpath", "normpath", "fspath", "as_file"}
_SAME_PATH = {"resolve", "absolute", "expanduser", "as_posix", "lower", "strip"}


def loaded_by(call: ast.Call, receiver: ast.expr | None) -> ast.expr | None:
    """The path of the file that a call reads. `receiver` is the object, if the call is of a method."""
    name = last_name(call.func)
    if name in _PATH_READERS and receiver:
        return receiver
    if name in ("read_text", "get_data"):  # Of `importlib.resources` and `pkgutil`, after a package.
        return argument(call, position=1)
    if name == "open" or name in _LOADERS:
        return argument(call, "file", "path", "name", "template_file", position=0)
    return None


def patterns(follow: Follow, path: Value, depth: int = 0) -> list[str]:
    """Each path that the expression may be."""
    values = follow(path) if depth < _MAX_DEPTH else []
    found = (pattern for value in values for pattern in _patterns(follow, value, depth + 1))
    return list(dict.fromkeys(itertools.islice(found, _MAX_PATTERNS))) or [HOLE]


def _patterns(follow: Follow, value: Value, depth: int) -> Iterable[str]:
    def joined(separator: str, *parts: ast.expr) -> Iterable[str]:
        choices = [patterns(follow, value.at(each), depth) for each in parts]
        return map(separator.join, itertools.product(*choices))

    match value.node:
        case ast.Constant(value=str(text)):
            return [re.sub(r"\*+", HOLE, text)]
        case ast.Constant():
            return []
        case ast.JoinedStr(values=parts):
            return joined(
                "", *(each.value if isinstance(each, ast.FormattedValue) else each for each in parts)
            )
        case ast.BinOp(op=ast.Div() | ast.Add() as operator, left=left, right=right):
            return joined("/" if isinstance(operator, ast.Div) else "", left, right)
        case ast.Call(func=func, args=parts) if last_name(func) in _JOINERS and parts:
            return joined("/", *parts)
        case ast.Call(func=ast.Attribute(value=base, attr=method), args=parts):
            if method in ("joinpath", "glob", "rglob") or method in _SAME_PATH:
                return joined("/", base, *parts)
            if method == "iterdir":
                return (f"{each}/{HOLE}" for each in joined("", base))
            if method == "with_name":
                return (f"{HOLE}/{each}" for each in joined("", *parts))
            if method == "with_suffix":
                return joined("", base, *parts)
            if method == "format":
                return map(templates.formatted, joined("", base))
    return [HOLE]
