"""Finds the tools: decorators, constructors, lists of functions, subclasses and written-out schemas."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from everycall._coverage.items import Item, Spot
from everycall._coverage.schemas import Written, shape_of
from everycall._coverage.shapes import Model, Shape
from everycall._coverage.source import declarations
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.modules import Binding, Function, Module, Scope
from everycall._coverage.source.project import Project, argument, last_name
from everycall._coverage.source.texts import Texts

_FRAMEWORKS = (
    *("langchain", "langgraph", "llama_index", "promptflow", "agents", "agent_framework", "pydantic_ai"),
    *("anthropic", "openai", "google.genai", "crewai", "smolagents", "strands", "autogen", "mcp", "fastmcp"),
)
_DECORATORS = {"tool", "function_tool", "ai_function", "beta_tool", "beta_async_tool"}
_METHODS = {"tool", "tool_plain", "add_function", "as_tool"}
_CONSTRUCTORS = {
    *("Tool", "StructuredTool", "FunctionTool", "AIFunction", "QueryEngineTool", "RetrieverTool"),
    *("create_retriever_tool", "pydantic_function_tool", "FunctionDeclaration"),
}
_FACTORIES = {"from_function", "from_defaults", "from_schema"}
# Calls that take a list of tools without naming it, and at which position.
_TOOL_LISTS = {
    **dict.fromkeys(
        ("bind_tools", "ToolNode", "FunctionToolset", "from_tools", "from_tools_or_functions"), 0
    ),
    **dict.fromkeys(("create_agent", "create_react_agent"), 1),
}
_FUNCTION_ARGUMENTS = ("func", "fn", "function", "coroutine", "async_fn", "on_invoke_tool", "model")
_NAME_ARGUMENTS = ("name", "name_override", "tool_name")
_SCHEMA_ARGUMENTS = (
    *("args_schema", "fn_schema", "input_model", "schema", "input_schema"),
    *("json_schema", "params_json_schema", "parameters", "parameters_json_schema"),
)
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema"}


class Code(NamedTuple):
    """A function of the project, as its code object names it."""

    path: Path
    line: int
    """Its `co_firstlineno`: the line of the first decorator, or else of `def`."""
    name: str


@dataclass(eq=False)
class Tool:
    item: Item
    arguments: Shape | None = None
    """`None` where the source does not say what the model is offered."""
    docstring: str = ""
    function: ast.AST | None = None
    """`None` for a tool that is only declared."""
    named: bool = True
    """False if the name is the function's own only because the real one is computed."""
    code: list[Code] = field(default_factory=list)
    """The functions that run when the tool is called. Empty where the source does not say."""
    served: bool = False
    """Whether it belongs to an MCP server, and so may run in a process of its own."""
    agent: str | None = None
    """The name of the agent that answers, if the tool is an agent."""

    def models(self) -> list[Model]:
        """What its schema may be made from: Pydantic AI offers a lone argument's class as the whole."""
        own = self.arguments.models if self.arguments else []
        return own + [inner for model in own for each in model.fields.values() for inner in each.shape.models]

    def keys(self) -> set[str]:
        return {key for model in (self.arguments.models if self.arguments else ()) for key in model.fields}


class ToolFinder:
    def __init__(self, project: Project, annotations: Annotations) -> None:
        self._project, self._annotations = project, annotations
        self._found: list[Tool] = []
        self._listed: dict[ast.AST, Binding] = {}
        self._steps: list[Tool] = []
        self._done: set[ast.AST] = set()

    def read_module(self, module: Module) -> None:
        for node, inner in module.inner.items():
            assert inner.parent is not None and inner.owner is not None
            binding = Binding(inner.owner.name, node, inner.parent, inner.owner.lineno)
            if isinstance(node, ast.ClassDef):
                self._read_class(binding)
            for decorator in inner.owner.decorator_list:
                call = decorator if isinstance(decorator, ast.Call) else None
                maker = self._maker(call.func if call else decorator, inner.parent)
                if maker is not None and maker.startswith("promptflow"):
                    # A flow chooses its arguments, not a model, and `name=` is only for display.
                    self._done.add(decorator)
                    self._steps.append(Tool(Item("tool", binding.name, module.spot(node)), function=node))
                elif maker is not None:
                    self._done.add(decorator)
                    self._add(call, binding, inner.parent)
                elif call is not None:
                    self._read_step(call, inner.parent, binding)

    def read_call(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        if call in self._done:
            return
        if self._annotations.makes_dict(call, scope):
            self.read_dict(call, scope)
        self._read_step(call, scope, None)
        options = call.func if isinstance(call.func, ast.Call) else call  # As in `tool("name")(function)`.
        if maker := self._maker(options.func, scope):
            self._done.add(options)
            given = [each for each in (argument(call, *_FUNCTION_ARGUMENTS), *call.args[:2]) if each]
            if given and (functions := _looped_over(given[0], statement)):
                self._read_list(functions, scope, set())
            else:
                definitions = filter(None, (self._definition(each, scope) for each in given))
                self._add(options, None if maker == "as_tool" else next(definitions, None), scope)
        self._read_list(argument(call, "tools", position=_TOOL_LISTS.get(last_name(call.func))), scope, set())

    def read_dict(self, node: ast.Dict | ast.Call, scope: Scope, *, listed: bool = False) -> None:
        """`listed` says that the dictionary is in a list of tools, where a name alone makes one."""
        entries = _entries(node)
        fits = listed or "function" in entries or ("name" in entries and entries.keys() & _SCHEMA_KEYS)
        if node in self._done or not fits:
            return
        written = self._annotations.data(node, scope)
        inner = written.get("function", written) if isinstance(written, Written) else None
        # A `tool_choice` and a recorded call name a function too, but neither describes one.
        if not isinstance(inner, Written) or not (listed or inner.keys() & {"description", *_SCHEMA_KEYS}):
            return
        self._done.update((node, *entries.values()))
        for offer in declarations.offers(written):
            is_schema = (
                isinstance(offer.schema, Shape)
                or declarations.at(offer.schema, "type")
                or (declarations.at(offer.schema, "properties") is not None)
            )
            if is_schema or written.get("type") == "function":
                spot = written.spot._replace(excluded=inner.spot.excluded or _name_has_pragma(node, scope))
                self._found.append(
                    Tool(
                        Item("tool", offer.name, spot), shape_of(offer.schema, offer.name), offer.description
                    )
                )

    def tools(self) -> list[Tool]:
        """One for each tool, however many times and ways the source mentions it."""
        made = {tool.function for tool in self._found}
        for node, binding in self._listed.items():
            if node not in made:
                self._add(None, binding, binding.scope)
        by_name: dict[str, list[Tool]] = {}
        for tool in sorted(self._found + self._steps, key=lambda each: each.function is None):
            namesakes = by_name.setdefault(tool.item.name, [])
            if same := _same_tool(tool, namesakes):
                if same.arguments is None:
                    same.arguments, same.docstring = tool.arguments, tool.docstring or same.docstring
                if tool.item.spot.excluded and tool.item.spot.file == same.item.spot.file:
                    same.item.spot = same.item.spot._replace(excluded=True)
            else:
                namesakes.append(tool)
        tools = [tool for namesakes in by_name.values() for tool in namesakes]
        for tool in tools:
            tool.item.description = tool.docstring
            if tool.function is None and (
                function := self.implementation(tool.item.name, tool.item.spot.file)
            ):
                excluded = tool.item.spot.excluded or (
                    function.excluded and function.file == tool.item.spot.file
                )
                tool.item.spot = tool.item.spot._replace(excluded=excluded)
        return tools

    def implementation(self, name: str, file: str | None = None) -> Spot | None:
        """Where the project has a function of a tool's name, if that leaves no doubt."""
        found = [each for each in self._project.definitions(name) if isinstance(each.node, ast.AST)]
        spots = [each.scope.module.spot(each.node) for each in found if isinstance(each.node, Function)]
        spots = [spot for spot in spots if spot.file == file] or spots
        return spots[0] if len({spot.file for spot in spots}) == 1 else None

    def _maker(self, node: ast.expr, scope: Scope) -> str | None:
        """The name of the framework's function, method or class that `node` is, if that makes a tool."""
        if isinstance(node, ast.Attribute) and node.attr in _FACTORIES:
            node = node.value
        if outside := self._project.outside_name(
            node.value if isinstance(node, ast.Subscript) else node, scope
        ):
            name = outside.rpartition(".")[2]
            return (
                outside if outside.startswith(_FRAMEWORKS) and name in _DECORATORS | _CONSTRUCTORS else None
            )
        if not (isinstance(node, ast.Attribute) and node.attr in _METHODS):
            return None
        owner = self._project.resolve(node.value, scope)
        if isinstance(owner, Binding) and isinstance(owner.node, ast.Call):
            func = owner.node.func
            cls = self._project.resolve(func.value if isinstance(func, ast.Subscript) else func, owner.scope)
            if isinstance(cls, str) or (isinstance(cls, Binding) and isinstance(cls.node, ast.ClassDef)):
                return node.attr if self._from_framework(cls) else None
        unknown = self._project.resolve(node, scope) is None
        return node.attr if unknown and any(name in scope.module.text for name in _FRAMEWORKS) else None

    def _from_framework(self, cls: Binding | str, ending: str = "") -> bool:
        lineage = [cls] if isinstance(cls, str) else self._project.lineage(cls)
        return any(
            isinstance(each, str) and each.startswith(_FRAMEWORKS) and each.endswith(ending)
            for each in lineage
        )

    def _definition(self, node: ast.expr | None, scope: Scope) -> Binding | None:
        if isinstance(node, ast.Call) and last_name(node.func) == "partial":
            return None
        found = node and self._project.resolve(node, scope)
        return (
            found if isinstance(found, Binding) and isinstance(found.node, Function | ast.ClassDef) else None
        )

    def _add(self, call: ast.Call | None, definition: Binding | None, scope: Scope) -> None:
        name, named = self._name(call, scope) if call else (None, True)
        name = name or (definition and definition.name)
        node = definition.node if definition else call
        if not name or not isinstance(node, ast.AST):
            return
        spot = (definition.scope if definition else scope).module.spot(node)
        if call is not None and scope.module.spot(call).excluded:
            spot = spot._replace(excluded=True)
        tool = Tool(Item("tool", name, spot), function=node, named=named)
        if definition is not None and isinstance(node, Function):
            tool.code = [_code(node, definition.scope)]
        if isinstance(node, Function | ast.ClassDef):
            tool.docstring = ast.get_docstring(node) or ""
        if call is not None:
            described = argument(call, "description", "description_override", "tool_description")
            tool.docstring = Texts(self._project).exact(described, scope) or tool.docstring
        if call is not None and (schema := argument(call, *_SCHEMA_ARGUMENTS)):
            tool.arguments = self._schema(schema, name, scope)
        elif definition is not None and isinstance(node, ast.ClassDef):
            tool.arguments = self._annotations.of_class(definition)
        elif definition is not None:
            tool.arguments = Shape(models=[self._annotations.signature(definition, name)])
        self._found.append(tool)

    def _name(self, call: ast.Call, scope: Scope) -> tuple[str | None, bool]:
        """The name that a call gives, and False if it gives one that the source cannot tell."""
        texts = Texts(self._project)
        metadata = argument(call, "metadata", "tool_metadata")
        given = argument(metadata if isinstance(metadata, ast.Call) else call, *_NAME_ARGUMENTS)
        if given is not None:
            name = texts.exact(given, scope)
            return name, name is not None
        names = (texts.exact(each, scope) for each in call.args[:2])
        return next((name for name in names if name and " " not in name), None), True

    def _schema(self, node: ast.AST, name: str, scope: Scope) -> Shape:
        written = self._annotations.data(node, scope)
        return shape_of(written, name) if written else self._annotations.shape(node, scope)

    def _read_class(self, cls: Binding) -> None:
        assert isinstance(cls.node, ast.ClassDef)
        if not (cls.node.bases and self._from_framework(cls, "Tool")):
            return
        members = {}
        for name in ("name", "description", "args_schema", "_run", "_arun"):
            if isinstance(member := self._project.member(cls, name), Binding) and isinstance(
                member.node, ast.AST
            ):
                members[name] = member
        texts = {key: Texts(self._project).exact(_default(each), each.scope) for key, each in members.items()}
        if name_given := texts.get("name"):
            spot = cls.scope.module.spot(cls.node)
            tool = Tool(Item("tool", name_given, spot), None, texts.get("description") or "", cls.node)
            tool.code = [
                _code(each.node, each.scope) for each in members.values() if isinstance(each.node, Function)
            ]
            if schema := members.get("args_schema"):
                is_class = isinstance(schema.node, ast.ClassDef)
                tool.arguments = self._annotations.of_class(schema) if is_class else None
            elif (run := members.get("_run") or members.get("_arun")) and isinstance(run.node, Function):
                tool.arguments = Shape(models=[self._annotations.signature(run, name_given)])
            self._found.append(tool)

    def _read_list(self, node: ast.AST | None, scope: Scope, seen: set[ast.AST]) -> None:
        """Most frameworks make tools of the plain functions in a list."""
        found = node and self._project.resolve(node.value if isinstance(node, ast.Starred) else node, scope)
        if not isinstance(found, Binding) or not isinstance(found.node, ast.AST) or found.node in seen:
            return
        seen.add(found.node)
        match found.node:
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                for part in parts:
                    self._read_list(part, found.scope, seen)
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                self._read_list(left, found.scope, seen)
                self._read_list(right, found.scope, seen)
            case ast.Dict() if len(seen) > 1 and "type" in _entries(found.node):
                self.read_dict(found.node, found.scope, listed=True)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if len(seen) > 1:
                self._listed[found.node] = found

    def _read_step(self, call: ast.Call, scope: Scope, function: Binding | None) -> None:
        if self._project.outside_name(call.func, scope) != "everycall.step":
            return
        self._done.add(call)
        texts = Texts(self._project)
        name = texts.exact(argument(call, "name", position=0), scope)
        if name and texts.exact(argument(call, "kind", position=1), scope) == "tool":
            node = function.node if function and isinstance(function.node, Function) else call
            docstring = ast.get_docstring(node) if isinstance(node, Function) else None
            code = [_code(node, scope)] if isinstance(node, Function) else []
            item = Item("tool", name, scope.module.spot(node))
            self._steps.append(Tool(item, None, docstring or "", node, code=code))


def _code(function: Function, scope: Scope) -> Code:
    first = min([function.lineno, *(each.lineno for each in function.decorator_list)])
    return Code(scope.module.file.path, first, function.name)


def _default(member: Binding) -> ast.AST | None:
    node = member.node
    if isinstance(node, ast.Call) and last_name(node.func) == "Field":
        return argument(node, "default", position=0)
    return node if isinstance(node, ast.AST) else None


def _entries(node: ast.Dict | ast.Call) -> dict[object, ast.expr]:
    if isinstance(node, ast.Call):
        return {keyword.arg: keyword.value for keyword in node.keywords}
    pairs = zip(node.keys, node.values, strict=True)
    return {key.value: value for key, value in pairs if isinstance(key, ast.Constant)}


def _looped_over(node: ast.expr, statement: ast.AST) -> ast.expr | None:
    """`items`, if `node` is the `x` of a comprehension's `for x in items`."""
    for loop in ast.walk(statement) if isinstance(node, ast.Name) else ():
        if isinstance(loop, ast.ListComp | ast.GeneratorExp) and node in ast.walk(loop.elt):
            first = loop.generators[0]
            if last_name(first.target) == last_name(node) and not first.ifs:
                return first.iter
    return None


def _name_has_pragma(node: ast.Dict | ast.Call, scope: Scope) -> bool:
    entries = _entries(node)
    if "name" in entries:
        return scope.module.has_pragma(entries["name"].lineno)
    inner = entries.get("function")
    return isinstance(inner, ast.Dict | ast.Call) and _name_has_pragma(inner, scope)


def _same_tool(tool: Tool, namesakes: list[Tool]) -> Tool | None:
    """One file has one tool of a name. A declaration may also describe a tool in another file."""
    for other in namesakes:
        if other.item.spot.file == tool.item.spot.file:
            return other
    if tool.function is not None or tool.item.spot.excluded:
        return None
    fitting = (
        other
        for other in namesakes
        if other.arguments is None
        or (other.keys() == tool.keys() and other.docstring in ("", tool.docstring))
    )
    return next((other for other in fitting if not other.item.spot.excluded), None)
