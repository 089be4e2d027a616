"""Finds the prompts: named constants, templates, instructions and template files."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from everycall._coverage import templates
from everycall._coverage.items import Item, Spot
from everycall._coverage.matching import Prompt
from everycall._coverage.settings import PREFIXES, SUFFIXES, Settings
from everycall._coverage.source.files import File
from everycall._coverage.source.modules import PRAGMA, Binding, Function, Module, Scope
from everycall._coverage.source.project import Project, argument, last_name, target_of
from everycall._coverage.source.texts import Texts, is_template_call
from everycall._runtime.config import decode

KEYWORDS = ("instructions", "system_prompt")

_LOCATION = re.compile(r"\S*(?:://|\w/|/\w|\w\\\w)\S*|\S+\.[a-z]\w{0,6}")
_SETTING_NAME = re.compile(r"_(?:DIR|DIRECTORY|FOLDER|PATH|FILE|URL|VERSION|ID|KEY|NAME|ENCODING)\Z")
_AGENT_LIKE = re.compile(r"agent|assistant|bot|llm|chat|model|config|settings|options|client", re.IGNORECASE)


class _Candidate(NamedTuple):
    name: str
    scope: Scope
    line: int
    by_name: bool


class PromptFinder:
    def __init__(self, project: Project, settings: Settings) -> None:
        self._project = project
        self._prefixes, self._suffixes = PREFIXES + settings.prefixes, SUFFIXES + settings.suffixes
        self._candidates: dict[ast.expr, _Candidate] = {}
        self._inside_templates: set[ast.AST] = set()

    def read_module(self, module: Module) -> None:
        for scope in (module.scope, *module.inner.values()):
            for name, bindings in scope.bindings.items():
                for binding in bindings if self._is_prompt_name(name) else ():
                    if isinstance(binding.node, ast.expr):
                        self._candidates[binding.node] = _Candidate(name, binding.scope, binding.line, True)
            if isinstance(scope.owner, Function) and scope.parent is not None:
                for parameter, default in parameters(scope.owner):
                    if default is not None and parameter.arg in KEYWORDS:
                        self._add(default, f"{scope.owner.name}.{parameter.arg}", scope.parent)

    def read_call(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        if call not in self._inside_templates and is_template_call(self._project, call, scope):
            self._inside_templates.update(ast.walk(call))
            value = getattr(statement, "value", None)
            while isinstance(value, ast.Call) and value is not call and isinstance(value.func, ast.Attribute):
                value = value.func.value
            if value is call and getattr(statement, "value", None) in self._candidates:
                return
            owner = target_of(statement) or (scope.owner.name if scope.owner else "")
            whole = value is call and bool(target_of(statement))
            self._add(call, owner if whole else f"{owner}.prompt".lstrip("."), scope)
        for keyword in call.keywords:
            if keyword.arg in KEYWORDS and (keyword.arg != "instructions" or self._may_be_agent(call, scope)):
                owner = target_of(statement) if getattr(statement, "value", None) is call else ""
                owner = Texts(self._project).exact(argument(call, "name"), scope) or owner
                owner = owner or (scope.owner.name if scope.owner else last_name(call.func))
                listed = keyword.value.elts if isinstance(keyword.value, ast.List | ast.Tuple) else None
                for each in listed or [keyword.value]:
                    self._add(each, f"{owner}.{keyword.arg}", scope)

    def prompts(self) -> list[Prompt]:
        """Call this after every module has been read, since one prompt may be made of another."""
        found: dict[ast.AST, Prompt] = {}
        includes: dict[Prompt, list[ast.AST]] = {}
        for node, (name, scope, line, by_name) in self._candidates.items():
            texts = Texts(self._project)
            try:
                text = texts.of(node, scope)
            except RecursionError:
                self._project.warn(scope.module.file, "builds a prompt through too many names", line)
                continue
            parts = {each: texts.visited[each] for each in texts.visited if each is not node}
            parts = {each: part for each, part in parts.items() if each in self._candidates and part}
            if text is None or (by_name and _is_no_prompt(name, text)):
                continue
            if by_name and templates.bare(text) in (templates.bare(part or "") for part in parts.values()):
                continue
            own = text if by_name or not parts else Texts(self._project, parts).of(node, scope)
            readings = templates.readings(text)
            if not all(map(templates.has_words, [*readings, *templates.readings(own or "")])):
                continue
            spot = scope.module.spot(node, line)
            if scope.module.pragma_within(node):
                spot = spot._replace(excluded=True)
            found[node] = Prompt(Item("prompt", name, spot, description=templates.preview(text)), readings)
            includes[found[node]] = list(parts)
        for prompt, nodes in includes.items():
            prompt.includes.update(found[node] for node in nodes if node in found)
        return list(found.values())

    def _is_prompt_name(self, name: str) -> bool:
        prefixed = name.startswith(self._prefixes) or name.lstrip("_").startswith(self._prefixes)
        return prefixed or name.endswith(self._suffixes)

    def _add(self, node: ast.expr, name: str, scope: Scope) -> None:
        """A name stands for the value that it is bound to, which is the prompt."""
        found = self._project.resolve(node, scope)
        if isinstance(found, Binding) and isinstance(found.node, ast.expr):
            self._candidates.setdefault(
                found.node, _Candidate(found.name or name, found.scope, found.line, False)
            )

    def _may_be_agent(self, call: ast.Call, scope: Scope) -> bool:
        """The project's own `Recipe(instructions=...)` is not one."""
        found = self._project.resolve(call.func, scope)
        if not (isinstance(found, Binding) and isinstance(found.node, ast.ClassDef)):
            return True
        names = (each if isinstance(each, str) else each.name for each in self._project.lineage(found))
        return any(_AGENT_LIKE.search(name) for name in names if not name.startswith("pydantic."))


def _is_no_prompt(name: str, text: str) -> bool:
    """PROMPT_FILE, URL_TEMPLATE and their like: one word that locates or labels something."""
    if len(text.split()) != 1:
        return False
    word = text.replace(templates.HOLE, "x")
    locates = word.isascii() and _LOCATION.fullmatch(word)
    return bool(locates or word.upper() == name or _SETTING_NAME.search(name))


def parameters(function: Function) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    """Each named parameter, with its default."""
    signature = function.args
    positional = signature.posonlyargs + signature.args
    missing: list[ast.expr | None] = [None] * (len(positional) - len(signature.defaults))
    yield from zip(positional, [*missing, *signature.defaults], strict=True)
    yield from zip(signature.kwonlyargs, signature.kw_defaults, strict=True)


def file_prompt(file: File, project: Project) -> Prompt | None:
    try:
        text = decode(file.path.read_bytes())
    except OSError as error:
        project.warn(file, f"cannot be read: {error.strerror}")
        return None
    except UnicodeError:
        project.warn(file, "is not in UTF-8")
        return None
    readings = templates.file_readings(text, file.path.suffix)
    if not all(map(templates.has_words, readings)):
        return None
    spot = Spot(file.name, 1, file.omitted or PRAGMA.search(text) is not None)
    return Prompt(Item("prompt", file.path.name, spot, description=templates.preview(readings[0])), readings)
