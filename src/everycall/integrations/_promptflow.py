"""PromptFlow's Python tools.

A tool calls nothing of PromptFlow's while its tracing is off, so only the decorator can be hooked. A tool
that is defined while a recording is open is a step from then on, which costs next to nothing outside one.
"""

from typing import Any

from everycall._runtime.scopes import step
from everycall.integrations._frameworks import Framework, HookPoint

PROMPTFLOW = Framework("promptflow-core", "1.18")


def _stepped(wrapped: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    traced = wrapped(*args, **kwargs)
    with PROMPTFLOW.reading():
        return step(traced.__name__, kind="tool")(traced)
    return traced


INSTALLERS = {"promptflow._core.tool": PROMPTFLOW.installer(HookPoint("_traced", _stepped))}
