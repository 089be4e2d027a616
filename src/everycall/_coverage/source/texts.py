"""Works out the template that an expression builds. What the source cannot tell becomes a hole."""

import ast
import itertools
from collections.abc import Container
from typing import NamedTuple

from everycall._coverage import templates
from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import argument, last_name, terms
from everycall._coverage.templates import BREAK, HOLE

_MAX_LENGTH = 2**20
_PLAIN_METHODS = {"strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "expandtabs"}
_CASE_METHODS = {"upper", "lower", "capitalize", "title"}
_FILLING_METHODS = {"substitute", "safe_substitute", "render", "partial", "partial_format"}
_TEXT_METHODS = {
    *("format", "format_map", "replace", "render_async", "format_messages", "format_prompt"),
    *(_PLAIN_METHODS | _CASE_METHODS | _FILLING_METHODS),
}
# Calls that give back the text of their first argument, or an object that holds it.
_WRAPPERS = {
    *("dedent", "cleandoc", "fill", "str", "_", "gettext", "Template", "from_string"),
    "inject_session_state",
    *("prompt_with_handoff_instructions", "SystemMessage", "HumanMessage", "AIMessage", "ChatMessage"),
}
_TEMPLATE_LIBRARIES = ("langchain", "llama_index")
_TEMPLATE_MAKERS = {"from_template", "from_messages", "from_role_strings", "from_strings"}
_TEXT_ARGUMENTS = ("template", "template_str", "messages", "message_templates", "default_template", "prompt")


def is_template_call(project: Project, call: ast.Call, scope: Scope) -> bool:
    """Whether this makes a LangChain or LlamaIndex template."""
    func = call.func
    cls = func.value if isinstance(func, ast.Attribute) and func.attr in _TEMPLATE_MAKERS else func
    name = project.outside_name(cls, scope)
    return name.startswith(_TEMPLATE_LIBRARIES) and name.endswith(("PromptTemplate", "PromptWithTemplates"))


class Operand(NamedTuple):
    node: ast.expr
    fills: bool
    """It fills a placeholder of a template, and is not itself the template or one of its lengths."""


def operands(project: Project, node: ast.AST, scope: Scope) -> list[Operand] | None:
    """The expressions from which this one builds a text, or `None` if it is no way to build one."""
    match node:
        case ast.Constant(value=str()):
            return []
        case ast.JoinedStr(values=values):
            return [Operand(each.value, False) for each in values if isinstance(each, ast.FormattedValue)]
        case ast.BinOp(op=ast.Add()):
            return [Operand(each, False) for each in terms(node)]
        case ast.BinOp(op=ast.Mod(), left=left, right=right):
            return [Operand(left, False), Operand(right, True)]
        case ast.Call(func=ast.Attribute(attr="join"), args=[joined]):
            return [Operand(joined, False)]
        case ast.Call(func=ast.Attribute(attr=method, value=text)) if method in _TEXT_METHODS:
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            return [Operand(text, False), *(Operand(each, True) for each in given)]
        case ast.Call() if is_template_call(project, node, scope):
            main = argument(node, *_TEXT_ARGUMENTS, position=0)
            return [Operand(main, False)] if main else []
        case ast.Call() if inner := _wrapped(project, node, scope):
            return [Operand(inner, False)]
    return None


def _wrapped(project: Project, call: ast.Call, scope: Scope) -> ast.expr | None:
    name = project.outside_name(call.func, scope).rpartition(".")[2] or last_name(call.func)
    return argument(call, "content", "text", "source", position=0) if name in _WRAPPERS else None


class Texts:
    def __init__(self, project: Project, opaque: Container[ast.AST] | None = ()) -> None:
        """A name whose value is in `opaque` reads as a hole. With `None`, every name does."""
        self._project, self._opaque = project, opaque
        self.visited: dict[ast.AST, str | None] = {}
        """The value of each name that was followed, and each template call, with its text."""

    def of(self, node: ast.AST | None, scope: Scope) -> str | None:
        """The template, or `None` if the expression is not known to be text."""
        text = self._of(node, scope)
        return text if text is None or len(text) < _MAX_LENGTH else text[:_MAX_LENGTH] + HOLE

    def exact(self, node: ast.AST | None, scope: Scope) -> str | None:
        text = self.of(node, scope)
        return None if text is None or any(mark in text for mark in templates.MARKS) else text

    def _part(self, node: ast.AST | None, scope: Scope) -> str:
        text = self.of(node, scope)
        return HOLE if text is None else text

    def _of(self, node: ast.AST | None, scope: Scope) -> str | None:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.JoinedStr(values=values):
                return "".join(self._part(each, scope) for each in values)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return self._spliced(node.value, scope)
            case ast.Name() | ast.Attribute():
                return self._named(node, scope)
            case ast.BinOp(op=ast.Add()):
                return self._sum(node, scope)
            case ast.BinOp(op=ast.Mod()):
                left = self.of(node.left, scope)
                return left and templates.interpolated(left)
            case ast.IfExp(body=first, orelse=second) | ast.BoolOp(op=ast.Or(), values=[*_, first, second]):
                branches = [self.of(first, scope), self.of(second, scope)]
                return templates.choice(*(each or HOLE for each in branches)) if any(branches) else None
            case ast.Call():
                return self._call(node, scope)
        return None

    def _spliced(self, node: ast.AST | None, scope: Scope) -> str:
        """A value put into other text. Only a constant is taken at its word: a variable may have changed."""
        if isinstance(node, ast.Name | ast.Attribute) and not last_name(node).isupper():
            return HOLE
        return self._part(node, scope)

    def _named(self, node: ast.expr, scope: Scope) -> str | None:
        if self._opaque is None:
            return HOLE
        found = self._project.resolve(node, scope)
        if found is None and isinstance(node, ast.Attribute) and node.attr == "value":  # Of an enum's member.
            return self.of(node.value, scope)
        if not isinstance(found, Binding) or not isinstance(found.node, ast.expr):
            return None
        if found.node in self._opaque:
            return HOLE
        if found.node not in self.visited:
            self.visited[found.node] = None  # Ends a cycle of names.
            self.visited[found.node] = self.of(found.node, found.scope)
        return self.visited[found.node]

    def _sum(self, node: ast.expr, scope: Scope) -> str | None:
        texts = [self.of(each, scope) for each in terms(node)]
        return "".join(HOLE if each is None else each for each in texts) if any(texts) else None

    def _call(self, call: ast.Call, scope: Scope) -> str | None:
        if is_template_call(self._project, call, scope):
            self.visited[call] = text = self._template(call, scope)
            return text
        if isinstance(call.func, ast.Attribute) and (text := self.of(call.func.value, scope)) is not None:
            return self._method(text, call.func.attr, call, scope)
        if self._project.outside_name(call.func, scope) in ("os.getenv", "os.environ.get"):
            return self.of(argument(call, "default", position=1), scope)
        return self.of(_wrapped(self._project, call, scope), scope)

    def _method(self, text: str, method: str, call: ast.Call, scope: Scope) -> str | None:
        arguments = [self.exact(each, scope) for each in call.args]
        if method in ("format", "format_map"):
            numbers = itertools.count()

            def fill(name: str) -> str:
                position = int(name) if name.isdecimal() else None if name else next(numbers)
                return self._spliced(argument(call, name, position=position), scope)

            return templates.formatted(text, fill)
        if method == "replace" and len(arguments) > 1 and arguments[0]:
            return text.replace(arguments[0], self._spliced(call.args[1], scope))
        if method == "join" and call.args and (parts := self._elements(call.args[0], scope)):
            return text.join(self._part(*each) for each in parts)
        if method in _PLAIN_METHODS | _CASE_METHODS and None not in arguments:
            try:
                return str(getattr(text, method)(*arguments))
            except TypeError:
                return None
        return text if method in _FILLING_METHODS else None

    def _elements(self, node: ast.AST, scope: Scope) -> list[tuple[ast.expr, Scope]] | None:
        found = self._project.resolve(node, scope)
        if isinstance(found, Binding) and isinstance(found.node, ast.List | ast.Tuple):
            return [(each, found.scope) for each in found.node.elts]
        return None

    def _template(self, call: ast.Call, scope: Scope) -> str | None:
        main = argument(call, *_TEXT_ARGUMENTS, position=0)
        if main is None:
            ends = [self.of(argument(call, name), scope) for name in ("prefix", "suffix")]
            return HOLE.join(each or "" for each in ends) if any(ends) else None
        messages = self._elements(main, scope)
        if messages is None:
            return self.of(main, scope)
        return BREAK.join(self._message(*each) for each in messages)

    def _message(self, node: ast.expr, scope: Scope) -> str:
        """A message is text, a (role, content) pair, a dictionary, a list of blocks or an object."""
        match node:
            case ast.Tuple(elts=[_, content]) | ast.List(elts=[ast.Constant(), content]):
                return self._message(content, scope)
            case ast.List(elts=blocks):
                return HOLE.join(self._message(each, scope) for each in blocks)
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    if getattr(key, "value", None) in ("content", "text"):
                        return self._message(value, scope)
        return self._part(node, scope)
