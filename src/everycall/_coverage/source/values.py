"""An expression together with what is needed to follow it further."""

import ast
from dataclasses import dataclass
from typing import NamedTuple

from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.syntax import Function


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


@dataclass(eq=False)
class Frame:
    """One call of one of the project's functions."""

    call: Value
    function: Function
    receiver: Value | None
    """What `self` is, where that is known."""
    depth: int
