"""Turns annotations, classes, signatures and written-out schemas into shapes."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from everycall._coverage.schemas import WrittenDict
from everycall._coverage.shapes import Field, Model, Shape, fold, scalars, union
from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, argument, last_name, parameters, parse
from everycall._coverage.source.texts import Texts

_UNIONS = {"Optional", "Union", "Required", "NotRequired", "ReadOnly", "Final", "RootModel"}
_SEQUENCES = {
    *("list", "set", "frozenset", "tuple"),
    *("List", "Set", "FrozenSet", "Tuple", "Sequence", "Iterable"),
}
_MAPPINGS = {"dict", "Dict", "Mapping", "MutableMapping", "OrderedDict", "defaultdict"}
_ENUMS = {"Enum", "StrEnum", "IntEnum"}
# Marks on a parameter that the framework fills in, and keeps from the model.
_HIDDEN = {"InjectedToolArg", "InjectedState", "InjectedStore", "InjectedToolCallId", "SkipJsonSchema"}
_DICT_MAKER = re.compile(
    r"builtins\.dict|(?:openai|anthropic)\..*(?:Param|FunctionDefinition)|google\.genai\..*\.Schema"
)


class Annotations:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._models: dict[ast.AST, Model] = {}
        self._following: set[ast.AST] = set()

    def shape(self, node: ast.AST | None, scope: Scope) -> Shape:
        found = node and self._project.resolve(node, scope)
        if isinstance(found, str):
            return scalars([True, False] if found.rpartition(".")[2] in ("bool", "StrictBool") else [])
        return self.of_class(found) if isinstance(found, Binding) else Shape()

    def of_class(self, found: Binding) -> Shape:
        """The shape of a class, or of any other type that has been looked up."""
        if not isinstance(found.node, ast.AST):
            return Shape()
        if found.node in self._models:
            return Shape(models=[self._models[found.node]])
        if found.node in self._following:
            return Shape()
        self._following.add(found.node)
        try:
            return self._shape(found)
        finally:
            self._following.discard(found.node)

    def _shape(self, found: Binding) -> Shape:
        scope = found.scope
        match found.node:
            case ast.Constant(value=str(text), lineno=line):
                with suppress(SyntaxError, ValueError):
                    tree = ast.increment_lineno(parse(text.strip(), "eval"), line - 1)
                    return self.shape(vars(tree)["body"], scope)
            case ast.BinOp(op=ast.BitOr(), left=left, right=right):
                return union([self.shape(left, scope), self.shape(right, scope)])
            case ast.Subscript() as subscript:
                return self._generic(subscript, scope)
            case ast.ClassDef():
                return self._class(found)
            case ast.Call() as call:
                return self._made(call, found)
        return Shape()

    def _name(self, node: ast.AST, scope: Scope) -> str:
        return self._project.outside_name(node, scope).rpartition(".")[2]

    def _generic(self, node: ast.Subscript, scope: Scope) -> Shape:
        name = self._name(node.value, scope)
        inside = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if name == "Literal":
            return union(self._literal(each, scope) for each in inside)
        if name == "Annotated":
            hidden = any(last_name(getattr(each, "func", each)) in _HIDDEN for each in inside[1:])
            return Shape() if hidden else union(self.shape(each, scope) for each in inside[:1])
        if name in _MAPPINGS:
            return Shape(entries=union(self.shape(each, scope) for each in inside[1:]))
        if name in _UNIONS | _SEQUENCES:
            members = union(self.shape(each, scope) for each in inside)
            return members if name in _UNIONS else Shape(items=members)
        return Shape() if name else self.shape(node.value, scope)

    def _literal(self, node: ast.expr, scope: Scope) -> Shape:
        value = self.data(node.value if isinstance(node, ast.Starred) else node, scope)
        if value is None:
            return self.shape(node, scope)
        return scalars(
            value if isinstance(value, list) else [value], left_out=scope.module.has_pragma(node.lineno)
        )

    def _made(self, call: ast.Call, found: Binding) -> Shape:
        """A type that a call makes."""
        name, scope = self._name(call.func, found.scope), found.scope
        second = argument(call, "names", "value", position=1)
        if name in _ENUMS:
            members = self.data(second, scope)
            members = members.replace(",", " ").split() if isinstance(members, str) else members
            if isinstance(members, dict):
                return scalars(members.values())
            numbered = enumerate(members if isinstance(members, list) else [], 1)
            return scalars(
                each[-1] if isinstance(each, list) else _automatic(str(each), number, name == "StrEnum")
                for number, each in numbered
            )
        if name == "TypedDict" and isinstance(second, ast.Dict):
            model = self._models[call] = Model(found.name, scope.module.spot(call))
            for key, value in zip(second.keys, second.values, strict=True):
                if isinstance(key, ast.Constant):
                    self._add_field(model, str(key.value), value, None, scope, required=False)
            return Shape(models=[model])
        if name in ("conlist", "conset"):
            return Shape(items=self.shape(argument(call, "item_type", position=0), scope))
        return self.shape(second, scope) if name in ("NewType", "TypeAliasType") else Shape()

    def _class(self, cls: Binding) -> Shape:
        assert isinstance(cls.node, ast.ClassDef)
        lineage = self._project.lineage(cls)
        outside = {each.rpartition(".")[2] for each in lineage if isinstance(each, str)}
        if outside & _ENUMS:
            return self._enum(cls.node, cls.scope, "StrEnum" in outside)
        if "RootModel" in outside and (
            roots := [each for each in cls.node.bases if isinstance(each, ast.Subscript)]
        ):
            return self.shape(roots[0], cls.scope)
        description = ast.get_docstring(cls.node) or ""
        model = self._models[cls.node] = Model(cls.name, cls.scope.module.spot(cls.node), {}, description)
        declared = {}
        for each in reversed(lineage):
            if isinstance(each, Binding) and isinstance(each.node, ast.ClassDef):
                total = not any(keyword.arg == "total" for keyword in each.node.keywords)
                for statement in each.node.body:
                    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                        declared[statement.target.id] = statement, each.scope.module.inner[each.node], total
        for name, (statement, scope, total) in declared.items():
            wrapper = last_name(statement.annotation)
            if not name.startswith("_") and wrapper != "ClassVar" and name != "model_config":
                required = total and statement.value is None and wrapper != "NotRequired"
                self._add_field(model, name, statement.annotation, statement.value, scope, required=required)
        if "RootModel" in outside and "root" in model.fields:
            del self._models[cls.node]
            return model.fields["root"].shape
        return Shape(models=[model])

    def _enum(self, node: ast.ClassDef, scope: Scope, of_strings: bool) -> Shape:
        module, members, number = scope.module, [], 0
        for name, bindings in module.inner[node].bindings.items():
            member = bindings[0]
            if (
                name.startswith("_")
                or not isinstance(member.node, ast.expr)
                or member.scope.owner is not node
            ):
                continue
            if isinstance(member.node, ast.Call) and last_name(member.node.func) == "auto":
                value = _automatic(name, number + 1, of_strings)
            else:
                value = self.data(member.node, member.scope)
            number = value if isinstance(value, int) else number
            members.append(scalars([value], left_out=module.has_pragma(member.line)))
        return union(members)

    def signature(self, function: Binding, name: str) -> Model:
        """The arguments of a function that a model calls as `name`."""
        assert isinstance(function.node, Function)
        model = Model(
            name, function.scope.module.spot(function.node), {}, ast.get_docstring(function.node) or ""
        )
        for parameter, default in parameters(function.node):
            if parameter.arg not in ("self", "cls"):
                typed = parameter.annotation or parameter
                self._add_field(model, parameter.arg, typed, default, function.scope, required=False)
        return model

    def _add_field(
        self,
        model: Model,
        name: str,
        typed: ast.AST,
        default: ast.expr | None,
        scope: Scope,
        *,
        required: bool,
    ) -> None:
        spot = scope.module.spot(typed).excluded_if(model.spot.excluded)
        key = next(self._aliases([typed, default], scope), name)
        model.fields[fold(key)] = Field(f"{model.name}.{name}", spot, self.shape(typed, scope), required)

    def _aliases(self, nodes: list[ast.AST | None], scope: Scope) -> Iterator[str]:
        for call in (each for node in nodes if node for each in ast.walk(node) if isinstance(each, ast.Call)):
            alias = argument(call, "validation_alias") or argument(call, "alias")
            if last_name(call.func) == "field":  # msgspec
                alias = alias or argument(call, "name")
            if isinstance(alias, ast.Call) and alias.args:  # AliasChoices
                alias = alias.args[0]
            if isinstance(key := self.data(alias, scope), str):
                yield key

    def data(self, node: ast.AST | None, scope: Scope) -> Any:
        """The JSON that an expression writes out. An unknown part is `None`; a class's schema is a shape."""
        if isinstance(node, ast.Attribute) and node.attr == "value":  # Of an enum's member.
            node = node.value
        found = node and self._project.resolve(node, scope)
        if (
            not isinstance(found, Binding)
            or not isinstance(found.node, ast.expr)
            or found.node in self._following
        ):
            return None
        self._following.add(found.node)
        try:
            return self._data(found.node, found.scope)
        finally:
            self._following.discard(found.node)

    def makes_dict(self, call: ast.Call, scope: Scope) -> bool:
        """Whether this is `dict(...)`, or an SDK's type whose keywords go on the wire as they are."""
        return bool(_DICT_MAKER.fullmatch(self._project.outside_name(call.func, scope)))

    def _data(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
                return -number
            case ast.List(elts=elements) | ast.Tuple(elts=elements) | ast.Set(elts=elements):
                return [self.data(each, scope) for each in elements]
            case ast.Dict(keys=keys, values=values):
                pairs = [(self.data(key, scope), value) for key, value in zip(keys, values, strict=True)]
                return self._written(node, pairs, scope)
            case ast.Call(keywords=keywords) if self.makes_dict(node, scope):
                return self._written(node, [(each.arg, each.value) for each in keywords], scope)
            case ast.Call(func=ast.Name(id="list" | "tuple" | "sorted"), args=[listed]):
                return self.data(listed, scope)
            case ast.Call(func=ast.Attribute(attr="model_json_schema" | "schema", value=cls)):
                return self.shape(cls, scope)
        return Texts(self._project).exact(node, scope)

    def _written(self, node: ast.expr, pairs: list[tuple[Any, ast.expr]], scope: Scope) -> WrittenDict:
        written = WrittenDict((key, self.data(value, scope)) for key, value in pairs if isinstance(key, str))
        written.spot = scope.module.spot(node)
        return written


def _automatic(name: str, number: int, of_strings: bool) -> str | int:
    return name.lower() if of_strings else number
