"""LangGraph's nodes and LangChain's tools."""

from typing import Any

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


INSTALLERS = {
    "langgraph.pregel": LANGGRAPH.installer(
        stepping(LANGGRAPH, "_runner.run_with_retry", "node", _node, reads=("task",)),
        stepping(LANGGRAPH, "_runner.arun_with_retry", "node", _node, awaited=True, reads=("task",)),
    ),
    "langchain_core.tools.base": LANGCHAIN.installer(
        stepping(LANGCHAIN, "BaseTool.run", "tool", named_instance),
        stepping(LANGCHAIN, "BaseTool.arun", "tool", named_instance, awaited=True),
        HookPoint("_handle_tool_error", _swallowed, reads=("e",)),
        HookPoint("_handle_validation_error", _swallowed, reads=("e",)),
    ),
}
