"""Finds the agents that are tools: those offered to another agent as one, and those that another manages."""

import ast
import re
from collections.abc import Iterator

from everycall._coverage.items import Item
from everycall._coverage.source.agents import Agents
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.modules import Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import argument, last_name
from everycall._coverage.source.tools import Tool
from everycall._coverage.source.values import Value

_WRAPPERS = {"AgentTool", "TeamTool", "as_tool"}


class AgentTools:
    def __init__(self, project: Project, flow: Flow, agents: Agents) -> None:
        self._project, self._flow, self._agents = project, flow, agents
        self._wrapped: list[Value] = []
        self._managed: list[Value] = []

    def read_call(self, call: ast.Call, scope: Scope) -> bool:
        """Whether the call makes a tool of an agent."""
        if managed := argument(call, "managed_agents"):
            self._managed.append(Value(managed, scope))
        if last_name(call.func) not in _WRAPPERS or argument(call, "func", "function", "handler", "execute"):
            return False
        self._wrapped.append(Value(call, scope))
        return True

    def tools(self) -> list[Tool]:
        """Call this after every module has been read."""
        found: list[Tool] = []
        for wrapper in self._wrapped:
            with self._flow.inquiry(wrapper.scope.module):
                found += self._read_wrapper(wrapper)
        for listed in self._managed:
            with self._flow.inquiry(listed.scope.module):
                agents = self._agents.among(self._flow.elements(listed))
                found += (self._tool(each.name, each.name, each.made, listed) for each in agents)
        return found

    def _read_wrapper(self, wrapper: Value) -> Iterator[Tool]:
        """A tool that is given a name is placed at its wrapper, and any other at its agent."""
        call = wrapper.node
        assert isinstance(call, ast.Call)
        owner = (
            call.func.value if isinstance(call.func, ast.Attribute) and call.func.attr == "as_tool" else None
        )
        given = owner or argument(call, "agent", "team", position=0)
        agents = self._agents.of(wrapper.at(given)) if given else []
        if name := self._agents.text(wrapper, "name", "tool_name", position=0 if owner else None):
            yield self._tool(name, agents[0].name if len(agents) == 1 else None, wrapper, wrapper)
            return
        for agent in agents:
            maker = self._project.outside_name(getattr(agent.made.node, "func", call), agent.made.scope)
            name = re.sub(r"\W", "_", agent.name)
            # The Agents SDK also puts the name in lower case.
            yield self._tool(
                name.lower() if maker.startswith("agents") else name, agent.name, agent.made, wrapper
            )

    def _tool(self, name: str, agent: str | None, made: Value, offered: Value) -> Tool:
        spot = made.scope.module.spot(made.node).excluded_if(offered.scope.module.spot(offered.node).excluded)
        description = self._agents.text(made, "description", "tool_description") or ""
        return Tool(Item("tool", name, spot), None, description, made.node, agent=agent)
