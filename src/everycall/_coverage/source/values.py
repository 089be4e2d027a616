"""An expression together with what is needed to follow it further."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.syntax import Function, holds


class Value(NamedTuple):
    node: ast.AST
    scope: Scope
    """Where the names in `node` are looked up."""
    frame: "Frame | None" = None
    """The call by which its function was entered. Without one, a parameter may come from any caller."""
    name: str = ""
    """The variable, attribute or key that first holds it."""
    line: int = 0
    """The line of that name, or 0 if the value is written elsewhere and only ends up there."""
    added: bool = False
    """It is added to an earlier value, as by `+=` or `append`."""
    returned_by: Function | None = None
    """The function that first returns it."""
    passed: bool = False
    """Some caller passes it to the function in which the way back began."""

    @classmethod
    def of(cls, binding: Binding) -> "Value":
        assert isinstance(binding.node, ast.AST)
        return cls(binding.node, binding.scope, None, binding.name, binding.line)

    def at(self, node: ast.AST) -> "Value":
        """Another expression in the same place."""
        return Value(node, self.scope, self.frame)

    def binding(self) -> Binding:
        """A function or class, as `Project` refers to it."""
        return Binding(getattr(self.node, "name", ""), self.node, self.scope, getattr(self.node, "lineno", 1))


Follow = Callable[[Value], list[Value]]
"""Gives everything that an expression may be, as `Flow.values` does."""


@dataclass(eq=False)
class Frame:
    """One call of one of the project's functions."""

    call: Value
    function: Function
    receiver: Value | None
    """What `self` is, where that is known."""
    depth: int


class Callee(NamedTuple):
    """A function or class that a call may reach."""

    value: Value
    receiver: Value | None = None
    """What `self` is, where that is known."""


def reached_from(start: Value, found: Value) -> Value:
    """What was found, with whatever the start of the way says about it and it does not say itself."""
    name, line = found.name or start.name, found.line
    if start.line and not line and start.scope is found.scope and holds(start.node, found.node):
        name, line = start.name, start.line
    added, returned_by = found.added or start.added, found.returned_by or start.returned_by
    return Value(
        found.node, found.scope, found.frame, name, line, added, returned_by, found.passed or start.passed
    )
