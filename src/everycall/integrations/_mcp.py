"""The tool calls of an MCP client.

A framework offers a server's tool as a tool of its own, by the same name or with a prefix. The call then has
that tool's step and no second one, and a failure that the server reports is that step's.
"""

from typing import Any

from everycall._runtime.endings import WAITING
from everycall._runtime.steps import current
from everycall.integrations._frameworks import Framework, HookPoint, first_argument
from everycall.integrations._units import Unit, Work, current_unit, stepping, unwrapped, when_recording

MCP = Framework("mcp", "2.4")


def _tool(client: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
    arguments = args[1] if len(args) > 1 else kwargs.get("arguments")
    return Work(first_argument(args, kwargs, "name"), None, lambda: arguments or {})


def _content(result: Any) -> object:
    return (
        unwrapped(result.content)
        if result.content
        else _field(result, "structured_content", "structuredContent")
    )


def _field(result: object, name: str, name_in_version_1: str) -> object:
    return getattr(result, name if hasattr(result, name) else name_in_version_1, None)


def _note_failure(tool: Unit, result: object) -> None:
    if _field(result, "is_error", "isError"):
        tool.fail(None, _content(result))


def _settle(tool: Unit, result: object) -> None:
    if type(result).__name__ == "InputRequiredResult":
        tool.ending = WAITING
    tool.keep_result(_content(result) if hasattr(result, "content") else result)
    _note_failure(tool, result)


def _has_step(tool_name: object) -> bool:
    step = current()
    if step is None or step.kind != "tool" or step.ending is not None:
        return False
    return _letters(step.name).endswith(_letters(str(tool_name)))


def _letters(name: str) -> str:
    """Frameworks change a name's case and separators."""
    return "".join(filter(str.isalnum, name)).lower()


def _call_tool(path: str) -> HookPoint:
    point = stepping(MCP, path, "tool", _tool, awaited=True, reads=("name", "arguments"), settle=_settle)

    async def wrapper(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _has_step(args[0] if args else kwargs.get("name")):
            return await point.wrapper(wrapped, client, args, kwargs)
        result = await wrapped(*args, **kwargs)
        if tool := current_unit("tool"):
            with MCP.reading():
                _note_failure(tool, result)
        return result

    return point._replace(wrapper=when_recording(wrapper))


INSTALLERS = {
    "mcp.client.session": MCP.installer(_call_tool("ClientSession.call_tool")),
    "mcp.client.client": MCP.installer(_call_tool("Client.call_tool")),
}
