"""CrewAI's agents and tools. A coworker that is asked for help lies under the tool that asked."""

import sys
from typing import Any

from everycall._runtime.tasks import running_loop
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Describe, Unit, Work, as_arguments, current_unit, stepping

CREWAI = Framework("crewai", "1.15")


def _agent(agent: Any, args: object, kwargs: object) -> Work | None:
    # An agent tries a failed task again by calling itself.
    if (running := current_unit("agent")) and running.subject is agent:
        return None
    return Work(agent.role.strip(), agent)


def _blocking_agent(agent: Any, args: object, kwargs: object) -> Work | None:
    """In an event loop, `kickoff` only returns the coroutine of `kickoff_async`, which makes the step."""
    return None if running_loop() else _agent(agent, args, kwargs)


def _name_for_model(tool: Any) -> object:
    return sys.modules["crewai.utilities.string_utils"].sanitize_tool_name(tool.name)


def _tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    return Work(_name_for_model(tool), tool, lambda: as_arguments(args, kwargs))


def _structured_tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    return Work(_name_for_model(tool), tool, lambda: first_argument(args, kwargs, "input"))


def _settle(tool: Unit, result: Any) -> None:
    if type(result).__name__ == "ToolFailure":
        result = result.message
        tool.fail(None, result)
    tool.keep_result(result)


def _tool_points(plain: str, awaited: str, describe: Describe) -> tuple[HookPoint, HookPoint]:
    return (
        stepping(CREWAI, plain, "tool", describe, settle=_settle),
        stepping(CREWAI, awaited, "tool", describe, awaited=True, settle=_settle),
    )


INSTALLERS = {
    "crewai.agent.core": CREWAI.installer(
        stepping(CREWAI, "Agent.execute_task", "agent", _agent),
        stepping(CREWAI, "Agent.aexecute_task", "agent", _agent, awaited=True),
        stepping(CREWAI, "Agent.kickoff", "agent", _blocking_agent),
        stepping(CREWAI, "Agent.kickoff_async", "agent", _agent, awaited=True),
    ),
    "crewai.lite_agent": CREWAI.installer(stepping(CREWAI, "LiteAgent.kickoff", "agent", _agent)),
    "crewai.tools.base_tool": CREWAI.installer(
        *_tool_points("BaseTool.run", "BaseTool.arun", _tool), *_tool_points("Tool.run", "Tool.arun", _tool)
    ),
    "crewai.tools.structured_tool": CREWAI.installer(
        *_tool_points("CrewStructuredTool.invoke", "CrewStructuredTool.ainvoke", _structured_tool)
    ),
}
