"""Finds the types that are used as a model's output. No other class gives decisions."""

import ast
import re

from everycall._coverage.schemas import WRAPPER_KEY, shape_of
from everycall._coverage.shapes import Field, Model, Shape, union
from everycall._coverage.source import declarations
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, argument, last_name, target_of
from everycall._coverage.source.texts import Texts

KEYWORDS = (
    *("response_format", "text_format", "output_format", "output_config", "output_type", "result_type"),
    *("output_cls", "response_schema", "response_json_schema", "pydantic_object"),
    *("output_pydantic", "output_json", "output_schema"),
)
_TAKES_SCHEMA_FIRST = re.compile(
    r"with_structured_output|as_structured_llm|a?(?:stream_)?structured_predict|PydanticOutputParser"
)
_STRATEGIES = {
    *("ToolStrategy", "ProviderStrategy", "AutoStrategy", "AgentOutputSchema"),
    *("ToolOutput", "NativeOutput", "PromptedOutput", "StructuredDict"),
}
# Here `output_type` is what a function returns, not what a model writes.
_NOT_MODELS = {"function_tool", "with_types"}
_REPLY = re.compile(r"\.choices\[|\.output_text\b|\.message\.content\b|\.content\[.*\]\.(?:text|input)\b")


class OutputFinder:
    def __init__(self, project: Project, annotations: Annotations) -> None:
        self._project, self._annotations = project, annotations
        self.shapes: list[Shape] = []
        self.left_out: list[Shape] = []
        """Those whose use has a pragma, or is in an omitted file."""
        self.tool_names: set[str] = set()
        """Names under which a framework may offer an output as if it were a tool."""

    def read_call(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        called = last_name(call.func)
        if called in _NOT_MODELS:
            return
        given = [keyword.value for keyword in call.keywords if keyword.arg in KEYWORDS]
        given += filter(None, [self._schema_argument(call, called, scope)])
        for node in given:
            self._add(node, target_of(statement) or called, scope)

    def read_dict(self, node: ast.Dict, statement: ast.AST, scope: Scope) -> None:
        for key, value in zip(node.keys, node.values, strict=True):
            if getattr(key, "value", None) in ("response_format", "response_schema", "response_json_schema"):
                self._add(value, target_of(statement), scope)

    def _schema_argument(self, call: ast.Call, called: str, scope: Scope) -> ast.expr | None:
        if _TAKES_SCHEMA_FIRST.fullmatch(called):
            return argument(call, "schema", position=0)
        if called.startswith("create"):
            text = argument(call, "text")
            return text if isinstance(text, ast.Dict | ast.Call) else argument(call, "response_model")
        parses = called in ("model_validate_json", "model_validate", "parse_raw") and call.args
        if parses and isinstance(call.func, ast.Attribute) and self._is_reply(call.args[0], scope):
            return call.func.value
        if not call.args and [keyword.arg for keyword in call.keywords] == [None]:  # `Answer(**fields)`
            cls = self._project.resolve(call.func, scope)
            is_class = isinstance(cls, Binding) and isinstance(cls.node, ast.ClassDef)
            return call.func if is_class and self._is_reply(call.keywords[0].value, scope) else None
        return None

    def _is_reply(self, node: ast.expr, scope: Scope, hops: int = 3) -> bool:
        if _REPLY.search(ast.unparse(node)):
            return True
        names = (scope.lookup(each) for each in ast.walk(node) if isinstance(each, ast.Name))
        return hops > 0 and any(
            self._is_reply(each.node, each.scope, hops - 1)
            for each in names
            if isinstance(each, Binding) and isinstance(each.node, ast.expr)
        )

    def _add(self, node: ast.expr, owner: str, scope: Scope) -> None:
        shape = self._shape(node, scope, 0)
        self.tool_names.update(model.name for model in shape.models)
        spot = scope.module.spot(node)
        if shape.all_values():
            cls = self._project.resolve(node, scope)
            name = cls.name if isinstance(cls, Binding) and cls.name else f"{owner}.output".lstrip(".")
            wrapper = Model(name, spot, {WRAPPER_KEY: Field(name, spot, shape)})
            shape = Shape(models=[wrapper, *shape.all_models()])
        (self.left_out if spot.excluded else self.shapes).append(shape)

    def _shape(self, node: ast.expr | None, scope: Scope, depth: int) -> Shape:
        found = node and self._project.resolve(node, scope)
        if not isinstance(found, Binding) or depth > 8:
            return self._annotations.shape(node, scope)
        value, scope = found.node, found.scope
        if isinstance(value, ast.List | ast.Tuple):
            return union(self._shape(each, scope, depth + 1) for each in value.elts)
        if isinstance(value, Function):
            return Shape(models=[self._annotations.signature(found, found.name)])
        if isinstance(value, ast.Call) and last_name(value.func) in _STRATEGIES:
            if name := Texts(self._project).exact(argument(value, "name"), scope):
                self.tool_names.add(name)
            inner = argument(value, "schema", "type_", "outputs", "output_type", position=0)
            return self._shape(inner, scope, depth + 1)
        if isinstance(value, ast.expr) and isinstance(
            written := self._annotations.data(value, scope), dict | Shape
        ):
            offer = declarations.output_format(written)
            return shape_of(offer.schema, offer.name) if offer else shape_of(written, "output")
        return self._annotations.of_class(found)
