"""LlamaIndex's function tools."""

from functools import partial
from typing import Any

from everycall._runtime.imports import Installer
from everycall.integrations._seams import Framework, Seam
from everycall.integrations._units import stepping

LLAMA_INDEX = Framework("llama-index-core", "0.14")


def _tool(tool: Any, args: object, kwargs: object) -> tuple[str, object]:
    return tool.metadata.name or "tool", tool


_SEAMS = (
    Seam("FunctionTool.call", stepping(LLAMA_INDEX, "tool", _tool, awaited=False)),
    Seam("FunctionTool.acall", stepping(LLAMA_INDEX, "tool", _tool, awaited=True), awaited=True),
)

INSTALLERS: dict[str, Installer] = {
    "llama_index.core.tools.function_tool": partial(LLAMA_INDEX.hooked, _SEAMS)
}
