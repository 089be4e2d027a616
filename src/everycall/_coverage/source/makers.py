"""Tells which decorators, functions and classes make a tool."""

import ast
import re

from everycall._coverage.source.modules import Binding, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, entries, last_name

FRAMEWORKS = (
    *("langchain", "langgraph", "llama_index", "promptflow", "agents", "agent_framework", "pydantic_ai"),
    *("anthropic", "openai", "google.genai", "crewai", "smolagents", "strands", "autogen", "mcp", "fastmcp"),
    *("google.adk", "claude_agent_sdk", "semantic_kernel", "agno", "haystack", "livekit", "dspy", "camel"),
)
SERVERS = ("mcp", "fastmcp")
SCHEMA_ARGUMENTS = (
    *("args_schema", "fn_schema", "input_model", "schema", "input_schema", "inputSchema"),
    *("json_schema", "params_json_schema", "parameters", "parameters_json_schema"),
)

_DECORATORS = {"tool", "function_tool", "ai_function", "beta_tool", "beta_async_tool", "kernel_function"}
_METHODS = {"tool", "tool_plain", "add_function", "add_tool", "as_tool", "register_for_llm"}
_CONSTRUCTORS = {
    *("Tool", "StructuredTool", "FunctionTool", "AIFunction", "QueryEngineTool", "RetrieverTool"),
    *("create_retriever_tool", "pydantic_function_tool", "FunctionDeclaration", "LongRunningFunctionTool"),
    *("register_function", "AuthenticatedFunctionTool", "VertexAiRagRetrieval"),
}
_FACTORIES = {"from_function", "from_defaults", "from_schema"}
_OWN_MAKER = re.compile(
    r"_?(?:(?:register|add|function|agent|as|llm|ai|mcp|define|make|create)_)?tool(?:_plain)?"
)
_REGISTRY = re.compile(
    r"(?:tool\w*\.(?:register|add)|(?:tools|controller|registry)\.action)\Z", re.IGNORECASE
)
_TOOL_CLASS = re.compile(r"(?:Tool|tool)(?:Base|Spec|Def|Definition|Info|Config|Schema|V?\d+)?\Z")


def maker_of(project: Project, node: ast.expr, scope: Scope) -> str | None:
    """The name of the framework's function, method or class that `node` is, if that makes a tool.

    That of a method is `origin:method`, where `origin` is the framework's class, if the source tells it.
    """
    if isinstance(node, ast.Attribute) and node.attr in _FACTORIES:
        node = node.value
    if outside := project.outside_name(node.value if isinstance(node, ast.Subscript) else node, scope):
        name = outside.rpartition(".")[2]
        return outside if outside.startswith(FRAMEWORKS) and name in _DECORATORS | _CONSTRUCTORS else None
    if not (isinstance(node, ast.Attribute) and node.attr in _METHODS):
        return None
    owner = project.resolve(node.value, scope)
    if isinstance(owner, Binding) and isinstance(owner.node, ast.Call):
        func = owner.node.func
        cls = project.resolve(func.value if isinstance(func, ast.Subscript) else func, owner.scope)
        if isinstance(cls, str) or (isinstance(cls, Binding) and isinstance(cls.node, ast.ClassDef)):
            origin = next((each for each in project.ancestry(cls) if each.startswith(FRAMEWORKS)), None)
            return origin and f"{origin}:{node.attr}"
    unknown = project.resolve(node, scope) is None
    if unknown and any(name in scope.module.text for name in FRAMEWORKS):
        return f"{'mcp' if 'mcp' in last_name(node.value).lower() else ''}:{node.attr}"
    return None


def is_own_decorator(project: Project, node: ast.expr, scope: Scope) -> bool:
    """Whether this is a decorator that is named as those that make tools are, and does more than mark."""
    if not _is_named_as_maker(node):
        return False
    found = project.resolve(node, scope)
    if not (isinstance(found, Binding) and isinstance(found.node, Function)):
        return True
    match found.scope.module.body(found.scope.module.inner[found.node]):
        case [ast.Return(value=ast.Name())] | [ast.Expr(value=ast.Constant()), ast.Return(value=ast.Name())]:
            return False
    return True


def is_own_maker(project: Project, call: ast.Call, scope: Scope) -> bool:
    """Whether this call, of no known framework, gives a tool's name with its description or its function."""
    given = entries(call).keys()
    if "name" in given and "description" in given and given & {"input_schema", "inputSchema", "args_schema"}:
        return True
    if _is_named_as_maker(call.func):
        passed = (project.resolve(each, scope) for each in (*call.args, *entries(call).values()))
        gives_function = any(isinstance(getattr(each, "node", None), Function) for each in passed)
        return len(call.args) + len(given) > 1 and (gives_function or "description" in given)
    if "description" not in given and len(call.args) < 3:
        return False
    found = project.resolve(call.func, scope)
    if isinstance(found, str) or (isinstance(found, Binding) and isinstance(found.node, ast.ClassDef)):
        return is_tool_class(project, found)
    return False


def is_tool_class(project: Project, cls: Binding | str) -> bool:
    """Whether the class, or one that it inherits from, is called a tool."""
    return any(map(_TOOL_CLASS.search, project.ancestry(cls)))


def _is_named_as_maker(node: ast.expr) -> bool:
    owner = last_name(node.value) if isinstance(node, ast.Attribute) else ""
    return bool(_OWN_MAKER.fullmatch(last_name(node)) or _REGISTRY.search(f"{owner}.{last_name(node)}"))
