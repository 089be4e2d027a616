"""LlamaIndex's function tools."""

from functools import partial
from typing import Any

from everycall._runtime.imports import Installer
from everycall.integrations._frameworks import Framework, HookPoint
from everycall.integrations._units import Work, stepping

LLAMA_INDEX = Framework("llama-index-core", "0.14")


def _tool(tool: Any, args: object, kwargs: object) -> Work:
    return Work(tool.metadata.name or "tool", tool)


_HOOK_POINTS = (
    HookPoint("FunctionTool.call", stepping(LLAMA_INDEX, "tool", _tool, awaited=False)),
    HookPoint("FunctionTool.acall", stepping(LLAMA_INDEX, "tool", _tool, awaited=True), awaited=True),
)

INSTALLERS: dict[str, Installer] = {
    "llama_index.core.tools.function_tool": partial(LLAMA_INDEX.hooked, _HOOK_POINTS)
}
