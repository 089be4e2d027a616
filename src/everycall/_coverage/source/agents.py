"""Follows an expression to an agent: the call that makes it, and the name that a model knows it by."""

import ast
from typing import NamedTuple

from everycall._coverage.source.flow import Flow
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import argument, entries, last_name
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.values import Value


class Agent(NamedTuple):
    name: str
    made: Value
    """The call that makes it."""


class Agents:
    def __init__(self, project: Project, flow: Flow) -> None:
        self._project, self._flow = project, flow

    def of(self, expression: Value) -> list[Agent]:
        return self.among(self._flow.values(expression))

    def among(self, values: list[Value]) -> list[Agent]:
        """Those of the values that are agents whose name the source tells."""
        named = ((self._name(value), value) for value in values if isinstance(value.node, ast.Call))
        return [Agent(name, value) for name, value in named if name]

    def text(self, call: Value, *keywords: str, position: int | None = None) -> str | None:
        """The text that a call gives for one argument, if it is always the same."""
        assert isinstance(call.node, ast.Call)
        given = argument(call.node, *keywords, position=position)
        values = self._flow.values(call.at(given)) if given else []
        texts = {Texts(self._project).exact(each.node, each.scope) for each in values}
        return texts.pop() if len(texts) == 1 else None

    def _name(self, made: Value) -> str | None:
        call = made.node
        assert isinstance(call, ast.Call)
        outside = self._project.outside_name(call.func, made.scope)
        if outside.startswith("crewai"):
            configs = self._flow.values(made.at(config)) if (config := argument(call, "config")) else []
            roles = [entries(each.node).get("role") for each in configs if isinstance(each.node, ast.Dict)]
            role = self.text(made, "role") or next((str(getattr(each, "value", "")) for each in roles), "")
            return role.strip() or made.name or (made.returned_by.name if made.returned_by else None)
        is_named_first = last_name(call.func).endswith("Agent") and not outside.startswith("pydantic_ai")
        given = self.text(made, "name", position=0 if is_named_first else None)
        own = {getattr(each.node, "value", None) for each in self._flow.attribute(made, "name")}
        return given or next((name for name in own if isinstance(name, str) and len(own) == 1), None)
