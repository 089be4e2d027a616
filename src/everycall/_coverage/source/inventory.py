"""Reads the whole project, once."""

import ast
import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from everycall._coverage.items import Item
from everycall._coverage.matching import Prompt
from everycall._coverage.settings import PREFIXES, SUFFIXES, Settings
from everycall._coverage.shapes import Model, models_in
from everycall._coverage.source import outputs, prompts
from everycall._coverage.source.annotations import Annotations
from everycall._coverage.source.delegations import Delegation
from everycall._coverage.source.files import TEMPLATE_SUFFIXES, project_files
from everycall._coverage.source.modules import Binding, Module, Scope
from everycall._coverage.source.project import Project, argument, target_of
from everycall._coverage.source.texts import Texts
from everycall._coverage.source.tools import ToolFinder
from everycall._coverage.templates import HOLE, MARKS

RECOVERIES = ("retry", "degrade", "recover")

# Code that holds none of these, and no prompt's name, makes no item.
_TELLTALES = (
    *("tool", "Tool", "_function", "Function", "Template", "Fallback", "structured_", "OutputParser"),
    *("response_model", "model_validate", "parse_raw", "json_schema", "input_schema", '"parameters"'),
    *("'parameters'", "inputSchema", '"function"', "'function'", "parameters=", "(**"),
    *("create_agent", "create_react_agent", *prompts.KEYWORDS, *outputs.KEYWORDS),
)


@dataclass(eq=False)
class Recovery:
    """The items of one `Fallback(...)` in the source."""

    instance: re.Pattern[str]
    """Matches the name that its events carry."""
    items: dict[str, Item]


class Inventory:
    def __init__(self, settings: Settings) -> None:
        files = project_files(settings)
        self.file_count = sum(not file.omitted for file in files)
        telltales = (*_TELLTALES, *PREFIXES, *SUFFIXES, *settings.prefixes, *settings.suffixes)
        self._project = project = Project(
            [file for file in files if file.path.suffix not in TEMPLATE_SUFFIXES], telltales
        )
        self.warnings = project.warnings
        self._annotations = Annotations(project)
        self._prompts = prompts.PromptFinder(project, settings)
        self.tool_finder = ToolFinder(project, self._annotations)
        self.outputs = outputs.OutputFinder(project, self._annotations)
        self.recoveries: list[Recovery] = []
        self.calls_models = False
        """Whether any source file imports a model's SDK or an agent framework."""
        self.delegations: list[Delegation] = []
        with _collector_paused():
            for module in project.scan():
                try:
                    self._read(module)
                except RecursionError:
                    project.warn(module.file, "nests too deep to be read to its end")
            self.tools = self.tool_finder.tools()
            self.prompts: list[Prompt] = self._prompts.prompts()
        templates = (file for file in files if file.path.suffix in TEMPLATE_SUFFIXES)
        self.prompts += filter(None, (prompts.file_prompt(file, project) for file in templates))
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
        return []

    def _read(self, module: Module) -> None:
        self._prompts.read_module(module)
        self.tool_finder.read_module(module)
        for node, statement, scope in module.expressions():
            if isinstance(node, ast.Dict):
                self.tool_finder.read_dict(node, scope)
                self.outputs.read_dict(node, statement, scope)
            else:
                self._prompts.read_call(node, statement, scope)
                self.tool_finder.read_call(node, statement, scope)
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


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees are millions of objects and no garbage: collecting would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
