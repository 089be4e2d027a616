"""Finds the prompts: those declared by a name or as a template, and those traced back from a model."""

import ast
import re
from typing import NamedTuple

from everycall._coverage import templates
from everycall._coverage.items import Item
from everycall._coverage.matching import Prompt
from everycall._coverage.settings import PREFIXES, SUFFIXES, Settings
from everycall._coverage.source import file_prompts, sinks, wording
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.sinks import Sink, SinkFinder
from everycall._coverage.source.syntax import Function, parameters, target_of
from everycall._coverage.source.texts import Texts, is_template_call
from everycall._coverage.source.tracing import Tracer
from everycall._coverage.source.values import Value

_KEYWORDS = ("instructions", "system_prompt")
_NAME_LINES = 2
_SETTING_NAME = re.compile(r"_(?:DIR|DIRECTORY|FOLDER|PATH|FILE|URL|VERSION|ID|KEY|NAME|ENCODING)\Z")


class _Declared(NamedTuple):
    """An expression that is one prompt as a whole, however it is put together."""

    name: str
    scope: Scope
    line: int
    by_name: bool


class PromptFinder:
    def __init__(self, project: Project, documents: Documents, settings: Settings) -> None:
        self._project, self._documents = project, documents
        self._prefixes, self._suffixes = PREFIXES + settings.prefixes, SUFFIXES + settings.suffixes
        self._sinks = SinkFinder(project)
        self._declared: dict[ast.expr, _Declared] = {}
        self._inside_templates: set[ast.AST] = set()
        self._found: dict[ast.AST, Prompt] = {}
        self._made_from: dict[Prompt, list[ast.AST]] = {}
        self.accounted: set[ast.AST] = set()
        """The texts that are prompts or parts of one, and those that are known to be something else."""

    def read_module(self, module: Module) -> None:
        self._sinks.read_module(module)
        for scope in (module.scope, *module.inner.values()):
            for name, bindings in scope.bindings.items():
                for binding in bindings:
                    if isinstance(binding.node, ast.expr) and self._is_prompt_name(name):
                        self._declared[binding.node] = _Declared(name, binding.scope, binding.line, True)
                    if isinstance(binding.node, ast.expr | Function) and _is_suggestive(binding, scope):
                        value = Value.of(binding)._replace(
                            name=name if isinstance(binding.node, ast.expr) else ""
                        )
                        self._sinks.sinks.append(Sink(value, "named", name, sinks.is_demo(scope)))
            if (
                isinstance(scope.owner, Function)
                and scope.parent
                and not scope.bindings.keys().isdisjoint(_KEYWORDS)
            ):
                for parameter, default in parameters(scope.owner):
                    if default is not None and parameter.arg in _KEYWORDS:
                        self._declare(default, f"{scope.owner.name}.{parameter.arg}", scope.parent)

    def read_statement(self, statement: ast.AST, scope: Scope) -> None:
        self._sinks.read_statement(statement, scope)

    def read(self, node: ast.Call | ast.Dict | ast.Tuple, statement: ast.AST, scope: Scope) -> None:
        self._sinks.read(node, statement, scope)
        if not isinstance(node, ast.Call):
            return
        if node not in self._inside_templates and is_template_call(self._project, node, scope):
            self._read_template(node, statement, scope)
        for keyword in node.keywords:
            if keyword.arg == "system_prompt" or (
                keyword.arg == "instructions" and sinks.may_be_agent(self._project, node, scope)
            ):
                owner = sinks.owner_name(self._project, node, statement, scope)
                listed = keyword.value.elts if isinstance(keyword.value, ast.List | ast.Tuple) else None
                for each in listed or [keyword.value]:
                    self._declare(each, f"{owner}.{keyword.arg}", scope)

    def prompts(self, tracer: Tracer) -> list[Prompt]:
        """Call this after every module has been read, since one prompt may be made of another."""
        for sink in sorted(self._sinks.sinks, key=lambda each: each.role == "named"):
            tracer.trace(sink)
        unsent = (each.scope.module for node, each in self._declared.items() if node not in tracer.reached)
        for module in dict.fromkeys(unsent):
            with self._project.reading(module):
                tracer.trace_other_uses(module)
        for whole, declared in self._declared.items():
            goes_elsewhere = whole in tracer.elsewhere and whole not in tracer.reached
            if not (declared.by_name and goes_elsewhere and "SYS" not in declared.name):
                with self._project.reading(declared.scope.module):
                    self._add_declared(whole, declared)
        leaves = list(file_prompts.find(self._project, self._documents))
        for value, template, name, _ in tracer.prompts():
            node = value.node
            if node in self.accounted or not isinstance(node, ast.expr):
                continue
            if document := self._documents.holding(value.scope):
                leaves += [(document, document.leaves[node])] if node in document.leaves else []
            elif all(map(templates.has_words, templates.readings(template))):
                self._add(node, name, value.scope, value.line or None, template)
                self.accounted.update(tracer.written_inside(value))
        for document, leaf in leaves:
            if leaf.node not in self._found and (prompt := file_prompts.prompt_of(document, leaf)):
                self._found[leaf.node] = prompt
        for prompt, nodes in self._made_from.items():
            prompt.includes.update(self._found[node] for node in nodes if node in self._found)
        self.accounted.update(self._found, tracer.reached, tracer.parts, tracer.elsewhere)
        return list(self._found.values())

    def _add_declared(self, node: ast.expr, declared: _Declared) -> None:
        name, scope, line, by_name = declared
        texts = Texts(self._project)
        text = texts.of(node, scope)
        if text is None or (by_name and _is_no_prompt(name, text)):
            return
        made_from = {each: part for each, part in texts.visited.items() if each is not node and part}
        parts = {each: part for each, part in made_from.items() if each in self._declared}
        if by_name and templates.bare(text) in map(templates.bare, parts.values()):
            return
        own = text if by_name or not parts else Texts(self._project, parts).of(node, scope)
        if not all(map(templates.has_words, [*templates.readings(text), *templates.readings(own or "")])):
            return
        self._made_from[self._add(node, name, scope, line, text)] = list(made_from)
        # The item stands for the text that it opens with, which is then no item of its own.
        start = templates.bare(text)
        opening = (each for each, part in made_from.items() if _open_alike(start, templates.bare(part)))
        for each in (node, *opening):
            self.accounted.update(ast.walk(each))

    def _add(self, node: ast.expr, name: str, scope: Scope, line: int | None, template: str) -> Prompt:
        # One of several texts under a name, as in a list, is placed at its own line.
        spot = scope.module.spot(node, line if line and node.lineno - line <= _NAME_LINES else None)
        spot = spot.excluded_if(scope.module.pragma_within(node))
        item = Item("prompt", name, spot, description=templates.preview(template))
        self._found[node] = Prompt(item, templates.readings(template))
        return self._found[node]

    def _read_template(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        self._inside_templates.update(ast.walk(call))
        self._sinks.sinks.append(Sink(Value(call, scope), "system", target_of(statement) or "prompt"))
        value = getattr(statement, "value", None)
        while isinstance(value, ast.Call) and value is not call and isinstance(value.func, ast.Attribute):
            value = value.func.value
        if value is call and getattr(statement, "value", None) in self._declared:
            return
        owner = target_of(statement) or (scope.owner.name if scope.owner else "")
        whole = value is call and bool(target_of(statement))
        self._declare(call, owner if whole else f"{owner}.prompt".lstrip("."), scope)

    def _is_prompt_name(self, name: str) -> bool:
        prefixed = name.startswith(self._prefixes) or name.lstrip("_").startswith(self._prefixes)
        return prefixed or name.endswith(self._suffixes)

    def _declare(self, node: ast.expr, name: str, scope: Scope) -> None:
        """A name stands for the value that it is bound to, which is the prompt."""
        found = self._project.resolve(node, scope)
        if isinstance(found, Binding) and isinstance(found.node, ast.expr):
            self._declared.setdefault(
                found.node, _Declared(found.name or name, found.scope, found.line, False)
            )


def _is_suggestive(binding: Binding, scope: Scope) -> bool:
    """Whether a name, its place or its opening words suggest a prompt, wherever the text goes."""
    if wording.names_a_prompt(binding.name) or wording.addresses_a_model(sinks.opening(binding.node)):
        return True
    if isinstance(scope.owner, Function) or binding.name.startswith("__"):
        return False
    holder = scope.owner.name if scope.owner else scope.module.file.path.stem
    return wording.names_a_collection(holder) and not (
        wording.names_other_text(binding.name) or wording.names_a_sample(binding.name)
    )


def _is_no_prompt(name: str, text: str) -> bool:
    """PROMPT_FILE, SANDBOX_TEMPLATE, EXAMPLE_PROMPT and their like have a prompt's name and are none."""
    if len(text.split()) == 1 and (text.upper() == name or _SETTING_NAME.search(name)):
        return True
    if "TOOL_DESC" in name:
        return True
    is_sample = (
        wording.names_a_sample(name) and wording.is_question(text) and not wording.has_placeholder(text)
    )
    return is_sample or wording.is_id(text) or wording.is_code(text)


def _open_alike(first: str, second: str) -> bool:
    """Whether two texts start with the same words, up to any placeholder."""
    start = re.split(r"[{%$]", second[:40])[0].strip()
    return bool(start) and first.startswith(start)
