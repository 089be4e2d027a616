"""Reads a mocked SDK call. Its keyword arguments are a request's body, and its result is a reply's."""

from typing import Any

from msgspec import structs

from everycall._coverage.fakes import parts
from everycall._records.conversation import Conversation, Part, ToolUse
from everycall._records.jsontext import dumps
from everycall._wire import conversation
from everycall._wire.parsed import Request
from everycall._wire.replies import read_reply as read_reply_body

_HISTORY = ("messages", "input", "contents")
_INSTRUCTIONS = ("system", "instructions", "system_instruction")
_OUTPUT_CLASS = ("response_format", "text_format", "output_format", "response_model", "response_schema")
_APIS = ("openai.chat", "anthropic.messages", "openai.responses", "gemini.generate", "bedrock.converse")


def read_request(arguments: dict[str, Any]) -> Conversation | None:
    """`None` if these are not the arguments of a call that generates a reply."""
    history: Any = next((arguments[name] for name in _HISTORY if name in arguments), None)
    if type(history) not in (list, tuple, str) or "embed" in str(parts.as_data(arguments.get("model"))):
        return None
    if "messages" not in arguments and "model" not in arguments:
        return None
    # The Gemini SDK takes its settings in one argument, as a dictionary or as an object.
    config = arguments.get("config")
    given = {**(config if isinstance(config, dict) else getattr(config, "__dict__", {})), **arguments}
    settings = conversation.read_settings("other", dumps(parts.as_data({**given, **dict.fromkeys(_HISTORY)})))
    for wanted in map(given.get, _OUTPUT_CLASS):
        if isinstance(wanted, type):
            settings = structs.replace(settings, output_format=parts.output_format(wanted))
    tools = given.get("tools")
    request = parts.request(
        parts.wire_messages(history),
        parts.wire_tools(tools if type(tools) in (list, tuple) else ()),
        system=[_text(given[name]) for name in _INSTRUCTIONS if given.get(name)],
    )
    return structs.replace(request, settings=settings)


def _text(content: object) -> str:
    """Instructions are a string, a list of blocks or a whole message."""
    return "\n".join(
        parts.wire_message(each).text for each in (content if type(content) is list else [content])
    )


def read_reply(results: list[Any]) -> list[Part]:
    """Read a reply, or a stream's events, as each API in turn until one finds something in it."""
    documents = [dumps(parts.as_data(each)) for each in results]
    events = b"".join(b"data: %b\n\n" % each for each in documents)
    for body in (*documents, events) if len(documents) == 1 else (events,):
        for api in _APIS:
            reply = read_reply_body(Request(api=api, streaming=body is events), 200, {}, body, complete=True)
            if reply.text or reply.tool_calls:
                calls = (ToolUse(call.id, call.name, call.arguments) for call in reply.tool_calls)
                return [*parts.texts(reply.text), *calls]
    return []
