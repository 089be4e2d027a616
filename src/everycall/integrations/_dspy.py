"""DSPy's modules and tools. A module is an agent, unless it only stands for one model call."""

from typing import Any

from everycall.integrations._frameworks import Framework
from everycall.integrations._units import Work, as_arguments, stepping

DSPY = Framework("dspy", "3.5")

_SINGLE_CALLS = ("dspy.predict.predict", "dspy.predict.chain_of_thought")
"""The modules of `Predict` and `ChainOfThought`."""


def _module(module: Any, args: object, kwargs: object) -> Work | None:
    kind = type(module)
    return None if kind.__module__ in _SINGLE_CALLS else Work(kind.__name__, module)


def _tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    return Work(tool.name, tool, lambda: as_arguments(args, kwargs))


INSTALLERS = {
    "dspy.primitives.module": DSPY.installer(
        stepping(DSPY, "Module.__call__", "agent", _module),
        stepping(DSPY, "Module.acall", "agent", _module, awaited=True),
    ),
    "dspy.adapters.types.tool": DSPY.installer(
        stepping(DSPY, "Tool.__call__", "tool", _tool),
        stepping(DSPY, "Tool.acall", "tool", _tool, awaited=True),
    ),
}
