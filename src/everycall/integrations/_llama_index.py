"""LlamaIndex's agents and tools.

`run` starts a workflow in tasks of its own and returns a handler, so an agent's step ends with the task that
awaits the result. An `AgentWorkflow` passes from agent to agent, and runs each of its stages in a new task.
"""

from contextvars import ContextVar
from functools import partial
from typing import Any

from everycall._runtime.context import InContext, restore
from everycall._runtime.endings import CANCELLED, ending_of
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Relay, Unit, Work, as_arguments, stepping, when_recording

LLAMA_INDEX = Framework("llama-index-core", "0.14")

_run: ContextVar[Relay | None] = ContextVar("everycall.llama_index_run", default=None)


@when_recording
def _start_run(wrapped: Any, workflow: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    run = Relay()
    if not hasattr(workflow, "root_agent"):
        with LLAMA_INDEX.reading():
            run.take_over(str(workflow.name))
    token = _run.set(run)
    try:
        with InContext(run.agents_context()):
            handler = wrapped(*args, **kwargs)
    except BaseException as error:
        run.end_agent(ending_of(error))
        raise
    finally:
        restore(token)
    with LLAMA_INDEX.reading():
        handler._result_task.add_done_callback(partial(_end_run, run))  # noqa: SLF001
    return handler


def _end_run(run: Relay, task: Any) -> None:
    run.end_agent(CANCELLED if task.cancelled() else ending_of(task.exception()))


@when_recording
async def _stage(wrapped: Any, workflow: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a stage of an `AgentWorkflow` under the agent whose turn it is."""
    if (run := _run.get()) is None:
        return await wrapped(*args, **kwargs)
    name = getattr(kwargs.get("ev"), "current_agent_name", None)
    if name is not None and (run.agent is None or run.agent.name != name):
        run.take_over(str(name))
    with InContext(run.agents_context()):
        return await wrapped(*args, **kwargs)


def _function_tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    return Work(tool.metadata.name or "tool", tool, lambda: as_arguments(args, kwargs, tool.ctx_param_name))


def _agents_tool(agent: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    tool = first_argument(args[1:], kwargs, "tool")
    return Work(tool.metadata.name or "tool", tool, lambda: first_argument(args[2:], kwargs, "tool_input"))


def _settle_tool(tool: Unit, output: Any) -> None:
    tool.keep_result(output.content)
    if output.is_error:
        tool.fail(output.exception, output.content)


def _points_of(workflow: str) -> tuple[HookPoint, HookPoint]:
    path, reads = f"{workflow}._call_tool", ("tool", "tool_input")
    tool = stepping(LLAMA_INDEX, path, "tool", _agents_tool, awaited=True, reads=reads, settle=_settle_tool)
    return HookPoint(f"{workflow}.run", _start_run), tool


_STAGES = ("run_agent_step", "parse_agent_output", "call_tool", "aggregate_tool_results")

INSTALLERS = {
    "llama_index.core.agent.workflow.base_agent": LLAMA_INDEX.installer(*_points_of("BaseWorkflowAgent")),
    "llama_index.core.agent.workflow.multi_agent_workflow": LLAMA_INDEX.installer(
        *_points_of("AgentWorkflow"),
        *(HookPoint(f"AgentWorkflow.{stage}", _stage, awaited=True, reads=("ev",)) for stage in _STAGES),
    ),
    "llama_index.core.tools.function_tool": LLAMA_INDEX.installer(
        stepping(LLAMA_INDEX, "FunctionTool.call", "tool", _function_tool, settle=_settle_tool),
        stepping(
            LLAMA_INDEX, "FunctionTool.acall", "tool", _function_tool, awaited=True, settle=_settle_tool
        ),
    ),
}
