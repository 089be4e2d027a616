"""Finds the tools: decorators, constructors, lists of functions, classes, written-out schemas and agents."""

import ast
import re

from everycall._coverage.evidence import ToolCode
from everycall._coverage.items import Item, Spot
from everycall._coverage.schemas import WrittenDict, shape_of
from everycall._coverage.shapes import Shape
from everycall._coverage.source import declarations, makers
from everycall._coverage.source.agent_tools import AgentTools
from everycall._coverage.source.agents import Agents
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, argument, entries, last_name, string_of, target_of
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.tool_classes import ToolClasses
from everycall._coverage.source.tools import Tool, code_of, merged
from everycall._coverage.source.values import Value
from everycall._coverage.source.writes import addition
from everycall._wire.apis.reading import object_in

TELLTALES = (
    *("tool", "Tool", "TOOL", "_function", "Function", "functions=", "input_schema", "inputSchema"),
    *('parameters"', "parameters'", '"function"', "'function'", "parameters="),
    *("_agent", "register_for", ".action("),
)

# Calls that take a list of tools without naming it, and at which position.
_TOOL_LISTS = {
    **dict.fromkeys(
        ("bind_tools", "ToolNode", "FunctionToolset", "from_tools", "from_tools_or_functions"), 0
    ),
    **dict.fromkeys(("create_agent", "create_react_agent", "create_tool_calling_agent"), 1),
}
_LIST_NAME = re.compile(r"(?:\w+_)?tools(?:_list)?|tool_(?:list|functions)", re.IGNORECASE)
# A list that is only called `tools` counts in a file that has one of these words.
_SPEAKS_OF_MODELS = re.compile(r"agent|llm|openai|anthropic|langchain|genai|\bmodel", re.IGNORECASE)
_FUNCTION_ARGUMENTS = (
    *("func", "fn", "function", "coroutine", "async_fn"),
    *("on_invoke_tool", "handler", "model"),
)
_NAME_ARGUMENTS = ("name", "name_override", "tool_name", "name_or_callable")
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema"}
_TOOL_NAME = re.compile(r"[\w.-]+")


class ToolFinder:
    def __init__(self, project: Project, flow: Flow, annotations: Annotations, agents: Agents) -> None:
        self._project, self._flow, self._annotations = project, flow, annotations
        self._tool_classes = ToolClasses(project, flow, annotations)
        self._found: list[Tool] = []
        self._steps: list[Tool] = []
        self._done: set[ast.AST] = set()
        # These wait for the end of the scan, when a value can be followed through the whole project.
        self._classes: dict[ast.AST | None, Binding] = {}
        self._lists: list[Value] = []
        self._lists_by_name: list[Value] = []
        self._agent_tools = AgentTools(project, flow, agents)
        self.functions: set[ast.AST] = set()
        """The functions whose results go back to a model. Complete after `tools`."""

    def read_module(self, module: Module) -> None:
        for each in module.definitions():
            assert isinstance(each.node, Function | ast.ClassDef)
            if isinstance(each.node, ast.ClassDef) and makers.is_tool_class(self._project, each):
                self._classes[each.node] = each
            for decorator in each.node.decorator_list:
                self._read_decorator(decorator, each)

    def read_statement(self, statement: ast.AST, scope: Scope) -> None:
        value = getattr(statement, "value", None)
        if isinstance(value, ast.List) and _LIST_NAME.fullmatch(target_of(statement)):
            self._lists_by_name.append(Value(value, scope))

    def read_call(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        if call in self._done:
            return
        called = last_name(call.func)
        self._read_lists(call, called, scope)
        self._read_step(call, scope, None)
        options = call.func if isinstance(call.func, ast.Call) else call  # As in `tool("name")(function)`.
        if self._agent_tools.read_call(call, scope):
            return
        if self._annotations.makes_dict(call, scope):
            self.read_dict(call, scope)
        elif maker := makers.maker_of(self._project, options.func, scope):
            self._read_made(call, options, statement, scope, served=maker.startswith(makers.SERVERS))
        elif called != "__init__" and makers.is_own_maker(self._project, options, scope):
            self._read_made(call, options, statement, scope, served=False)

    def read_dict(self, node: ast.Dict | ast.Call, scope: Scope, *, listed: bool = False) -> None:
        """`listed` says that the dictionary is in a list of tools, where a name alone makes one."""
        given = entries(node)
        if "tools" in given and isinstance(node, ast.Dict):
            self._lists.append(Value(given["tools"], scope))
        fits = listed or "function" in given or ("name" in given and given.keys() & _SCHEMA_KEYS)
        if node in self._done or not fits:
            return
        written = self._annotations.data(node, scope)
        inner = written.get("function") or written if isinstance(written, WrittenDict) else None
        # A `tool_choice` and a recorded call name a function too, but neither describes one.
        if not isinstance(inner, WrittenDict) or not (
            listed or inner.keys() & {"description", *_SCHEMA_KEYS}
        ):
            return
        self._done.update((node, *given.values()))
        for offer in declarations.offers(written):
            schema = object_in(offer.schema)
            is_schema = (
                isinstance(offer.schema, Shape) or schema.get("type") or schema.get("properties") is not None
            )
            if is_schema or written.get("type") == "function" or (listed and offer.description):
                spot = written.spot._replace(excluded=inner.spot.excluded or _name_has_pragma(node, scope))
                shape = shape_of(offer.schema, offer.name)
                self._found.append(Tool(Item("tool", offer.name, spot), shape, offer.description))

    def tools(self) -> list[Tool]:
        """Call this after every module has been read."""
        listed: dict[ast.AST, Value] = {}
        for each in self._lists:
            with self._flow.inquiry(each.scope.module):
                listed.update(self._read_list(each))
        for each in self._lists_by_name:
            with self._flow.inquiry(each.scope.module):
                found = self._read_list(each) if _SPEAKS_OF_MODELS.search(each.scope.module.text) else {}
                listed.update((node, value) for node, value in found.items() if _is_documented(node))
        for cls in list(self._classes.values()):
            with self._flow.inquiry(cls.scope.module):
                self._read_class(cls)
        self._found += self._agent_tools.tools()
        made = {tool.function for tool in self._found}
        for node, value in listed.items():
            with self._flow.inquiry(value.scope.module):
                if node not in made:
                    self._add(None, value.binding(), value.scope)
        tools = merged(self._found + self._steps)
        for tool in tools:
            tool.item.description = tool.docstring
            spot = tool.item.spot
            if tool.function is None and (function := self.implementation(tool.item.name, spot.file)):
                tool.item.spot = spot.excluded_if(function.excluded and function.file == spot.file)
        return tools

    def implementation(self, name: str, file: str | None = None) -> Spot | None:
        """Where the project has a function of a tool's name, if that leaves no doubt."""
        found = self._project.definitions(name)
        spots = [each.scope.module.spot(each.node) for each in found if isinstance(each.node, Function)]
        spots = [spot for spot in spots if spot.file == file] or spots
        return spots[0] if len({spot.file for spot in spots}) == 1 else None

    def _read_decorator(self, decorator: ast.expr, function: Binding) -> None:
        assert isinstance(function.node, ast.AST)
        scope, call = function.scope, decorator if isinstance(decorator, ast.Call) else None
        func = call.func if call else decorator
        maker = makers.maker_of(self._project, func, scope) or ""
        if maker.startswith("promptflow"):
            # A flow chooses its arguments, not a model, and `name=` is only for display.
            self._done.add(decorator)
            item = Item("tool", function.name, scope.module.spot(function.node))
            self._steps.append(Tool(item, function=function.node, code=_code(function)))
        elif maker or makers.is_own_decorator(self._project, func, scope):
            self._done.add(decorator)
            if isinstance(function.node, ast.ClassDef) and self._tool_classes.methods(function) and not call:
                self._classes[function.node] = function
            else:
                self._add(call, function, scope, served=maker.startswith(makers.SERVERS))
        elif call is not None:
            self._read_step(call, scope, function)

    def _read_made(
        self, call: ast.Call, options: ast.Call, statement: ast.AST, scope: Scope, served: bool
    ) -> None:
        self._done.add(options)
        given = [each for each in (argument(call, *_FUNCTION_ARGUMENTS), *call.args[:4]) if each]
        if given and (functions := _looped_over(given[0], statement)):
            self._lists.append(Value(functions, scope))
            return
        definition = next(filter(None, (self._definition(each, scope) for each in given)), None)
        if definition is None and len(call.args) == 1 and not entries(options):
            # The function is a variable, such as that of a loop over a list.
            self._lists.append(Value(ast.copy_location(ast.List(call.args), call), scope))
        self._add(options, definition, scope, served=served)

    def _read_lists(self, call: ast.Call, called: str, scope: Scope) -> None:
        if listed := argument(
            call, "tools", "functions", "function_declarations", position=_TOOL_LISTS.get(called)
        ):
            is_certain = argument(call, "functions") is not listed or "agent" in called.lower()
            (self._lists if is_certain else self._lists_by_name).append(Value(listed, scope))
        if (added := addition(call)) and _LIST_NAME.fullmatch(last_name(added.target)):
            self._lists_by_name.append(Value(added.value, scope))

    def _read_list(self, listed: Value) -> dict[ast.AST, Value]:
        """Most frameworks make tools of the plain functions in a list, and some of a class of arguments."""
        plain: dict[ast.AST, Value] = {}
        for each in self._flow.elements(listed):
            node = each.node
            if each.passed and getattr(node, "name", "").startswith("_"):
                continue  # A private callback that went through the same plumbing as the tools.
            if isinstance(node, ast.Dict):
                self.read_dict(node, each.scope, listed=True)
                plain.update(self._read_built_schema(each))
            elif isinstance(node, Function) or (
                isinstance(node, ast.ClassDef) and each.name != "self" and self._is_schema(each.binding())
            ):
                plain[node] = each
            elif isinstance(node, ast.Call):
                cls = self._project.resolve(node.func, each.scope)
                if (
                    isinstance(cls, Binding)
                    and isinstance(cls.node, ast.ClassDef)
                    and self._tool_classes.methods(cls)
                ):
                    self._classes.setdefault(cls.node, cls)
        return plain

    def _read_built_schema(self, schema: Value) -> dict[ast.AST, Value]:
        """A schema that a helper of the project makes for the function, or the name, that it is given."""
        inner = next(self._flow.attribute(schema, "function"), schema)
        given = entries(inner.node) if isinstance(inner.node, ast.Dict) else {}
        name = given.get("name")
        if schema.frame is None or name is None or string_of(name) or not given.keys() & _SCHEMA_KEYS:
            return {}
        if isinstance(name, ast.Attribute) and name.attr == "__name__":
            functions = self._flow.values(inner.at(name.value))
            return {each.node: each for each in functions if isinstance(each.node, Function)}
        for each in self._flow.values(inner.at(name)):
            if each.scope is schema.frame.call.scope and (text := string_of(each.node)):
                self._found.append(Tool(Item("tool", text, each.scope.module.spot(each.node))))
        return {}

    def _is_schema(self, cls: Binding) -> bool:
        """Whether a class only describes arguments, as a Pydantic model or a TypedDict does."""
        assert isinstance(cls.node, ast.ClassDef)
        is_record = cls.node.decorator_list or any("." in each for each in self._project.ancestry(cls))
        return bool(is_record) and not self._tool_classes.methods(cls) and not self._tool_classes.read(cls)

    def _read_class(self, cls: Binding) -> None:
        if tool := self._tool_classes.read(cls):
            self._found.append(tool)
            self.functions.update(
                each.node for each in self._tool_classes.methods(cls) if isinstance(each.node, Function)
            )

    def _definition(self, node: ast.expr, scope: Scope) -> Binding | None:
        found = self._project.resolve(node, scope)
        return (
            found if isinstance(found, Binding) and isinstance(found.node, Function | ast.ClassDef) else None
        )

    def _add(
        self, call: ast.Call | None, definition: Binding | None, scope: Scope, served: bool = False
    ) -> None:
        name, named = self._name(call, scope) if call else (None, True)
        name = name or (definition and definition.name)
        node = definition.node if definition else call
        if not name or not isinstance(node, ast.AST):
            return
        spot = (definition.scope if definition else scope).module.spot(node)
        spot = spot.excluded_if(call is not None and scope.module.spot(call).excluded)
        tool = Tool(Item("tool", name, spot), function=node, named=named, served=served)
        if definition is not None and isinstance(node, Function | ast.ClassDef):
            tool.docstring, tool.code = ast.get_docstring(node) or "", _code(definition)
            self.functions.add(node)
        if call is not None:
            described = argument(call, "description", "description_override", "tool_description")
            tool.docstring = Texts(self._project).exact(described, scope) or tool.docstring
            for given in filter(None, (entries(call).get(key) for key in _FUNCTION_ARGUMENTS)):
                found = self._project.resolve(given, scope)
                tool.code += [each for each in _code(found) if each not in tool.code]
        if call is not None and (schema := argument(call, *makers.SCHEMA_ARGUMENTS)):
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
        names = [texts.exact(each, scope) for each in call.args[:2]]
        # These take a name of several words first. Elsewhere such a text is a description.
        maker = self._project.outside_name(call.func, scope)
        if maker.startswith(("crewai", "langchain")) and names and names[0]:
            return names[0], True
        return next((name for name in names if name and _TOOL_NAME.fullmatch(name)), None), True

    def _schema(self, node: ast.AST, name: str, scope: Scope) -> Shape:
        written = self._annotations.data(node, scope)
        return shape_of(written, name) if written else self._annotations.shape(node, scope)

    def _read_step(self, call: ast.Call, scope: Scope, function: Binding | None) -> None:
        if self._project.outside_name(call.func, scope) != "everycall.step":
            return
        self._done.add(call)
        texts = Texts(self._project)
        name = texts.exact(argument(call, "name", position=0), scope)
        if name and texts.exact(argument(call, "kind", position=1), scope) == "tool":
            node = function.node if function and isinstance(function.node, Function) else call
            docstring = ast.get_docstring(node) if isinstance(node, Function) else None
            item = Item("tool", name, scope.module.spot(node))
            self._steps.append(Tool(item, None, docstring or "", node, code=_code(function)))


def _code(found: object) -> list[ToolCode]:
    if isinstance(found, Binding) and isinstance(found.node, Function | ast.Lambda):
        return [code_of(found.node, found.scope)]
    return []


def _is_documented(node: ast.AST) -> bool:
    """A model needs a description, so a function without one is seldom a tool."""
    return isinstance(node, Function | ast.ClassDef) and bool(ast.get_docstring(node))


def _looped_over(node: ast.expr, statement: ast.AST) -> ast.expr | None:
    """`items`, if `node` is the `x` of a comprehension's `for x in items`."""
    for loop in ast.walk(statement) if isinstance(node, ast.Name) else ():
        if isinstance(loop, ast.ListComp | ast.GeneratorExp) and node in ast.walk(loop.elt):
            first = loop.generators[0]
            if last_name(first.target) == last_name(node) and not first.ifs:
                return first.iter
    return None


def _name_has_pragma(node: ast.Dict | ast.Call, scope: Scope) -> bool:
    given = entries(node)
    if "name" in given:
        return scope.module.has_pragma(given["name"].lineno)
    inner = given.get("function")
    return isinstance(inner, ast.Dict | ast.Call) and _name_has_pragma(inner, scope)
