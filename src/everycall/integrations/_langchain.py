"""LangGraph's nodes and LangChain's tools."""

from functools import partial
from typing import Any

from everycall._runtime.imports import Installer
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Work, named_instance, note_tool_error, stepping

LANGGRAPH = Framework("langgraph", "1.3")
LANGCHAIN = Framework("langchain-core", "1.9")


def _node(instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work | None:
    name = first_argument(args, kwargs, "task").name
    return None if name == "__start__" else Work(name)


def _swallowed(wrapped: Any, instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with LANGCHAIN.reading():
        note_tool_error(first_argument(args, kwargs, "e"))
    return wrapped(*args, **kwargs)


_NODES = (
    HookPoint("_runner.run_with_retry", stepping(LANGGRAPH, "node", _node, awaited=False), reads=("task",)),
    HookPoint(
        "_runner.arun_with_retry",
        stepping(LANGGRAPH, "node", _node, awaited=True),
        awaited=True,
        reads=("task",),
    ),
)
_TOOLS = (
    HookPoint("BaseTool.run", stepping(LANGCHAIN, "tool", named_instance, awaited=False)),
    HookPoint("BaseTool.arun", stepping(LANGCHAIN, "tool", named_instance, awaited=True), awaited=True),
    HookPoint("_handle_tool_error", _swallowed, reads=("e",)),
    HookPoint("_handle_validation_error", _swallowed, reads=("e",)),
)

INSTALLERS: dict[str, Installer] = {
    "langgraph.pregel": partial(LANGGRAPH.hooked, _NODES),
    "langchain_core.tools.base": partial(LANGCHAIN.hooked, _TOOLS),
}
