"""Reads the whole project, once."""

import ast
import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from everycall._coverage.items import Item
from everycall._coverage.matching import Prompt
from everycall._coverage.settings import PREFIXES, SUFFIXES, Settings
from everycall._coverage.shapes import Model, models_in
from everycall._coverage.source import delegations, makers, outputs, sinks, spares, tool_finder
from everycall._coverage.source.agents import Agents
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.documents import Documents
from everycall._coverage.source.files import TEMPLATE_SUFFIXES, File, project_files
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.prompts import PromptFinder
from everycall._coverage.source.syntax import argument, target_of
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.tracing import Tracer
from everycall._coverage.templates import HOLE, MARKS

RECOVERIES = ("retry", "degrade", "recover")

# Code that holds none of these, and no prompt's name, makes no item.
_TELLTALES = (
    *("Template", "Fallback", "structured_", "OutputParser", "response_model", "model_validate", "parse_raw"),
    *("json_schema", "(**", *outputs.KEYWORDS),
    *(*sinks.TELLTALES, *tool_finder.TELLTALES, *delegations.TELLTALES),
)
_SDKS = {*makers.FRAMEWORKS, "litellm", "ollama", "cohere", "mistralai", "groq", "google import genai"}
_IMPORTS_MODELS = re.compile(f"(?:from|import) (?:{'|'.join(_SDKS.difference(makers.SERVERS))})(?![a-z])")


@dataclass(eq=False)
class Recovery:
    """The items of one `Fallback(...)` in the source."""

    instance: re.Pattern[str]
    """Matches the name that its events carry."""
    items: dict[str, Item]


class Inventory:
    def __init__(self, settings: Settings) -> None:
        files = project_files(settings)
        code = [file for file in files if _is_python(file, settings)]
        others = [file for file in files if not _is_python(file, settings)]
        templates = [file for file in others if file.path.suffix in TEMPLATE_SUFFIXES]
        self.file_count = sum(not file.omitted for file in code + templates)
        telltales = (*_TELLTALES, *PREFIXES, *SUFFIXES, *settings.prefixes, *settings.suffixes)
        self._project = project = Project(code, telltales)
        self.warnings = project.warnings
        self._documents = documents = Documents(others, project, settings)
        flow = Flow(project, documents)
        agents = Agents(project, flow)
        self._annotations = Annotations(project)
        self._prompts = PromptFinder(project, documents, settings)
        self._delegations = delegations.DelegationFinder(project, flow, agents)
        self.tool_finder = tool_finder.ToolFinder(project, flow, self._annotations, agents)
        self.outputs = outputs.OutputFinder(project, self._annotations)
        self.recoveries: list[Recovery] = []
        with _collector_paused():
            for module in project.scan():
                with project.reading(module):
                    self._read(module)
            self.tools = self.tool_finder.tools()
            self.delegations = self._delegations.delegations()
            self.prompts = self._prompts.prompts(Tracer(project, flow, documents, self.tool_finder.functions))
        self._output_models = models_in(self.outputs.shapes + self.outputs.left_out)

    def models_named(self, name: str | None) -> Sequence[Model]:
        """The project's classes of one name, outputs first; for `None`, every output."""
        if name is None:
            return self._output_models
        classes = (each for each in self._project.definitions(name) if isinstance(each.node, ast.ClassDef))
        defined = [model for each in classes for model in self._annotations.of_class(each).models]
        return [model for model in self._output_models if model.name == name] + defined

    def spare_prompts(self) -> list[Prompt]:
        """The project's other sizeable texts, each of which is a prompt if a request turns out to hold it."""
        with _collector_paused():
            accounted = self._prompts.accounted | self.tool_finder.functions
            return list(spares.find(self._project, self._documents, accounted))

    @cached_property
    def calls_models(self) -> bool:
        """Whether some source file imports a model's SDK or an agent framework."""
        return any(map(_IMPORTS_MODELS.search, self._project.texts()))

    def _read(self, module: Module) -> None:
        self._prompts.read_module(module)
        self.tool_finder.read_module(module)
        for statement, scope in module.statements():
            for finder in (self._prompts, self.tool_finder, self._delegations):
                finder.read_statement(statement, scope)
            for node in module.expressions(statement):
                self._prompts.read(node, statement, scope)
                if isinstance(node, ast.Dict):
                    self.tool_finder.read_dict(node, scope)
                    self.outputs.read_dict(node, statement, scope)
                elif isinstance(node, ast.Call):
                    self.tool_finder.read_call(node, statement, scope)
                    self._delegations.read_call(node, scope)
                    self.outputs.read_call(node, statement, scope)
                    self._read_fallback(node, statement, scope)

    def _read_fallback(self, call: ast.Call, statement: ast.AST, scope: Scope) -> None:
        cls = self._project.resolve(call.func, scope)
        if "everycall.Fallback" not in (self._project.lineage(cls) if isinstance(cls, Binding) else [cls]):
            return
        # An instance with no name is called after the file and line that made it.
        lines = "|".join(map(str, range(call.lineno, (call.end_lineno or call.lineno) + 1)))
        pattern = rf"{re.escape(scope.module.file.path.name)}:(?:{lines})"
        label = target_of(statement) or (scope.owner.name if scope.owner else "Fallback")
        given = argument(call, "name")
        if given is not None or any(keyword.arg is None for keyword in call.keywords):
            name = Texts(self._project).of(given, scope) or HOLE
            parts = re.split(f"[{MARKS}].*[{MARKS}]|[{MARKS}]", name)
            pattern += "|" + ".*".join(map(re.escape, parts))
            label = name if len(parts) == 1 else label
        spot = scope.module.spot(call)
        items = {event: Item("recovery", f"{label}.{event}", spot) for event in RECOVERIES}
        self.recoveries.append(Recovery(re.compile(pattern, re.DOTALL), items))


def _is_python(file: File, settings: Settings) -> bool:
    """A script with no suffix counts if it is named as a source."""
    return file.path.suffix == ".py" or (not file.path.suffix and file.path in settings.sources)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees are millions of objects and no garbage: collecting would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves the trees to the oldest generation at once, sparing two passes over them on the way.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
