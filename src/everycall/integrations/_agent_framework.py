"""Microsoft Agent Framework's agents and tools. `_handlers` has its workflows.

`run` is a plain function that returns a coroutine or a `ResponseStream`. Either way the step starts when
the result is first awaited or pulled, so a run that never starts has none. The package loads its modules
on first use, so each is hooked by its own name.
"""

import inspect
import sys
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from everycall._runtime.context import current_context
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, WAITING, ending_of
from everycall._runtime.imports import Installer
from everycall._runtime.patches import Wrapper
from everycall.integrations._frameworks import HookPoint
from everycall.integrations._handlers import AGENT_FRAMEWORK, EXECUTOR_MODULE, HANDLER_HOOK_POINTS
from everycall.integrations._units import (
    Unit,
    Work,
    as_arguments,
    has_unit,
    stepping,
    unwrapped,
    when_recording,
)


class _AgentRun:
    """One call of a `run` method. An agent's layers each have one, and the outermost makes the step."""

    def __init__(self, agent: Any, point: object) -> None:
        self._agent, self._point = agent, point
        self._name = str(agent.name or type(agent).__name__)
        self._context = current_context()
        self._unit: Unit | None = None
        self._started = False

    def _start(self) -> Unit | None:
        if not self._started:
            self._started = True
            if not has_unit("agent", self._agent, self._point):
                self._unit = Unit(self._context, self._name, "agent", self._agent, self._point)
        return self._unit

    def follow_coroutine(self, run: Any) -> Any:
        async def stepped() -> Any:
            closer.detach()
            self._context = current_context()
            if (unit := self._start()) is None:
                return await run
            with unit.running():
                response = await run
                if _asks_user(response):
                    unit.ending = WAITING
                return response

        ours: Any = stepped()
        ours.__name__, ours.__qualname__ = run.__name__, run.__qualname__
        # If ours is cancelled before it starts, theirs must not warn that it was never awaited.
        closer = weakref.finalize(ours, run.close)
        return ours

    def follow_stream(self, stream: Any) -> None:
        stream.with_pull_context_manager(partial(self._pull, weakref.ref(stream)))
        stream.with_cleanup_hook(self._closed)

    @contextmanager
    def _pull(self, stream: "weakref.ref[Any]") -> Iterator[None]:
        first = not self._started
        if (unit := self._start()) is None:
            yield
            return
        if first:
            weakref.finalize(stream(), unit.step.end, ABANDONED)
        try:
            with unit.resumed():
                yield
        except StopAsyncIteration:
            unit.step.end(WAITING if any(map(_asks_user, getattr(stream(), "updates", ()))) else OK)
            raise
        except BaseException as error:
            unit.step.end(ending_of(error))
            raise

    def _closed(self) -> None:
        self._started = True
        if self._unit is not None:
            error = sys.exception()
            cancelled = error is not None and ending_of(error) is CANCELLED
            self._unit.step.end(CANCELLED if cancelled else ABANDONED)


def _asks_user(response: object) -> bool:
    return bool(getattr(response, "user_input_requests", None))


def _running() -> Wrapper:
    def wrapper(wrapped: Any, agent: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = wrapped(*args, **kwargs)
        with AGENT_FRAMEWORK.reading():
            if inspect.iscoroutine(result):
                return _AgentRun(agent, wrapper).follow_coroutine(result)
            if hasattr(result, "__aiter__"):
                _AgentRun(agent, wrapper).follow_stream(result)
        return result

    return when_recording(wrapper)


def _tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    def arguments() -> object:
        given = kwargs.get("arguments") or getattr(kwargs.get("context"), "arguments", None)
        return given or as_arguments(args, kwargs, "arguments", "context", "tool_call_id", "skip_parsing")

    return Work(tool.name, tool, arguments)


def _settle_tool(tool: Unit, result: object) -> None:
    if isinstance(result, list) and all(type(each).__name__ == "Content" for each in result):
        result = unwrapped(result)
    tool.keep_result(result)


_HOOK_POINTS = {
    "agent_framework._agents": (HookPoint("Agent.run", _running()), HookPoint("RawAgent.run", _running())),
    "agent_framework._middleware": (HookPoint("AgentMiddlewareLayer.run", _running()),),
    "agent_framework._tools": (
        stepping(AGENT_FRAMEWORK, "FunctionTool.invoke", "tool", _tool, awaited=True, settle=_settle_tool),
    ),
    "agent_framework._workflows._agent": (HookPoint("WorkflowAgent.run", _running()),),
    EXECUTOR_MODULE: HANDLER_HOOK_POINTS,
}


@cache
def _missing_module(folders: tuple[str, ...]) -> str | None:
    """A module that has moved is never imported, so its hook points would be missed without a word."""
    for name in _HOOK_POINTS:
        path = list(folders)
        for part in name.split(".")[1:]:
            if (spec := PathFinder.find_spec(part, path)) is None:
                return name
            found = spec.submodule_search_locations
            path = [f"{folder}/{part}" for folder in path] if found is not None else []
    return None


def _check_modules(package: ModuleType) -> AbstractContextManager[None]:
    if name := _missing_module(tuple(getattr(package, "__path__", ()))):
        AGENT_FRAMEWORK.warn(f"{name} is missing")
    return nullcontext()


INSTALLERS: dict[str, Installer] = {
    "agent_framework": _check_modules,
    **{name: AGENT_FRAMEWORK.installer(*points) for name, points in _HOOK_POINTS.items()},
}
