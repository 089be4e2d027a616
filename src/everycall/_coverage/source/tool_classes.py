"""Reads a tool that is written as a class, on a framework's base class or on the project's own."""

import ast

from everycall._coverage.items import Item
from everycall._coverage.schemas import shape_of
from everycall._coverage.shapes import Shape
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.modules import Binding
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, argument
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.tools import Tool, code_of
from everycall._coverage.source.values import Value

_NAMES = ("name", "tool_name", "NAME", "TOOL_NAME", "get_name")
_DESCRIPTIONS = ("description", "tool_description", "DESCRIPTION", "get_description")
_SCHEMAS = ("args_schema", "input_schema", "parameters", "inputs")
# The methods that a call runs, as each framework names them. The first group that a class has is taken.
_METHODS = (
    ("_run", "_arun"),
    ("forward",),
    ("execute", "aexecute", "_execute"),
    ("run", "arun", "run_async", "run_impl"),
    ("call", "acall", "invoke", "ainvoke", "apply"),
    ("__call__",),
)


class ToolClasses:
    def __init__(self, project: Project, flow: Flow, annotations: Annotations) -> None:
        self._project, self._flow, self._annotations = project, flow, annotations

    def read(self, cls: Binding) -> Tool | None:
        """`None` if the class gives no name, as a base class does."""
        assert isinstance(cls.node, ast.ClassDef)
        name = self._text(cls, _NAMES)
        if not name:
            return None
        description = self._text(cls, _DESCRIPTIONS) or ""
        tool = Tool(Item("tool", name, cls.scope.module.spot(cls.node)), None, description, cls.node)
        methods = self.methods(cls)
        if not (methods or self._member(cls, _DESCRIPTIONS)):
            return None  # It only names a tool that the provider runs.
        tool.code = [code_of(each.node, each.scope) for each in methods if isinstance(each.node, Function)]
        if schema := next(iter(self._member(cls, _SCHEMAS)), None):
            tool.arguments = self._arguments(schema, name)
        elif methods:
            tool.arguments = Shape(models=[self._annotations.signature(methods[0], name)])
        return tool

    def methods(self, cls: Binding) -> list[Binding]:
        """The methods that run when the tool is called."""
        for owner in self._project.lineage(cls):
            if isinstance(owner, Binding) and isinstance(owner.node, ast.ClassDef):
                members = owner.scope.module.inner[owner.node].bindings
                for names in _METHODS:
                    found = [members[name][-1] for name in names if name in members]
                    if found := [each for each in found if isinstance(each.node, Function)]:
                        return found
        return []

    def _arguments(self, schema: Value, name: str) -> Shape | None:
        if isinstance(schema.node, ast.ClassDef):
            return self._annotations.of_class(schema.binding())
        written = self._annotations.data(schema.node, schema.scope)
        if written and schema.name == "inputs":  # smolagents writes only the properties.
            written = {"type": "object", "properties": written}
        return shape_of(written, name) if written else None

    def _text(self, cls: Binding, names: tuple[str, ...]) -> str | None:
        texts = (Texts(self._project).exact(each.node, each.scope) for each in self._member(cls, names))
        return next(filter(None, texts), None)

    def _member(self, cls: Binding, names: tuple[str, ...]) -> list[Value]:
        """What the class gives its base's `__init__` under one of these names, or else holds or returns."""
        init = self._project.member(cls, "__init__")
        if isinstance(init, Binding) and isinstance(init.node, Function):
            inner = init.scope.module.inner[init.node]
            calls = (each.value for each in init.node.body if isinstance(each, ast.Expr))
            for call in calls:
                if isinstance(call, ast.Call) and ast.unparse(call.func) == "super().__init__":
                    given = argument(
                        call, *names, position=0 if names is _NAMES and len(call.args) > 1 else None
                    )
                    if found := given and self._own(self._flow.values(Value(given, inner)), cls):
                        return found
        for name in names:
            values = list(self._flow.attribute(Value.of(cls), name))
            returned = [value for each in values for value in self._flow.returns(each)]
            if found := self._own(returned or values, cls):
                return found
        return []

    def _own(self, values: list[Value], cls: Binding) -> list[Value]:
        """A value that a caller or a subclass passes in belongs to that, and not to this class."""
        lineage = {each.node for each in self._project.lineage(cls) if isinstance(each, Binding)}

        def is_own(value: Value) -> bool:
            if isinstance(value.scope.owner, Function):
                return value.scope.parent is not None and value.scope.parent.owner in lineage
            return isinstance(value.node, ast.ClassDef) or value.line != 0

        return [each for each in values if is_own(each) and getattr(each.node, "value", True) is not None]
