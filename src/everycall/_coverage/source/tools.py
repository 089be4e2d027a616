"""A tool of the project, and the rule by which several mentions are one tool."""

import ast
from dataclasses import dataclass, field

from everycall._coverage.evidence import ToolCode
from everycall._coverage.items import Item
from everycall._coverage.shapes import Model, Shape
from everycall._coverage.source.modules import Scope
from everycall._coverage.source.syntax import Function, first_line


def code_of(function: Function | ast.Lambda, scope: Scope) -> ToolCode:
    name = "<lambda>" if isinstance(function, ast.Lambda) else function.name
    return ToolCode(str(scope.module.file.path), first_line(function), name)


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
    code: list[ToolCode] = field(default_factory=list)
    """The functions that run when this tool is called, and no other. Empty where the source does not say."""
    agent: str | None = None
    """The name of the agent that answers, if the tool is an agent."""
    served: bool = False
    """An MCP server offers it, so it may run in another process."""

    def models(self) -> list[Model]:
        """What its schema may be made from: Pydantic AI offers a lone argument's class as the whole."""
        own = self.arguments.models if self.arguments else []
        return own + [inner for model in own for each in model.fields.values() for inner in each.shape.models]

    def keys(self) -> set[str]:
        return {key for model in (self.arguments.models if self.arguments else ()) for key in model.fields}


def merged(mentions: list[Tool]) -> list[Tool]:
    """One for each tool, however many times and ways the source mentions it."""
    by_name: dict[str, list[Tool]] = {}
    by_place: dict[tuple[str, str | None], Tool] = {}
    for tool in sorted(mentions, key=lambda each: each.function is None):
        namesakes = by_name.setdefault(tool.item.name, [])
        place = (tool.item.name, tool.item.spot.file)
        if same := by_place.get(place) or _described_by(tool, namesakes):
            if same.arguments is None:
                same.arguments, same.docstring = tool.arguments, tool.docstring or same.docstring
            if tool.item.spot.excluded and tool.item.spot.file == same.item.spot.file:
                same.item.spot = same.item.spot._replace(excluded=True)
            same.code += [each for each in tool.code if each not in same.code]
        else:
            namesakes.append(by_place.setdefault(place, tool))
    tools = [tool for namesakes in by_name.values() for tool in namesakes]
    _forget_shared_code(tools)
    return tools


def _described_by(declaration: Tool, namesakes: list[Tool]) -> Tool | None:
    """One file has one tool of a name. A declaration may also describe a tool in another file."""
    if declaration.function is not None or declaration.item.spot.excluded:
        return None
    fitting = (
        other
        for other in namesakes
        if other.arguments is None
        or (other.keys() == declaration.keys() and other.docstring in ("", declaration.docstring))
    )
    return next((other for other in fitting if not other.item.spot.excluded), None)


def _forget_shared_code(tools: list[Tool]) -> None:
    """That a function ran says nothing of which tool did, if tools of different names share it."""
    names: dict[ToolCode, set[str]] = {}
    for tool in tools:
        for code in tool.code:
            names.setdefault(code, set()).add(tool.item.name)
    for tool in tools:
        tool.code = [code for code in tool.code if len(names[code]) == 1]
