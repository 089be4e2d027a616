"""The OpenAI Agents SDK's agents and tools.

A run is one loop, in one task, that passes from agent to agent. It asks for an agent span whenever an agent
takes over, with tracing on or off, so that is where a step starts. The step ends at the next one, or with
the run, whose outcome it takes. A streamed run loops in a task of its own, away from its consumer.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from everycall._runtime.context import InContext, context_var, restore
from everycall._runtime.endings import CANCELLED, OK, WAITING, Ending, ending_of
from everycall._runtime.imports import Installer
from everycall._runtime.patches import Wrapper
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import (
    Relay,
    Unit,
    Work,
    current_unit,
    note_tool_error,
    stepping,
    when_recording,
)

AGENTS = Framework("openai-agents", "0.28")


_run: ContextVar[Relay | None] = ContextVar("everycall.agents_run", default=None)

Judge = Callable[[Any, BaseException | None, dict[str, Any]], Ending]
"""Tells how a run ended from what it returned, what it raised and its keyword arguments."""


def _running(judge: Judge) -> Wrapper:
    async def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run, tool = Relay(), current_unit("tool")

        def end(result: object, error: BaseException | None) -> None:
            ending = OK if error is None else ending_of(error)
            with AGENTS.reading():
                ending = judge(result, error, kwargs)
            run.end_agent(ending)
            if ending is WAITING and tool is not None and getattr(tool.subject, "_is_agent_tool", False):
                tool.ending = WAITING

        token = _run.set(run)
        try:
            with InContext(run.context):
                result = await wrapped(*args, **kwargs)
        except BaseException as error:
            end(None, error)
            raise
        finally:
            restore(token)
        end(result, None)
        return result

    return when_recording(wrapper)


def _judge_plain(result: Any, error: BaseException | None, kwargs: dict[str, Any]) -> Ending:
    if error is not None:
        return ending_of(error)
    return WAITING if result.interruptions else OK


def _judge_streamed(result: None, error: BaseException | None, kwargs: dict[str, Any]) -> Ending:
    """The loop leaves some errors for the consumer to raise, and then returns or is cancelled."""
    streamed = kwargs["streamed_result"]
    if not isinstance(error, Exception):
        if any(check.output.tripwire_triggered for check in streamed.input_guardrail_results):
            return Ending("error", "InputGuardrailTripwireTriggered", "An input guardrail was triggered")
        if streamed.max_turns is not None and streamed.current_turn > streamed.max_turns:
            return Ending("error", "MaxTurnsExceeded", f"Max turns ({streamed.max_turns}) exceeded")
    ending = _judge_plain(streamed, error, kwargs)
    cut_short = streamed.final_output is None and streamed._cancel_mode != "none"  # noqa: SLF001
    return CANCELLED if ending is OK and cut_short else ending


@when_recording
def _agent_span(wrapped: Any, instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if run := _run.get():
        with AGENTS.reading():
            run.take_over(str(first_argument(args, kwargs, "name")))
            context_var.set(run.agents_context())
    return wrapped(*args, **kwargs)


def _function_tool(instance: None, args: object, kwargs: dict[str, Any]) -> Work:
    return Work(kwargs["function_tool"].name, kwargs["function_tool"], lambda: kwargs["arguments"])


def _settle_tool(tool: Unit, result: Any) -> None:
    if getattr(result, "type", None) == "tool_approval_item":
        tool.ending = WAITING
    else:
        tool.keep_result(result.output)


def _built_in_tool(action: str, parameter: str, tool_field: str, input_field: str) -> HookPoint:
    """Hook the class `action`. The tool and the model's call are in the `parameter` of its `execute`."""

    def describe(instance: object, args: object, kwargs: dict[str, Any]) -> Work:
        tool, call = getattr(kwargs[parameter], tool_field), kwargs[parameter].tool_call
        fields = call if isinstance(call, dict) else vars(call)
        name = getattr(tool, "trace_name", None) or tool.name
        return Work(name, arguments=lambda: fields.get(input_field) or fields.get(f"{input_field}s"))

    path = f"{_ACTIONS}.{action}.execute"
    return stepping(AGENTS, path, "tool", describe, awaited=True, reads=(parameter,), settle=_settle_tool)


def _noting(error_of: Callable[[Any, tuple[Any, ...], dict[str, Any]], BaseException]) -> Wrapper:
    """Make a wrapper for a function with which the SDK turns a tool's error into a result for the model."""

    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = wrapped(*args, **kwargs)
        with AGENTS.reading():
            note_tool_error(error_of(instance, args, kwargs))
        return result

    return wrapper


_plain_run = _running(_judge_plain)
_failure = _noting(lambda _, args, kwargs: kwargs["error"])
_ACTIONS = "run_internal.tool_actions"
_INVOKE = "_invoke_function_tool_with_metadata"
_invoke = stepping(
    AGENTS,
    f"tool.{_INVOKE}",
    "tool",
    _function_tool,
    awaited=True,
    reads=("function_tool",),
    settle=_settle_tool,
)
_HOOK_POINTS = (
    HookPoint("run.AgentRunner.run", _plain_run, awaited=True),
    HookPoint("run.start_streaming", _running(_judge_streamed), awaited=True, reads=("streamed_result",)),
    HookPoint("run.agent_span", _agent_span, reads=("name",)),
    HookPoint("run_internal.run_loop.agent_span", _agent_span, reads=("name",)),
    _invoke,
    _invoke._replace(path=f"run_internal.tool_execution.{_INVOKE}"),
    HookPoint("tool.maybe_invoke_function_tool_failure_error_function", _failure, True, reads=("error",)),
    HookPoint("ToolTimeoutError.__init__", _noting(lambda error, args, kwargs: error)),
    _built_in_tool("ApplyPatchAction", "call", "apply_patch_tool", "operation"),
    _built_in_tool("ComputerAction", "action", "computer_tool", "action"),
    _built_in_tool("CustomToolAction", "call", "custom_tool", "input"),
    _built_in_tool("LocalShellAction", "call", "local_shell_tool", "action"),
    _built_in_tool("ShellAction", "call", "shell_tool", "action"),
    HookPoint(f"{_ACTIONS}.log_tool_action_error", _noting(lambda _, args, kwargs: args[1])),
)
_DEFAULT_RUNNER = HookPoint("run.DEFAULT_AGENT_RUNNER.run", _plain_run, awaited=True)


def _install(module: ModuleType) -> AbstractContextManager[None]:
    # Many projects have a package of their own by this name, and it may re-export the SDK's names.
    maker = vars(module).get("set_default_openai_key")
    if getattr(maker, "__module__", None) != module.__name__:
        return nullcontext()
    # Sentry wraps the default runner's bound method, which then never looks at its class again.
    runner = getattr(vars(module).get("run"), "DEFAULT_AGENT_RUNNER", None)
    is_wrapped = "run" in getattr(runner, "__dict__", ())
    return AGENTS.hooked((*_HOOK_POINTS, _DEFAULT_RUNNER) if is_wrapped else _HOOK_POINTS, module)


INSTALLERS: dict[str, Installer] = {"agents": _install}
