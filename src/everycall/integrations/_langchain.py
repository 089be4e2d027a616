"""LangGraph's nodes and named agents, and LangChain's tools."""

from typing import Any

from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Unit, Work, note_tool_error, stepping, streaming

LANGGRAPH = Framework("langgraph", "1.3")
LANGCHAIN = Framework("langchain-core", "1.9")

_UNNAMED_GRAPH = "LangGraph"


def _thread_id(config: Any) -> object:
    """LangGraph takes it from the top of a config as well as from its `configurable`."""
    config = config or {}
    return (config.get("configurable") or {}).get("thread_id", config.get("thread_id"))


def _agent(graph: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work | None:
    if graph.name in (None, _UNNAMED_GRAPH):
        return None
    given = _thread_id(args[1] if len(args) > 1 else kwargs.get("config"))
    return Work(graph.name, session_id=_thread_id(graph.config) if given is None else given)


def _node(instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work | None:
    task = first_argument(args, kwargs, "task")
    return None if task.name == "__start__" else Work(task.name, session_id=_thread_id(task.config))


def _tool(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    def arguments() -> object:
        given = first_argument(args, kwargs, "tool_input")
        return tool._filter_injected_args(given) if isinstance(given, dict) else given  # noqa: SLF001

    return Work(tool.name, tool, arguments)


def _settle_tool(tool: Unit, result: Any) -> None:
    if type(result).__name__ != "ToolMessage":
        tool.keep_result(result)
        return
    tool.keep_result(result.content)
    if result.status == "error":
        tool.fail(None, result.content)


def _swallowed(wrapped: Any, instance: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with LANGCHAIN.reading():
        note_tool_error(first_argument(args, kwargs, "e"))
    return wrapped(*args, **kwargs)


INSTALLERS = {
    "langgraph.pregel": LANGGRAPH.installer(
        streaming(LANGGRAPH, "Pregel.stream", "agent", _agent, reads=("config",)),
        streaming(LANGGRAPH, "Pregel.astream", "agent", _agent, reads=("config",)),
        stepping(LANGGRAPH, "_runner.run_with_retry", "node", _node, reads=("task",)),
        stepping(LANGGRAPH, "_runner.arun_with_retry", "node", _node, awaited=True, reads=("task",)),
    ),
    "langchain_core.tools.base": LANGCHAIN.installer(
        stepping(LANGCHAIN, "BaseTool.run", "tool", _tool, settle=_settle_tool),
        stepping(LANGCHAIN, "BaseTool.arun", "tool", _tool, awaited=True, settle=_settle_tool),
        HookPoint("_handle_tool_error", _swallowed, reads=("e",)),
        HookPoint("_handle_validation_error", _swallowed, reads=("e",)),
    ),
}
