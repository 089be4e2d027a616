"""The agents and tools of smolagents. Every run, streamed or not, is one `_run_stream`."""

from typing import Any

from everycall._runtime.endings import OK
from everycall.integrations._frameworks import Framework
from everycall.integrations._units import Unit, Work, as_arguments, stepping, streaming

SMOLAGENTS = Framework("smolagents", "1.26")


def _agent(agent: Any, args: object, kwargs: object) -> Work:
    return Work(agent.name or type(agent).__name__, agent)


def _settle_agent(agent: Unit, item: object) -> None:
    if type(item).__name__ == "FinalAnswerStep":
        agent.ending = OK


def _tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    def arguments() -> object:
        named = dict(zip(tool.inputs, args, strict=False))
        return as_arguments(args[len(named) :], named | kwargs, "sanitize_inputs_outputs")

    return Work(tool.name, tool, arguments)


INSTALLERS = {
    "smolagents.agents": SMOLAGENTS.installer(
        streaming(SMOLAGENTS, "MultiStepAgent._run_stream", "agent", _agent, settle=_settle_agent)
    ),
    "smolagents.tools": SMOLAGENTS.installer(
        stepping(SMOLAGENTS, "Tool.__call__", "tool", _tool),
        stepping(SMOLAGENTS, "PipelineTool.__call__", "tool", _tool),
    ),
}
