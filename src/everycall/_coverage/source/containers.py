"""Follows a value into the lists, dictionaries and comprehensions that hold it, for `Flow`."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache

from everycall._coverage.source import paths
from everycall._coverage.source.syntax import (
    last_name,
    string_of,
    terms,
)
from everycall._coverage.source.values import Follow, Value, reached_from
from everycall._coverage.source.writes import item_of


class Containers:
    def __init__(self, follow: Follow) -> None:
        self._values = follow
        self.item_of = cache(item_of)
        """The same node for the same item, so that what was found for it is found again."""
        self.loop_values: dict[ast.Name, ast.expr] = {}
        """What each use of a comprehension's variable stands for."""

    def subscript(self, container: Value, key: Value) -> Iterator[Value]:
        owners = self._values(container)
        constants = (each.node for each in self._values(key)) if owners else ()
        keys = list(dict.fromkeys(each.value for each in constants if isinstance(each, ast.Constant)))
        for owner in owners:
            for each in self.items(owner, [] if ... in keys else keys):
                yield reached_from(owner, each)

    def items(self, owner: Value, keys: Sequence[object]) -> Iterator[Value]:
        """What a container holds under these keys, or under any key if none is given."""
        match owner.node:
            case ast.Dict(keys=names, values=values):
                for key, value in zip(names, values, strict=True):
                    if key is None:
                        yield from self._items_of_each(owner, [value], keys)
                    elif not keys or not isinstance(key, ast.Constant) or key.value in keys:
                        name = string_of(key) or ""
                        yield from self._values(owner.at(value)._replace(name=name, line=key.lineno))
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
                for index, part in enumerate(parts):
                    if isinstance(part, ast.Starred):
                        yield from self._items_of_each(owner, [part.value], [])
                    elif not keys or index in keys or index - len(parts) in keys:
                        yield from self._values(owner.at(part))
            case ast.BinOp(op=ast.Add()):
                yield from self._items_of_each(owner, terms(owner.node), [])
            case ast.BinOp(op=ast.BitOr(), left=left, right=right):
                yield from self._items_of_each(owner, [left, right], keys)
            case ast.ListComp(elt=part, generators=[loop]) | ast.GeneratorExp(elt=part, generators=[loop]):
                yield from self._comprehended(owner, part, loop)
            case ast.DictComp(value=part, generators=[loop]):
                yield from self._comprehended(owner, part, loop)
            case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
                for keyword in keywords:
                    if not keys or keyword.arg in keys:
                        yield from self._values(owner.at(keyword.value))
            case ast.Call(func=func) if last_name(func) in paths.LISTINGS:
                yield owner
            case ast.ClassDef():  # A generic class with its arguments, as in `Agent[Context]`.
                yield owner

    def _comprehended(self, at: Value, part: ast.expr, loop: ast.comprehension) -> list[Value]:
        """A comprehension's variable belongs to no scope, so each use of it is told its value here."""
        uses = (each for each in ast.walk(part) if isinstance(each, ast.Name))
        variable, element = last_name(loop.target), self.item_of(loop.iter)
        self.loop_values.update((each, element) for each in uses if each.id == variable)
        return self._values(at.at(part))

    def _items_of_each(self, at: Value, containers: list[ast.expr], keys: Sequence[object]) -> list[Value]:
        nodes = (self.item_of(each, key) for each in containers for key in keys or [...])
        return [value for node in nodes for value in self._values(at.at(node))]
