"""Pydantic AI's agents and tools.

Every kind of run is an `Agent.iter` block, and under `iter` and `run_stream` the body of that block is the
consumer's code. So the step lasts as long as the block but is not active in it: it is resumed in each method
through which the consumer drives the run. Those find their run by the identity of its state or stream.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from everycall._runtime.context import current_context
from everycall._runtime.endings import ABANDONED, OK, WAITING, Ending, ending_of
from everycall._runtime.patches import Wrapper
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Unit, Work, current_unit, stepping, when_recording

PYDANTIC_AI = Framework("pydantic-ai-slim", "2.82")

_runs: dict[int, Unit] = {}
"""By the `id` of each open run's state, and of its open streams."""

Key = Callable[[Any, tuple[Any, ...], dict[str, Any]], object]
"""Is given a call's instance, args and kwargs, and returns the object that its run is known by."""


@contextmanager
def _known_by(key: object, run: Unit) -> Iterator[None]:
    _runs[id(key)] = run
    try:
        yield
    finally:
        _runs.pop(id(key), None)


class _Inside:
    """Enters and leaves `manager` inside the run, and leaves the block between outside it."""

    def __init__(self, run: Unit, manager: AbstractAsyncContextManager[Any]) -> None:
        self._run, self._manager = run, manager

    async def __aenter__(self) -> Any:
        with self._run.resumed():
            return await self._manager.__aenter__()

    async def __aexit__(self, *raised: Any) -> bool | None:
        with self._run.resumed():
            return await self._manager.__aexit__(*raised)


@asynccontextmanager
async def _iter(self: Any, manager: AbstractAsyncContextManager[Any], infer_name: bool) -> AsyncIterator[Any]:
    # An agent without a name takes that of its caller's variable. The search for that caller passes over
    # frames whose first argument is `self`, the agent, as this one's is.
    name = "agent"
    with PYDANTIC_AI.reading():
        if infer_name and self.name is None:
            self._infer_name_from_generator(inspect.currentframe())
        name = str(self.name or name)
    run = Unit(current_context(), name, "agent")
    agent_run = state = consumers_error = None
    try:
        async with _Inside(run, manager) as agent_run:
            with PYDANTIC_AI.reading():
                state = agent_run.ctx.state
            with _known_by(state or run, run):
                try:
                    yield agent_run
                except BaseException as error:
                    consumers_error = id(error)
                    if isinstance(error, GeneratorExit):
                        # When another task finalises it, the run's clean-up raises errors of its own.
                        run.step.end(_judge(agent_run))
                    raise
    except BaseException as error:
        ending = _judge(agent_run) if id(error) == consumers_error else ABANDONED
        run.step.end(ending_of(error) if ending is ABANDONED else ending)
        raise
    run.step.end(_judge(agent_run))


def _judge(agent_run: Any) -> Ending:
    with PYDANTIC_AI.reading():
        if (result := agent_run.result) is None:
            return ABANDONED
        if type(result.output).__name__ in ("DeferredToolRequests", "PendingModelResponse"):
            return WAITING
    return OK


@when_recording
def _start_run(wrapped: Any, agent: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _iter(agent, wrapped(*args, **kwargs), kwargs.get("infer_name", True))


def _inside_run(key: Key, enter: Callable[[Unit, Callable[[], Any]], Any]) -> Wrapper:
    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run = None
        if _runs:
            with PYDANTIC_AI.reading():
                run = _runs.get(id(key(instance, args, kwargs)))
        return wrapped(*args, **kwargs) if run is None else enter(run, partial(wrapped, *args, **kwargs))

    return wrapper


async def _awaited(run: Unit, call: Callable[[], Any]) -> Any:
    with run.resumed():
        return await call()


@asynccontextmanager
async def _model_stream(run: Unit, call: Callable[[], Any]) -> AsyncIterator[Any]:
    async with _Inside(run, call()) as stream:
        with _known_by(stream, run):
            yield stream


@asynccontextmanager
async def _tool_stream(run: Unit, call: Callable[[], Any]) -> AsyncIterator[Any]:
    async with _Inside(run, call()) as events:
        yield _pulled(run, events)


def _events(run: Unit, call: Callable[[], Any]) -> AsyncIterator[Any]:
    return _pulled(run, call())


async def _pulled(run: Unit, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
    while True:
        with run.resumed():
            try:
                event = await anext(events)
            except StopAsyncIteration:
                return
        yield event


def _itself(stream: Any, args: object, kwargs: object) -> object:
    return stream


def _own_state(agent_run: Any, args: object, kwargs: object) -> object:
    return agent_run.ctx.state


def _state_of_run(instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return first_argument(args, kwargs, "agent_run").ctx.state


def _state_of_context(node: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return first_argument(args, kwargs, "ctx").state


def _tool(manager: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work | None:
    validated = first_argument(args, kwargs, "validated")
    # A model may ask for a tool that does not exist.
    if validated.tool is None:
        return None
    return Work(validated.call.tool_name, arguments=lambda: validated.call.args or {})


def _settle_tool(tool: Unit, result: Any) -> None:
    tool.keep_result(result.return_value if type(result).__name__ == "ToolReturn" else result)


@when_recording
async def _tool_body(wrapped: Any, manager: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Sees the tool's own error before a capability's hook answers in its place, or tries again."""
    tool, ending = current_unit("tool"), OK
    try:
        return await wrapped(*args, **kwargs)
    except BaseException as error:
        ending = ending_of(error)
        raise
    finally:
        if tool is not None:
            tool.ending = ending


_MANAGER = "tool_manager.ToolManager"
_complete_stream = _inside_run(_state_of_run, _awaited)
_HOOK_POINTS = (
    HookPoint("Agent.iter", _start_run),
    HookPoint("AgentRun._run_node_with_hooks", _inside_run(_own_state, _awaited), awaited=True),
    HookPoint("AgentRun._wrap_and_advance_streaming", _inside_run(_own_state, _awaited), awaited=True),
    HookPoint(
        "agent.AbstractAgent._complete_streamed_run", _complete_stream, awaited=True, reads=("agent_run",)
    ),
    HookPoint("ModelRequestNode.stream", _inside_run(_state_of_context, _model_stream), reads=("ctx",)),
    HookPoint("CallToolsNode.stream", _inside_run(_state_of_context, _tool_stream), reads=("ctx",)),
    HookPoint("result.AgentStream.__aiter__", _inside_run(_itself, _events)),
    HookPoint("result.AgentStream.validate_response_output", _inside_run(_itself, _awaited), awaited=True),
    stepping(
        PYDANTIC_AI,
        f"{_MANAGER}.execute_tool_call",
        "tool",
        _tool,
        awaited=True,
        reads=("validated",),
        settle=_settle_tool,
    ),
    HookPoint(f"{_MANAGER}._raw_execute", _tool_body, awaited=True),
)

INSTALLERS = {"pydantic_ai": PYDANTIC_AI.installer(*_HOOK_POINTS)}
