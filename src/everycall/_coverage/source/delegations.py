"""Finds the handoffs that an agent may make."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from everycall._coverage.items import Item
from everycall._coverage.source.agents import Agent, Agents
from everycall._coverage.source.flow import Flow
from everycall._coverage.source.modules import Scope
from everycall._coverage.source.project import Project
from everycall._coverage.source.syntax import Function, argument, decorator_names, last_name, string_of
from everycall._coverage.source.values import Value
from everycall._coverage.source.writes import addition

TELLTALES = ("andoff", "sub_agents", "supervisor", "Crew(")

_LISTS = ("handoffs", "sub_agents", "can_handoff_to")
# These run their sub-agents in a fixed order, so no model chooses.
_WORKFLOWS = ("SequentialAgent", "ParallelAgent", "LoopAgent", "BaseAgent")
_MAKERS = ("create_supervisor", "Crew", "add_handoff", "create_handoff_tool")
_WRAPPERS = {"handoff", "realtime_handoff", "Handoff"}
_FIXED_TOOLS = {"sub_agents": "transfer_to_agent", "can_handoff_to": "handoff"}
_CREW_TOOL = "delegate_work_to_coworker"


@dataclass(eq=False)
class Delegation:
    item: Item
    source: str | None
    """The name of the agent that hands off, or `None` where the source does not say."""
    target: str
    tool_name: str
    """The tool that the model calls to hand off."""


class DelegationFinder:
    def __init__(self, project: Project, flow: Flow, agents: Agents) -> None:
        self._project, self._flow, self._agents = project, flow, agents
        self._places: list[Value] = []
        self._tool_lists: list[Value] = []
        self._found: dict[tuple[str | None, str | None, str], Delegation] = {}

    def read_statement(self, statement: ast.AST, scope: Scope) -> None:
        if isinstance(statement, ast.Assign | ast.AugAssign) and _changed_list(statement):
            self._places.append(Value(statement, scope))

    def read_call(self, call: ast.Call, scope: Scope) -> None:
        if last_name(call.func) in _MAKERS or argument(call, *_LISTS) or _changed_list(call):
            self._places.append(Value(call, scope))
        elif argument(call, "tools", position=1) and "agent" in last_name(call.func).lower():
            self._tool_lists.append(Value(call, scope))

    def delegations(self) -> list[Delegation]:
        """Call this after every module has been read."""
        for place in self._places:
            with self._flow.inquiry(place.scope.module):
                self._read(place)
        return list(self._found.values())

    def _read(self, place: Value) -> None:
        node = place.node
        if changed := _changed_list(node):
            owner, listed = changed
            for source in self._agents.of(place.at(owner.value)):
                self._read_list(source.name, place.at(listed), owner.attr)
            return
        assert isinstance(node, ast.Call)
        called = last_name(node.func)
        if called == "Crew":
            self._read_crew(place, node)
        elif called == "create_handoff_tool":
            self._read_handoff_tool(place)
        elif called == "create_supervisor" and (agents := argument(node, "agents", position=0)):
            self._read_list(
                self._agents.text(place, "supervisor_name") or "supervisor", place.at(agents), called
            )
        elif called == "add_handoff" and len(node.args) > 1:
            for source in self._agents.of(place.at(node.args[0])):
                self._read_list(source.name, place.at(node.args[1]), called)
        elif not self._is_workflow(node, place.scope):
            name = next((each.name for each in self._agents.among([place])), None)
            for keyword in node.keywords:
                if keyword.arg in _LISTS:
                    self._read_list(name, place.at(keyword.value), keyword.arg)

    def _is_workflow(self, call: ast.Call, scope: Scope) -> bool:
        return (self._project.outside_name(call.func, scope) or last_name(call.func)).endswith(_WORKFLOWS)

    def _read_list(self, source: str | None, listed: Value, form: str) -> None:
        for entry in self._flow.elements(listed):
            tool_name = _FIXED_TOOLS.get(form)
            targets = [entry]
            if isinstance(entry.node, ast.Call) and last_name(entry.node.func) in _WRAPPERS:
                tool_name = self._agents.text(entry, "tool_name_override", "name")
                given = argument(entry.node, "agent", "target", "realtime_agent", position=0)
                targets = self._flow.values(entry.at(given)) if given else []
            names = [string_of(each.node) for each in targets] + [
                each.name for each in self._agents.among(targets)
            ]
            for name in filter(None, names):
                usual = f"handoff_to_{name}" if form == "add_handoff" else _transfer_to(name)
                self._add(source, name, tool_name or usual, listed)

    def _read_handoff_tool(self, tool: Value) -> None:
        """LangGraph's handoff is a tool, which any agent that is given it may call."""
        target = self._agents.text(tool, "agent_name")
        if target is None:
            return
        holders = [each for each in self._tool_lists if self._holds(each, tool)]
        sources: list[str | None] = [each.name for each in self._agents.among(holders)]
        for source in sources or [None]:
            self._add(source, target, self._agents.text(tool, "name") or _transfer_to(target), tool)

    def _holds(self, agent: Value, tool: Value) -> bool:
        assert isinstance(agent.node, ast.Call)
        tools = argument(agent.node, "tools", position=1)
        return tools is not None and any(
            each.node is tool.node for each in self._flow.elements(agent.at(tools))
        )

    def _read_crew(self, crew: Value, call: ast.Call) -> None:
        members = self._agents.among(list(self._members(crew, call)))
        for source in filter(self._may_delegate, members):
            for target in members:
                if target is not source:
                    self._add(source.name, target.name, _CREW_TOOL, source.made)
        if last_name(argument(call, "process") or call) == "hierarchical":
            given = argument(call, "manager_agent")
            managers = [each.name for each in self._agents.of(crew.at(given))] if given else ["Crew Manager"]
            for manager in managers:
                for target in members:
                    if target.name != manager:
                        self._add(manager, target.name, _CREW_TOOL, crew)

    def _members(self, crew: Value, call: ast.Call) -> Iterator[Value]:
        """Under `@CrewBase`, `self.agents` holds what the methods marked `@agent` return."""
        given, body = argument(call, "agents"), crew.scope.parent
        listed = self._flow.elements(crew.at(given)) if given else []
        yield from listed
        if not listed and body is not None and isinstance(body.owner, ast.ClassDef):
            for method in body.owner.body:
                if isinstance(method, Function) and "agent" in decorator_names(method):
                    yield from self._flow.returns(Value(method, body))

    def _may_delegate(self, agent: Agent) -> bool:
        call = agent.made.node
        assert isinstance(call, ast.Call)
        given, config = argument(call, "allow_delegation"), argument(call, "config")
        values = list(self._flow.values(agent.made.at(given))) if given else []
        for each in self._flow.values(agent.made.at(config)) if config and not given else ():
            values += self._flow.attribute(each, "allow_delegation")
        return any(str(getattr(each.node, "value", "")).lower() == "true" for each in values)

    def _add(self, source: str | None, target: str, tool_name: str, place: Value) -> None:
        spot = place.scope.module.spot(place.node)
        item = Item("delegation", f"{source or 'any agent'} -> {target}", spot)
        self._found.setdefault((spot.file, source, target), Delegation(item, source, target, tool_name))


def _changed_list(node: ast.AST) -> tuple[ast.Attribute, ast.expr] | None:
    """`agent.handoffs` and a list of what it gains, if this sets it or adds to it."""
    match node:
        case ast.Assign(targets=[target], value=gained) | ast.AugAssign(target=target, value=gained):
            pass
        case _ if added := addition(node):
            target, gained = added
        case _:
            return None
    return (target, gained) if isinstance(target, ast.Attribute) and target.attr in _LISTS else None


def _transfer_to(name: str) -> str:
    return re.sub(r"\W", "_", f"transfer_to_{name}", flags=re.ASCII).lower()
