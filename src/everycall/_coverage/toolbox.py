"""Joins the tools on the wire and in steps to those of the source.

A name is enough unless two files have a tool of it. Then an offer is told apart by its arguments and
description, and a step by what was requested in the same tests. What is still in doubt covers neither.
"""

from collections import defaultdict
from typing import NamedTuple

from everycall._coverage.decisions import Decisions
from everycall._coverage.items import NOWHERE, Item, Tests
from everycall._coverage.schemas import Offer, same_description, shape_of
from everycall._coverage.shapes import Shape, fold
from everycall._coverage.source.inventory import Inventory
from everycall._coverage.source.tools import Tool

_PYDANTIC_AI_OUTPUT = "final_result"


class Offered(NamedTuple):
    tool: Tool | None
    """`None` for an output that only travels as a tool, and for a tool in doubt."""
    arguments: Shape | None


class Toolbox:
    def __init__(self, inventory: Inventory, decisions: Decisions) -> None:
        self._inventory, self._decisions = inventory, decisions
        self._by_name: dict[str, list[Tool]] = defaultdict(list)
        self._requested: dict[tuple[str, Tests], set[Tool]] = defaultdict(set)
        self._ever_optional: set[Tool] = set()
        self.in_doubt: set[str] = set()
        for tool in inventory.tools:
            self._by_name[tool.item.name].append(tool)
        decisions.add(
            tool.arguments for tool in inventory.tools if tool.arguments and not tool.item.spot.excluded
        )

    def items(self) -> list[Item]:
        tools = dict.fromkeys(tool for namesakes in self._by_name.values() for tool in namesakes)
        return [tool.item for tool in tools if not self._is_forced_output(tool)]

    def _is_forced_output(self, tool: Tool) -> bool:
        """A schema that the model is always made to fill in, and that nothing runs, is an output."""
        if (
            tool.function
            or tool.item.covered
            or tool in self._ever_optional
            or "offered" not in tool.item.states
        ):
            return False
        return self._inventory.tool_finder.implementation(tool.item.name) is None

    def offered(self, offer: Offer) -> Offered:
        """Call this once for each distinct offer."""
        inventory, name = self._inventory, offer.name
        tool = None
        if name in self._by_name:
            if (tool := self._choose(offer)) is None:
                return Offered(None, None)
        elif name not in inventory.outputs.tool_names and not name.startswith(_PYDANTIC_AI_OUTPUT):
            tool = self._renamed(offer) or self._new(offer)
            self._by_name[name].append(tool)
        if tool is None:
            return Offered(None, self.output(offer))
        tool.item.states.add("offered")
        if tool.item.spot.excluded:
            return Offered(tool, None)
        shape = shape_of(offer.schema, tool.item.name, tool.models(), inventory.models_named, tool.item.spot)
        self._decisions.add([shape])
        return Offered(tool, shape)

    def unoffered(self, name: str) -> Offered:
        """A tool that the model knows of from the prompt's text alone, as a ReAct agent's does."""
        tools = self._by_name.get(name, [])
        return Offered(tools[0], tools[0].arguments) if len(tools) == 1 else Offered(None, None)

    def output(self, offer: Offer) -> Shape:
        """The shape of an output that a request asks for."""
        outputs = self._inventory.outputs
        name = "output" if offer.name.startswith(_PYDANTIC_AI_OUTPUT) else offer.name
        shape = shape_of(offer.schema, name, (), self._inventory.models_named)
        spots = {model.spot for model in shape.all_models()}
        kept, left_out = (
            {model.spot for each in shapes for model in each.all_models()}
            for shapes in (outputs.shapes, outputs.left_out)
        )
        if not spots & (left_out - kept):
            self._decisions.add([shape])
        return shape

    def optional(self, tool: Tool) -> None:
        self._ever_optional.add(tool)

    def requested(self, tool: Tool, name: str, tests: Tests) -> None:
        tool.item.states.add("requested")
        self._requested[name, tests].add(tool)

    def finished(
        self, name: str, state: str, tests: Tests, *, failed: bool, tool: Tool | None = None
    ) -> None:
        """A tool `ran`, or its result was `returned` to a model."""
        tools = [tool] if tool else self._by_name.get(name, [])
        if len(tools) > 1:
            tools = list(self._requested.get((name, tests), ()))
            if not tools:
                self.in_doubt.add(name)
        for each in tools:
            each.item.cover(tests)
            each.item.states.update([state, "failed"] if failed else [state])

    def _choose(self, offer: Offer) -> Tool | None:
        scores = {tool: _likeness(tool, offer) for tool in self._by_name[offer.name]}
        best = [tool for tool, score in scores.items() if score == max(scores.values())]
        best = [tool for tool in best if not tool.item.spot.excluded] or best[:1]
        if len(best) > 1:
            self.in_doubt.add(offer.name)
            return None
        return best[0]

    def _renamed(self, offer: Offer) -> Tool | None:
        """A tool of the source whose name is computed, or is given a prefix, on the way to the model."""
        for tool in self._inventory.tools:
            may_differ = not tool.named or offer.name.endswith(f"_{tool.item.name}")
            if may_differ and same_description(tool.docstring, offer.description):
                return tool
        return None

    def _new(self, offer: Offer) -> Tool:
        spot = self._inventory.tool_finder.implementation(offer.name)
        classes = self._inventory.models_named(offer.name)
        spot = spot or (classes[0].spot if classes else NOWHERE)
        return Tool(Item("tool", offer.name, spot, description=offer.description))


def _likeness(tool: Tool, offer: Offer) -> tuple[int, bool, bool, int]:
    properties = offer.schema.get("properties") if isinstance(offer.schema, dict) else None
    keys = set(map(fold, properties)) if isinstance(properties, dict) else set()
    return (
        -len(keys - tool.keys()),
        same_description(tool.docstring, offer.description),
        " ".join(tool.docstring.split()) == " ".join(offer.description.split()),
        -len(tool.keys() - keys),
    )
