"""LlamaIndex's function tools."""

from typing import Any

from everycall.integrations._frameworks import Framework
from everycall.integrations._units import Work, stepping

LLAMA_INDEX = Framework("llama-index-core", "0.14")


def _tool(tool: Any, args: object, kwargs: object) -> Work:
    return Work(tool.metadata.name or "tool", tool)


INSTALLERS = {
    "llama_index.core.tools.function_tool": LLAMA_INDEX.installer(
        stepping(LLAMA_INDEX, "FunctionTool.call", "tool", _tool),
        stepping(LLAMA_INDEX, "FunctionTool.acall", "tool", _tool, awaited=True),
    )
}
