"""Google ADK's agents and tools.

An agent's run is a stream of events, among them those of the agents under it. Each tool has a `run_async` of
its own, so tools are hooked where an agent calls them.
"""

import sys
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from everycall._runtime.endings import OK, WAITING, Ending
from everycall._runtime.imports import Installer
from everycall.integrations._frameworks import Framework
from everycall.integrations._units import Unit, Work, named_instance, stepping, streaming

ADK = Framework("google-adk", "2.17")

_FLOWS = "google.adk.flows.llm_flows"
_TOOL_PARAMETERS = ("tool", "args", "tool_context")


def _settle_agent(agent: Unit, event: Any) -> None:
    actions = event.actions
    if event.long_running_tool_ids or agent.ending is WAITING:
        agent.ending = WAITING
    elif event.author == agent.step.name and event.error_code and not event.content:
        agent.ending = Ending("error", str(event.error_code), event.error_message)
    elif actions.transfer_to_agent or actions.escalate or event.is_final_response():
        agent.ending = OK
    else:
        agent.step.verdict = None


def _tool(instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    given = dict(zip(_TOOL_PARAMETERS, args, strict=False)) | kwargs
    # The call's context is the subject, since `_settle_tool` has to read it.
    return Work(given["tool"].name, given["tool_context"], lambda: given["args"])


def _settle_tool(tool: Unit, result: Any) -> None:
    tool.keep_result(result)
    context: Any = tool.subject
    if context.actions.requested_tool_confirmations or context.actions.requested_auth_configs:
        tool.ending = WAITING
    elif isinstance(result, dict) and result.get("error"):  # How ADK's own tools tell of a failure.
        tool.fail(None, result["error"])


_TOOL_POINTS = [
    stepping(ADK, path, "tool", _tool, awaited=True, reads=_TOOL_PARAMETERS, settle=_settle_tool)
    for path in (
        "_caller._call_tool_async",
        "_live_caller._call_tool_async",
        "_live_caller._call_tool_in_thread_pool",
    )
]


def _install_on_tools(last_loaded: ModuleType) -> AbstractContextManager[None]:
    return ADK.hooked(_TOOL_POINTS, sys.modules.get(f"{_FLOWS}.tools"))


INSTALLERS: dict[str, Installer] = {
    "google.adk.agents.base_agent": ADK.installer(
        streaming(ADK, "BaseAgent.run_async", "agent", named_instance, settle=_settle_agent),
        streaming(ADK, "BaseAgent.run_live", "agent", named_instance, settle=_settle_agent),
    ),
    # By the time that this module is whole, every module that copies the tools' functions has done so.
    f"{_FLOWS}.functions": _install_on_tools,
}
