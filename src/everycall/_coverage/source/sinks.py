"""Finds the places where text is given to a model: instructions, messages, and the input of a call."""

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from everycall._coverage.source import wording
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import (
    Function,
    argument,
    decorator_names,
    entries,
    last_name,
    snake_case,
    string_of,
    target_of,
)
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.values import Value

Role = Literal["system", "user", "anyone", "input", "named", "elsewhere", "output"]
"""What is known of a text's use.

- `system`, `user`: it instructs a model, or is a user's message.
- `anyone`: it is a message whose role is computed.
- `input`: an agent or a model is called with it.
- `named`: only a name or its opening words suggest that it is a prompt.
- `elsewhere`: it is asked of a person or run, or is a tool's description or result.
- `output`: it is printed or written to a file, as a prompt may be too.
"""

# Words that may show a sink on their line. Some lack a first letter, so that either case fits.
TELLTALES = (
    *("rompt", "PROMPT", "nstruction", "INSTR", "ystem", "SYSTEM"),
    *("role", "Message", "_message", "backstory"),
    *('"user"', "'user'", '"human"', "'human'", "Task(", "Agent", "You are ", "Your ", "Part", "Content("),
    *(".run", "invoke(", "stream(", "generate", "complet", ".chat(", "predict(", "query(", ".call(", ".ask("),
    *("responses.", '"content"] +=', "llm(", "agent(", "persona", "Signature"),
)

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_INSTRUCTIONS = re.compile(
    r"(?:\w+_)?instructions?|(?:\w+_)?sys(?:tem)?_(?:prompt|message|msg|template)s?|system|preamble|backstory"
    r"|state_modifier|messages_modifier"
)
_CONTENTS = ("content", "parts", "contents", "text")
_CREW_FIELDS = {"Agent": ("role", "goal"), "Task": ("description", "expected_output")}
_AGENT_CLASSES = re.compile(r"\w*Agent|create_\w*(?:agent|supervisor)")
_SYSTEM_MESSAGE = re.compile(
    r"(?:\w+_)?(?:system|developer)_(?:message|prompt_part)|append_instructions|from_system"
)
_USER_MESSAGE = re.compile(r"(?:\w+_)?(?:user|human)_(?:message|content|prompt_part)|text_message|from_user")
_INSTRUCTING_DECORATORS = {"system_prompt", "instructions", "dynamic_prompt", "prompt"}
# Calls that send their input to a model whatever they are called on, and those that do so only on a model.
_MODEL_METHODS = re.compile(
    r"generate_(?:content|images|videos)\w*|a?completion|run_sync|run_streamed|_?llm|agent"
)
_GENERAL_METHODS = re.compile(
    r"a?(?:run|invoke|stream|chat|complete|predict|generate|query|call|ask|iter|kickoff|send_message)"
    r"(?:_(?:async|sync|stream|events|chat|complete|debug))*|a?print_response|initiate_chat|create|parse"
)
_INPUTS = (
    *("input", "messages", "contents", "message", "prompt"),
    *("user_prompt", "task", "user_msg", "new_message"),
)
MODEL_LIKE = re.compile(
    r"(?<!user_)agent|llm|model|chain|chat|runner|assistant|crew|team|graph|responses|openai|anthropic|gemini"
    r"|claude|ollama|gpt|query_engine|structured|bind_tools",
    re.IGNORECASE,
)
_AGENT_LIKE = re.compile(r"agent|assistant|bot|llm|chat|model|config|settings|options|client", re.IGNORECASE)
_ASKS_A_PERSON = ("getpass.", "click.", "typer.", "rich.", "questionary.", "prompt_toolkit.", "argparse.")
_OUTPUTS = {"print", "echo", "secho"}
_ELSEWHERE = {"input", "getpass", "confirm", "execute", "Popen", "check_output", *_OUTPUTS}
_DEMO = re.compile(r"_?(?:a|async_|run_)?main|.*(?:example|demo|sample).*|test_.*")


class Sink(NamedTuple):
    value: Value
    role: Role
    name: str
    """The name of a prompt that is written here and has none of its own."""
    in_demo: bool = False
    receiver: Value | None = None
    """The text reaches a model only if this turns out to be a model or an agent."""


class SinkFinder:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.sinks: list[Sink] = []

    def read_module(self, module: Module) -> None:
        for each in module.definitions():
            if isinstance(each.node, Function) and decorator_names(each.node) & _INSTRUCTING_DECORATORS:
                self.sinks.append(Sink(Value.of(each), "system", each.name))
            elif isinstance(each.node, ast.ClassDef) and isinstance(docstring := each.node.body[0], ast.Expr):
                bases = (self._project.outside_name(base, each.scope) for base in each.node.bases)
                if "dspy.Signature" in bases:
                    self.sinks.append(Sink(Value(docstring.value, each.scope), "system", each.name))

    def read_statement(self, statement: ast.AST, scope: Scope) -> None:
        """Find such changes as `agent.instructions = ...` and `agent.prompt_templates[...] += ...`."""
        if not isinstance(statement, ast.Assign | ast.AugAssign):
            return
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        if isinstance(target, ast.Name) or last_name(getattr(target, "value", target)) == "self":
            return
        name, key = last_name(target), string_of(getattr(target, "slice", None)) or ""
        if name == "prompt_templates" or _INSTRUCTIONS.fullmatch(key or name):
            dotted = re.sub(r"\W+", ".", ast.unparse(target)).strip(".")
            self.sinks.append(Sink(Value(statement.value, scope), "system", dotted))
        elif key == "content" and isinstance(statement, ast.AugAssign):
            self.sinks.append(
                Sink(Value(statement.value, scope), "named", f"{scope.label}.content".lstrip("."))
            )

    def read(self, node: ast.Call | ast.Dict | ast.Tuple, statement: ast.AST, scope: Scope) -> None:
        for given in self._call(node, scope) if isinstance(node, ast.Call) else _literal(node):
            # The variable of a call to a model holds the reply, and says nothing of the prompt.
            is_call = given.role == "input" and scope.owner is not None
            owner = scope.label if is_call else owner_name(self._project, node, statement, scope)
            in_demo = is_demo(scope) if scope.owner else not target_of(statement).isupper()
            receiver = Value(given.receiver, scope) if given.receiver else None
            name = f"{owner}.{given.slot}".lstrip(".")
            self.sinks.append(Sink(Value(given.node, scope), given.role, name, in_demo, receiver))

    def _call(self, call: ast.Call, scope: Scope) -> Iterator["_Given"]:
        outside = self._project.outside_name(call.func, scope)
        called = outside.rpartition(".")[2] or last_name(call.func)
        if called in _ELSEWHERE or outside.startswith(("subprocess.", *_ASKS_A_PERSON)):
            yield from (
                _Given(each, "output" if called in _OUTPUTS else "elsewhere", called)
                for each in call.args[:1]
            )
            return
        keywords = entries(call)
        if (message := message_of(call)) is not None:
            yield from message
            return
        callee = self._project.resolve(call.func, scope)
        is_own = isinstance(callee, Binding) and isinstance(callee.node, Function | ast.ClassDef)
        for key, value in keywords.items():
            if _INSTRUCTIONS.fullmatch(key):
                # A function of the project shows by its own code where the argument goes.
                is_plain = is_own and isinstance(getattr(callee, "node", None), Function)
                if not is_plain and may_be_agent(self._project, call, scope):
                    yield _Given(value, "system", key)
            elif key in ("prompt", "description") and _AGENT_CLASSES.fullmatch(called) and not is_own:
                if key == "prompt" or outside.startswith(("agno", "phi.")):
                    yield _Given(value, "system", key)
            elif wording.names_a_prompt(key) and key not in _INPUTS:
                yield _Given(value, "named", key)
            elif key.startswith(("description", "tool_description")) and "tool" in called.lower():
                yield _Given(value, "elsewhere", key)
        if outside.startswith("crewai") or "backstory" in keywords or "expected_output" in keywords:
            fields = _CREW_FIELDS.get(called, ())
            yield from (_Given(keywords[key], "system", key) for key in fields if key in keywords)
        yield from _inputs(call, called, outside)


class _Given(NamedTuple):
    node: ast.expr
    role: Role
    slot: str
    receiver: ast.expr | None = None


def message_of(node: ast.AST) -> list[_Given] | None:
    """What a message holds for a model to act on, or `None` if the expression is not a message."""
    if isinstance(node, ast.Tuple):
        speaker = string_of(node.elts[0]) if len(node.elts) == 2 else None
        return _spoken(speaker, node.elts[1:]) if speaker in (*_ROLES, "ai", "assistant") else None
    if not isinstance(node, ast.Dict | ast.Call):
        return None
    given = entries(node)
    contents = [given[key] for key in _CONTENTS if key in given]
    if "role" in given and contents:
        return _spoken(_speaker(given["role"]), contents)
    if isinstance(node, ast.Dict):
        return None
    called = snake_case(last_name(node.func))
    contents = contents or node.args[:1]
    if _SYSTEM_MESSAGE.fullmatch(called) or _USER_MESSAGE.fullmatch(called):
        return _spoken("system" if _SYSTEM_MESSAGE.fullmatch(called) else "user", contents)
    if called in ("ai_message", "tool_message", "assistant_message", "function_message", "model_content"):
        return []
    if (
        len(node.args) == 2
        and re.search("message|memory|history", called)
        and string_of(node.args[0]) in _ROLES
    ):
        return _spoken(string_of(node.args[0]), node.args[1:])
    return None


def _speaker(role: ast.expr) -> str:
    """The role as text or as an enum's member, or "anyone" if it is computed."""
    match role:
        case ast.Attribute(attr="value", value=ast.Attribute(attr=member)) | ast.Attribute(attr=member):
            return "anyone" if member == "role" else member
    return string_of(role) or "anyone"


def _spoken(speaker: str | None, contents: list[ast.expr]) -> list[_Given]:
    """What the model or a tool says is no prompt."""
    if speaker == "anyone":
        return [_Given(each, "anyone", "message") for each in contents]
    role = _ROLES.get((speaker or "").lower())
    return [_Given(each, role, role) for each in contents] if role else []


def _literal(node: ast.Dict | ast.Tuple) -> Iterator[_Given]:
    message = message_of(node)
    yield from message or ()
    if message is None and isinstance(node, ast.Dict):
        given = entries(node)
        is_request = "model" in given or "messages" in given
        for key, value in given.items():
            if is_request and (key == "prompt" or _INSTRUCTIONS.fullmatch(key)):
                yield _Given(value, "input" if key == "prompt" else "system", key)
            elif wording.names_a_prompt(key) or wording.addresses_a_model(opening(value)):
                yield _Given(value, "named", key)


def _inputs(call: ast.Call, called: str, outside: str) -> Iterator[_Given]:
    """What a model or an agent is called with."""
    receiver = call.func.value if isinstance(call.func, ast.Attribute) else None
    is_certain = bool(_MODEL_METHODS.fullmatch(called)) or outside == "claude_agent_sdk.query"
    if not is_certain and not (receiver and _GENERAL_METHODS.fullmatch(called)):
        if prompt := argument(call, "prompt", "user_prompt"):
            yield _Given(prompt, "named", "prompt")
        yield from (
            _Given(each, "named", called) for each in call.args if wording.addresses_a_model(opening(each))
        )
        return
    # The Agents SDK's `Runner.run` takes the agent first.
    position = 1 if receiver and last_name(receiver).endswith("Runner") else 0
    if given := argument(call, *_INPUTS, position=None if called in ("create", "parse") else position):
        is_certain = is_certain or argument(call, "model") is not None
        yield _Given(given, "input", "input", None if is_certain else receiver)


def opening(node: object) -> str:
    """The literal text with which a string or f-string starts."""
    return string_of(node.values[0] if isinstance(node, ast.JoinedStr) and node.values else node) or ""


def is_demo(scope: Scope) -> bool:
    """Whether this function is there to try the program out, as `main` is."""
    function = scope.owner
    if not isinstance(function, Function):
        return False
    takes_nothing = not (function.args.args or function.args.kwonlyargs or function.decorator_list)
    return bool(_DEMO.fullmatch(function.name)) or (takes_nothing and "__main__" in scope.module.text)


def may_be_agent(project: Project, call: ast.Call, scope: Scope) -> bool:
    """The project's own `Recipe(instructions=...)` is not one."""
    found = project.resolve(call.func, scope)
    if not (isinstance(found, Binding) and isinstance(found.node, ast.ClassDef)):
        return True
    return any(
        _AGENT_LIKE.search(name) for name in project.ancestry(found) if not name.startswith("pydantic.")
    )


def owner_name(project: Project, node: ast.expr, statement: ast.AST, scope: Scope) -> str:
    """What to call an agent or a call: by its `name=`, its variable, or the function that it is in."""
    named = Texts(project).exact(argument(node, "name"), scope) if isinstance(node, ast.Call) else None
    is_message = message_of(node) is not None
    variable = target_of(statement) if getattr(statement, "value", None) is node and not is_message else ""
    around = scope.owner.name if scope.owner else last_name(node.func) if isinstance(node, ast.Call) else ""
    return named or variable or around or target_of(statement) or scope.module.file.path.stem
