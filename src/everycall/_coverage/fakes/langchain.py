"""LangChain's chat models and text models.

A fake's `bind_tools` mostly returns the fake itself, so its calls do not carry the tools. We remember what
was bound to it. Its `with_structured_output` often returns a runnable that never calls it, so we follow that
runnable's calls too.
"""

import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import wraps
from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.calls import OpenCalls
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, Message, Part, Tool, ToolResult

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}

_bound: dict[int, dict[str, Tool]] = {}
"""The tools that have been bound to each living model, by its id: a model is not hashable."""


def is_message(value: object) -> bool:
    base = getattr(sys.modules.get("langchain_core.messages"), "BaseMessage", None)
    return isinstance(base, type) and issubclass(type(value), base)


def read_input(given: Any) -> list[Message]:
    """Read whatever a model's `invoke` takes: text, a prompt value, or messages in any of their forms."""
    if hasattr(type(given), "to_messages"):
        given = given.to_messages()
    return [_message(each) for each in (given if isinstance(given, list | tuple) else [given])]


def _message(message: Any) -> Message:
    if isinstance(message, list | tuple) and len(message) == 2:
        message = {"role": message[0], "content": message[1]}
    if not is_message(message):
        return parts.wire_message(message)
    content = tuple(_content(message))
    if message.type == "tool":
        return Message(
            "tool", (ToolResult(message.tool_call_id, message.name, content, message.status == "error"),)
        )
    return Message(_ROLES.get(message.type) or getattr(message, "role", "user"), content)


def _content(message: Any) -> list[Part]:
    blocks = message.content if isinstance(message.content, list) else [message.content]
    text = parts.texts([block.get("text") if isinstance(block, dict) else block for block in blocks])
    calls = getattr(message, "tool_call_chunks", None) or getattr(message, "tool_calls", ())
    return [*text, *(parts.tool_use(call.get("id"), call["name"], call["args"]) for call in calls)]


def read_reply(results: list[Any]) -> list[Part]:
    """Read messages or their chunks, the generations that hold them, text, or a parsed object."""
    found: list[Part] = []
    for result in results:
        if hasattr(type(result), "model_fields") and "generations" in vars(result):
            result = result.generations[0]
            result = result[0] if isinstance(result, list) else result
        if type(result).__module__.startswith("langchain_core.outputs"):
            result = getattr(result, "message", result.text)
        found += _content(result) if is_message(result) else parts.structured(result)
    return parts.joined(found)


def _tools(given: Iterable[Any]) -> dict[str, Tool]:
    from langchain_core.utils.function_calling import convert_to_openai_tool

    entries = [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in given]
    return {tool.name: tool for tool in parts.wire_tools(entries)}


def _request(model: Any, arguments: Arguments) -> Conversation:
    given = next(arguments[name] for name in ("messages", "input", "prompts") if name in arguments)
    tools = _tools(arguments.get("tools") or ()) or _bound.get(id(model), {})
    output = parts.output_format(arguments.get("response_format"))
    return parts.request(read_input(given), tools.values(), output=output)


def _bind_tools(calls: OpenCalls, wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
    result = wrapped(*args, **kwargs)
    given = args[0] if args else kwargs.get("tools")
    if type(result) is type(model) and isinstance(given, list | tuple):
        if id(result) not in _bound:
            weakref.finalize(result, _bound.pop, id(result), None)
        # A fake takes tools that no real model would. They then show as not offered.
        with suppress(Exception):
            _bound.setdefault(id(result), {}).update(_tools(given))
    return result


def _with_structured_output(
    calls: OpenCalls, wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: Arguments
) -> Any:
    runnable = wrapped(*args, **kwargs)
    kind = type(runnable)
    is_own = kind.__name__ == "RunnableLambda" or not kind.__module__.startswith(("langchain", "unittest"))
    if is_own and hasattr(runnable, "__dict__") and not hasattr(kind, "model_fields"):
        for name in ("invoke", "ainvoke"):
            if hasattr(runnable, name) and name not in vars(runnable):
                vars(runnable)[name] = _followed(calls, getattr(runnable, name), model)
    return runnable


def _followed(calls: OpenCalls, method: Any, model: Any) -> Any:
    return wraps(method)(lambda *args, **kwargs: _INVOKE(calls, method, model, args, kwargs))


_INVOKE = Method(("input",), _request, read_reply)
_METHODS = {
    **dict.fromkeys(("invoke", "ainvoke", "stream", "astream"), _INVOKE),
    **dict.fromkeys(
        ("_generate", "_agenerate", "_stream", "_astream"), Method(("messages",), _request, read_reply)
    ),
}

CHAT_INTERFACE = Interface(
    "langchain_core.language_models.chat_models",
    "BaseChatModel",
    {**_METHODS, "bind_tools": _bind_tools, "with_structured_output": _with_structured_output},
)
TEXT_INTERFACE = Interface("langchain_core.language_models.llms", "BaseLLM", _METHODS)
