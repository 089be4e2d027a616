"""Joins the tools that records name to the tools of the source, and decides which of them ran.

- In pytest's own process a probe tells when a tool's code runs, and nothing else covers that tool. So a
  stub of the same name covers nothing. If the tool's file was never even loaded, the stub is ignored whole.
- Where there is no probe (a stored run, a child process, a tool that is only declared), a step or a result
  of the tool's name covers it.
- A name is enough unless two files have a tool of it. Then an offer is told apart by its arguments and
  description, and a step by what was requested in the same tests. What is still in doubt covers neither.
"""

from collections import defaultdict
from typing import Literal, NamedTuple

from everycall._coverage.decisions import Decisions
from everycall._coverage.evidence import FileLoaded, ToolCode
from everycall._coverage.items import NOWHERE, Item, Origin, Tests
from everycall._coverage.model_calls import letters_of
from everycall._coverage.schemas import Offer, same_description, shape_of
from everycall._coverage.shapes import Shape, fold
from everycall._coverage.source.inventory import Inventory
from everycall._coverage.source.tools import Tool

_PYDANTIC_AI_OUTPUT = "final_result"


class Offered(NamedTuple):
    """What a tool's name stands for in one request."""

    tool: Tool | None = None
    """`None` for an output that only travels as a tool, for a stub, and for a tool in doubt."""
    arguments: Shape | None = None


class Finish(NamedTuple):
    """A record's word that a tool of this name ran as a step, or that its result went back to a model."""

    name: str
    state: Literal["ran", "returned"]
    failed: bool
    origin: Origin
    tool: Tool | None = None
    """The tool, where the request's offer has told it from its namesakes."""


class Toolbox:
    """Give it every `FileLoaded` before the first record."""

    def __init__(self, inventory: Inventory, decisions: Decisions) -> None:
        self._inventory, self._decisions = inventory, decisions
        self._by_name: dict[str, list[Tool]] = defaultdict(list)
        self._by_letters: dict[str, str] = {}
        self._by_code: dict[ToolCode, list[Tool]] = defaultdict(list)
        self._code_ran_in: dict[Tool, set[Tests]] = defaultdict(set)
        self._loaded: set[str] = set()
        self._unprobed: set[str] = set()
        self._requested: dict[tuple[str, Tests], set[Tool]] = defaultdict(set)
        self._finishes: dict[Finish, None] = {}
        self._ever_optional: set[Tool] = set()
        self._offered_as_written: set[Tool] = set()
        self.in_doubt: set[str] = set()
        for tool in inventory.tools:
            self._by_name[tool.item.name].append(tool)
            self._by_letters.setdefault(letters_of(tool.item.name), tool.item.name)
            for code in tool.code:
                self._by_code[code].append(tool)
        decisions.add(
            tool.arguments for tool in inventory.tools if tool.arguments and not tool.item.spot.excluded
        )

    @property
    def functions(self) -> list[ToolCode]:
        """The functions to put probes in."""
        return list(self._by_code)

    def knows(self, name: str) -> bool:
        return self._as_written(name) in self._by_name

    def _as_written(self, name: str) -> str:
        """The source's spelling of a name. CrewAI sends "Search the web" as `search_the_web`."""
        return name if name in self._by_name else self._by_letters.get(letters_of(name), name)

    def items(self) -> list[Item]:
        """Call this last: a step can be placed only when every tool that any process offered is known."""
        for finish in self._finishes:
            self._settle(finish)
        tools = dict.fromkeys(tool for namesakes in self._by_name.values() for tool in namesakes)
        return [tool.item for tool in tools if not self._is_forced_output(tool)]

    def _is_forced_output(self, tool: Tool) -> bool:
        """A schema that the model is always made to fill in, and that nothing runs, is an output."""
        if tool.function or tool.item.covered or tool in self._ever_optional:
            return False
        was_offered = "offered" in tool.item.states
        return was_offered and self._inventory.tool_finder.implementation(tool.item.name) is None

    def file_loaded(self, file: FileLoaded) -> None:
        self._loaded.add(file.path)
        if not file.probed:
            self._unprobed.add(file.path)

    def code_ran(self, code: ToolCode, tests: Tests) -> None:
        """Code that several tools share, such as an inherited method, needs a record to say which it was."""
        tools = self._by_code.get(code, [])
        for tool in tools:
            self._code_ran_in[tool].add(tests)
            if len({each.item.name for each in tools}) == 1:
                tool.item.cover(tests)
                tool.item.states.add("ran")

    def offered(self, offer: Offer, *, watched: bool, to_fake: bool) -> Offered:
        """Call this once for each distinct offer. Its decisions become items."""
        inventory, name = self._inventory, self._as_written(offer.name)
        if name in self._by_name:
            tool = self._choose(offer, self._candidates(name, watched))
        elif name in inventory.outputs.tool_names or name.startswith(_PYDANTIC_AI_OUTPUT):
            return Offered(None, self.output(offer, to_fake=to_fake))
        elif tool := self._renamed(offer) or self._new(offer, to_fake):
            self._by_name[name].append(tool)
        if tool is None:
            return Offered()
        tool.item.states.add("offered")
        if same_description(tool.docstring, offer.description):
            self._offered_as_written.add(tool)
        if tool.item.spot.excluded:
            return Offered(tool, None)
        shape = shape_of(offer.schema, tool.item.name, tool.models(), inventory.models_named, tool.item.spot)
        self._decisions.add([shape])
        return Offered(tool, shape)

    def unoffered(self, name: str, *, watched: bool) -> Offered:
        """A tool that the model knows of from the prompt's text alone, as a ReAct agent's does."""
        tools = self._candidates(name, watched)
        return Offered(tools[0], tools[0].arguments) if len(tools) == 1 else Offered()

    def output(self, offer: Offer, *, to_fake: bool) -> Shape:
        """The shape of an output that a request asks for. Its decisions become items."""
        outputs = self._inventory.outputs
        name = "output" if offer.name.startswith(_PYDANTIC_AI_OUTPUT) else offer.name
        shape = shape_of(offer.schema, name, (), self._inventory.models_named)
        spots = {model.spot for model in shape.all_models()}
        kept, left_out = (
            {model.spot for each in shapes for model in each.all_models()}
            for shapes in (outputs.shapes, outputs.left_out)
        )
        is_the_tests_own = to_fake and spots <= {NOWHERE}
        if not spots & (left_out - kept) and not is_the_tests_own:
            self._decisions.add([shape])
        return shape

    def optional(self, tool: Tool) -> None:
        """Note that a model was free not to call this tool."""
        self._ever_optional.add(tool)

    def requested(self, tool: Tool, name: str, tests: Tests) -> None:
        tool.item.states.add("requested")
        self._requested[self._as_written(name), tests].add(tool)

    def finished(self, finish: Finish) -> None:
        self._finishes[finish] = None

    def _settle(self, finish: Finish) -> None:
        name, (tests, watched) = self._as_written(finish.name), finish.origin
        tools = [finish.tool] if finish.tool else self._by_name.get(name, [])
        if len(tools) > 1 and not all(self._needs_probe(tool, finish) for tool in tools):
            tools = list(self._requested.get((name, tests), ()))
            if not tools:
                self.in_doubt.add(name)
        for tool in tools:
            if not self._needs_probe(tool, finish) or tests in self._code_ran_in[tool]:
                tool.item.cover(tests)
                tool.item.states.update([finish.state, "failed"] if finish.failed else [finish.state])
            # A served tool's code may have run in a process that has no probes.
            elif not tool.served and tools == self._candidates(name, watched) == [tool]:
                tool.item.states.add("replaced")

    def _needs_probe(self, tool: Tool, finish: Finish) -> bool:
        """Whether the tool's probe would have fired, had its own code done this."""
        if not (finish.origin.watched and tool.code):
            return False
        if tool.served and finish.state == "returned" and tool in self._offered_as_written:
            return False  # An MCP server is often a process of its own.
        return not any(code.path in self._unprobed for code in tool.code)

    def _candidates(self, name: str, watched: bool) -> list[Tool]:
        """The tools that a name may stand for: in a watched process, only those whose files were loaded."""
        return [
            tool
            for tool in self._by_name.get(self._as_written(name), ())
            if not (watched and tool.code)
            or tool.served
            or any(code.path in self._loaded for code in tool.code)
        ]

    def _choose(self, offer: Offer, tools: list[Tool]) -> Tool | None:
        scores = {tool: _likeness(tool, offer) for tool in tools}
        best = [tool for tool, score in scores.items() if score == max(scores.values())]
        best = [tool for tool in best if not tool.item.spot.excluded] or best[:1]
        if len(best) > 1:
            self.in_doubt.add(offer.name)
        return best[0] if len(best) == 1 else None

    def _renamed(self, offer: Offer) -> Tool | None:
        """A tool of the source whose name is computed, or is given a prefix, on the way to the model."""
        for tool in self._inventory.tools:
            may_differ = not tool.named or offer.name.endswith(f"_{tool.item.name}")
            if may_differ and same_description(tool.docstring, offer.description):
                return tool
        return None

    def _new(self, offer: Offer, to_fake: bool) -> Tool | None:
        """A tool that only the wire shows. Tests often make up tools for a fake model, and those are none."""
        spot = self._inventory.tool_finder.implementation(offer.name)
        classes = self._inventory.models_named(offer.name)
        spot = spot or (classes[0].spot if classes else NOWHERE)
        if to_fake and spot is NOWHERE:
            return None
        return Tool(Item("tool", offer.name, spot, description=offer.description))


def _likeness(tool: Tool, offer: Offer) -> tuple[int, bool, bool, int]:
    """How well an offer fits a tool of the source, to sort by: first its arguments, then its description."""
    properties = offer.schema.get("properties") if isinstance(offer.schema, dict) else None
    keys = set(map(fold, properties)) if isinstance(properties, dict) else set()
    return (
        -len(keys - tool.keys()),
        same_description(tool.docstring, offer.description),
        " ".join(tool.docstring.split()) == " ".join(offer.description.split()),
        -len(tool.keys() - keys),
    )
