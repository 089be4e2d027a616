"""PromptFlow's Python tools.

A tool calls nothing of PromptFlow's while its tracing is off, so only the decorator can be hooked. A tool
that is defined while a recording is open is a step from then on, which costs next to nothing outside one.
"""

import functools
import inspect
from typing import Any

from everycall._runtime.context import current_context
from everycall._runtime.scopes import step
from everycall._runtime.snapshots import snapshot
from everycall.integrations._frameworks import Framework, HookPoint
from everycall.integrations._units import as_arguments, wants_content

PROMPTFLOW = Framework("promptflow-core", "1.18")


def _note_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # A connection holds credentials under names of the user's choosing.
    def shown(value: object) -> object:
        name = type(value).__name__
        return f"<{name}>" if name.endswith("Connection") else value

    if wants_content(context := current_context()) and context.step is not None:
        named = {name: shown(value) for name, value in kwargs.items()}
        context.step.arguments = snapshot(as_arguments(tuple(map(shown, args)), named))


def _noted(result: object) -> object:
    if wants_content(context := current_context()) and context.step is not None:
        context.step.result = snapshot(result)
    return result


def _keeping_content(tool: Any) -> Any:
    """The tool, made to tell the step around it of its arguments and result. A generator is left as it is."""

    def call(*args: Any, **kwargs: Any) -> object:
        _note_arguments(args, kwargs)
        return _noted(tool(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> object:
        _note_arguments(args, kwargs)
        return _noted(await tool(*args, **kwargs))

    if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
        return tool
    return functools.wraps(tool)(acall if inspect.iscoroutinefunction(tool) else call)


def _stepped(wrapped: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    traced = wrapped(*args, **kwargs)
    with PROMPTFLOW.reading():
        return step(traced.__name__, kind="tool")(_keeping_content(traced))
    return traced


INSTALLERS = {"promptflow._core.tool": PROMPTFLOW.installer(HookPoint("_traced", _stepped))}
