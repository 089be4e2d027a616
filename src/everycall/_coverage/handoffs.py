"""Holds the handoffs that models asked for against the delegations of the source.

A model hands off by calling a tool. The handoff counts as taken once another model call follows in the
same test, which shows that the framework did not refuse it or fail in it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from everycall._coverage.items import NOWHERE, Item, Tests
from everycall._coverage.model_calls import ModelCall, letters_of
from everycall._coverage.replies import json_in
from everycall._coverage.source.delegations import Delegation
from everycall._records.conversation import Tool, ToolUse

_PREFIX = re.compile("^(transfer|handoff)_to_")
_CREWAI_TOOL = "delegateworktocoworker"
# These tools serve every target, and an argument says which. They are ADK's, LlamaIndex's and CrewAI's two.
_TARGET_ARGUMENTS = {
    "transfertoagent": "agent_name",
    "handoff": "to_agent",
    _CREWAI_TOOL: "coworker",
    "askquestiontocoworker": "coworker",
}


class Handoffs:
    """Keeps the delegations, and covers each when it is taken."""

    def __init__(self, delegations: Sequence[Delegation]) -> None:
        self._all = list(delegations)
        self._by_tool: dict[str, list[Delegation]] = defaultdict(list)
        for delegation in delegations:
            self._by_tool[letters_of(delegation.tool_name)].append(delegation)
        self._asked: dict[Tests, list[Delegation]] = {}
        self.in_doubt: set[str] = set()
        """The targets of handoffs that several agents could have made."""

    def items(self) -> list[Item]:
        return [delegation.item for delegation in self._all]

    def is_handoff(self, tool: Tool) -> bool:
        if letters_of(tool.name) in self._by_tool or letters_of(tool.name) in _TARGET_ARGUMENTS:
            return True
        return bool(_PREFIX.match(tool.name)) and "agent" in (tool.description or "").lower()

    def saw_request(self, call: ModelCall, tests: Tests) -> None:
        """Cover the handoffs that the same tests' last reply asked for, and list any that are new."""
        for delegation in self._asked.pop(tests, ()):
            delegation.item.cover(tests)
        for tool in call.tools:
            key = letters_of(tool.name)
            if key not in self._by_tool and key not in _TARGET_ARGUMENTS and self.is_handoff(tool):
                self._add_from_wire(tool, call)

    def _add_from_wire(self, tool: Tool, call: ModelCall) -> None:
        target = _PREFIX.sub("", tool.name)
        name = f"{call.agents[0] if call.agents else 'any agent'} -> {target}"
        self._all.append(Delegation(Item("delegation", name, NOWHERE), None, target, tool.name))
        self._by_tool[letters_of(tool.name)].append(self._all[-1])

    def saw_reply(self, uses: Sequence[ToolUse], call: ModelCall, tests: Tests) -> None:
        """Note the handoffs among a reply's tool calls. They are covered at the next request."""
        offered = {tool.name: tool for tool in call.tools}
        for use in uses:
            name = use.name or ""
            tool = offered.get(name) if offered else Tool(name)
            if tool is None or not self.is_handoff(tool):
                continue
            if delegation := self._delegation(name, use.arguments or "", call):
                self._asked.setdefault(tests, []).append(delegation)
            # A coworker hands the work back. Any other handoff ends the turn, and later ones are ignored.
            if _TARGET_ARGUMENTS.get(letters_of(name)) != "coworker":
                return

    def _delegation(self, tool_name: str, arguments: str, call: ModelCall) -> Delegation | None:
        """The one delegation that a call of a handoff tool means, if the records can tell."""
        key = letters_of(tool_name)
        if argument := _TARGET_ARGUMENTS.get(key):
            key = _CREWAI_TOOL if argument == "coworker" else key
            given = (data.get(argument) for data in json_in(arguments) if isinstance(data, dict))
            target = str(next(given, None))
            fitting = [
                each for each in self._by_tool.get(key, ()) if letters_of(each.target) == letters_of(target)
            ]
        else:
            fitting = self._by_tool.get(key, [])
        if own := _made_by_caller(fitting, call):
            fitting = own
        elif call.agents:
            fitting = [each for each in fitting if each.source is None]
        if len(fitting) > 1:
            self.in_doubt.add(fitting[0].target)
            return None
        return fitting[0] if fitting else None


def _made_by_caller(delegations: Sequence[Delegation], call: ModelCall) -> list[Delegation]:
    """Those of the agent that made the call. Its step names it, or else ADK's or CrewAI's instructions do."""
    for agent in call.agents:
        if own := [each for each in delegations if letters_of(each.source or "") == letters_of(agent)]:
            return own
    instructions = call.instructions
    return [
        each
        for each in delegations
        if each.source
        and re.search(rf'(You are |name is "){re.escape(each.source.strip())}\s*[."]', instructions)
    ]
