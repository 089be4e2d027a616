"""OpenAI's Responses API."""

from msgspec import structs

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    Part,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
)
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api, ProviderError
from everycall._wire.apis import openai_errors, reading, responses_replies
from everycall._wire.apis.blocks.responses import READER
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    leading_system_prompt,
    plain_text,
    raw_items,
    says_something,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, as_list, first, object_in, string
from everycall._wire.apis.responses_replies import LAST_EVENTS
from everycall._wire.apis.writers.responses import WRITER
from everycall._wire.framing import SSE
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "openai.responses"
_EVENTS_WITHOUT_CONTENT = (*LAST_EVENTS, "response.created", "response.queued", "response.in_progress")


def _read_prompt(fields: Fields) -> Prompt:
    messages = raw_items(fields.pop("input", None))
    system = plain_text(fields.pop("instructions", None))
    if not system and messages and memoryview(messages[0])[0] == ord("{"):
        system = leading_system_prompt(messages)
    return Prompt(
        system, messages, raw_items(fields.pop("tools", None)), as_limit(fields.get("max_output_tokens"))
    )


def _write_request(attempt: Attempt) -> Resend:
    is_copy = attempt.system_prompt == leading_system_prompt(resending.items(attempt.encoded.messages) or [])
    instructions = None if is_copy else attempt.system_prompt
    fields = resending.usual_fields(attempt)
    body = resending.body(attempt, **fields, instructions=instructions, input=resending.inputs(attempt))
    return resending.in_openai_style(attempt, "/responses", body)


def _is_content(event: Json) -> bool:
    parts = [event[name] for name in ("delta", "item", "part") if name in event]
    return says_something(parts) if parts else event.get("type") not in _EVENTS_WITHOUT_CONTENT


def _event_from_sdk(chunk: Json) -> Json | None:
    kind = chunk.get("type")
    is_error = kind == "error" and "code" in chunk and "message" in chunk
    return chunk if is_error or (isinstance(kind, str) and kind.startswith("response.")) else None


def _error_event(error: ProviderError) -> bytes:
    # The documented event has the fields at its top, and the SDK raises only where they are under `error`.
    body = openai_errors.ERRORS.body(error)
    return SSE.write({**body["error"], "type": "error", "sequence_number": 1, **body})


# A recorded request, read as a conversation. An item of its input that has no role is read as a block.

_CLIENT_TOOLS = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
_MEDIA = ("input_image", "input_file", "image_generation_call", "computer_screenshot")


def _request_part(item: Object, read: ReadParts) -> Part | None:
    kind = string(item, "type") or ""
    if kind.endswith("_text") and isinstance(item.get("text"), str):
        return Text(item["text"])
    if kind == "reasoning":
        content = item.get("summary"), item.get("content"), item.get("text")
        return reading.reasoning(*content, sealed=first(item, "encrypted_content", "id"))
    if kind in _MEDIA:
        return reading.media(kind, item)
    if kind in ("function_call", "custom_tool_call"):
        return reading.tool_use(string(item, "call_id", "id"), item)
    if kind.endswith("_call_output"):
        return ToolResult(string(item, "call_id"), None, read(item.get("output")))
    if kind.endswith("_call"):
        # Each built-in tool has fields of its own in place of arguments.
        name = kind.removesuffix("_call")
        details = {
            key: value for key, value in item.items() if key not in ("type", "id", "call_id", "status")
        }
        by_provider = name not in _CLIENT_TOOLS
        return ToolUse(string(item, "call_id", "id"), name, reading.as_written(details), by_provider)
    return None


def _request_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type")
    if kind == "namespace":
        return [
            tool for each in as_list(entry.get("tools")) for tool in _request_tools(object_in(each)) or ()
        ]
    if kind in ("function", "custom") and "name" in entry and "input_schema" not in entry:
        return [reading.tool(entry, entry.get("parameters"), kind)]
    return [Tool(kind, kind)] if kind in _CLIENT_TOOLS else None


def _request_settings(params: Object) -> Settings:
    continues = string(params, "previous_response_id", "conversation")
    return Settings(
        output_format=reading.output_format(object_in(params, "text", "format"), "schema"),
        continues=continues or string(object_in(params, "conversation"), "id"),
    )


API = Api(
    name=_NAME,
    routes=(
        Route(
            _NAME, "/responses", ("input", "previous_response_id", "conversation", "prompt", "instructions")
        ),
    ),
    history_field="input",
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(part=_request_part, tools=_request_tools, settings=_request_settings),
    parser=responses_replies.PARSER,
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=lambda reply: (
        "output" in reply and ("parallel_tool_calls" in reply or reply.get("object") == "response")
    ),
    errors=structs.replace(openai_errors.ERRORS, event=_error_event),
    blocks=READER,
    writer=WRITER,
)
