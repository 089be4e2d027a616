"""The agents and tools of Strands. Each run of either is a stream of events, and the last has its result."""

from typing import Any

from everycall._runtime.endings import CANCELLED, OK, WAITING
from everycall.integrations._frameworks import Framework, first_argument
from everycall.integrations._units import Unit, Work, named_instance, stepping, streaming, unwrapped

STRANDS = Framework("strands-agents", "1.70")

_ENDINGS = {"interrupt": WAITING, "cancelled": CANCELLED}
"""By a result's `stop_reason`."""


def _settle_agent(agent: Unit, event: Any) -> None:
    if reason := getattr(event.get("result"), "stop_reason", None):
        agent.ending = _ENDINGS.get(reason, OK)


def _tool(instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work | None:
    call = first_argument(args, kwargs, "ctx")
    # A model may ask for a tool that does not exist.
    return (
        None if call.tool is None else Work(call.tool_use["name"], None, lambda: call.tool_use.get("input"))
    )


def _settle_tool(tool: Unit, event: Any) -> None:
    """Ends the step, since the executor may drop the stream after its last event without closing it."""
    if type(event).__name__ == "ToolInterruptEvent":
        tool.step.end(WAITING)
    elif type(event).__name__ == "ToolResultEvent":
        result = unwrapped(event.tool_result.get("content") or ())
        tool.keep_result(result)
        if event.tool_result.get("status") == "error":
            tool.fail(event.exception, result)
        tool.step.end(tool.ending)


INSTALLERS = {
    "strands.agent.agent": STRANDS.installer(
        streaming(STRANDS, "Agent.stream_async", "agent", named_instance, settle=_settle_agent),
        stepping(STRANDS, "Agent.structured_output_async", "agent", named_instance, awaited=True),
    ),
    "strands.tools.executors._executor": STRANDS.installer(
        streaming(STRANDS, "_run_tool", "tool", _tool, reads=("ctx",), settle=_settle_tool)
    ),
}
