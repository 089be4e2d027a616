"""OpenAI's Chat Completions, and the many servers that speak it."""

import re

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    Message,
    Part,
    Refusal,
    Settings,
    Text,
    Tool,
    ToolResult,
)
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api
from everycall._wire.apis import chat_replies, gemini, hosting, openai_errors, reading
from everycall._wire.apis.blocks.chat import READER
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    as_limit,
    leading_system_prompt,
    raw_items,
    says_something,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, first, object_in, string
from everycall._wire.apis.writers.chat import WRITER
from everycall._wire.objects import fields_of
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "openai.chat"


def _read_prompt(fields: Fields) -> Prompt:
    messages, tools = raw_items(fields.pop("messages", None)), raw_items(fields.pop("tools", None))
    if "functions" in fields:
        tools += raw_items(fields.pop("functions"))
    limit = fields.get("max_completion_tokens")
    return Prompt(
        leading_system_prompt(messages),
        messages,
        tools,
        as_limit(fields.get("max_tokens") if limit is None else limit),
    )


def _write_request(attempt: Attempt) -> Resend:
    fields = resending.usual_fields(attempt) | {"messages": resending.items(attempt.encoded.messages)}
    if all(isinstance(tool, dict) and "name" in tool and "type" not in tool for tool in attempt.tools):
        fields["functions"] = fields.pop("tools")
    path = gemini.vertex_path(attempt) or "/chat/completions"
    return resending.in_openai_style(attempt, path, resending.body(attempt, **fields))


def _choices(fields: Json) -> list[Json] | None:
    """The choices of a reply or chunk, or `None` if the field holds something else."""
    listed = [] if fields.get("choices") is None else fields["choices"]
    if not isinstance(listed, list):
        return None
    choices = list(map(fields_of, listed))
    is_ours = all("delta" in each or "message" in each or "finish_reason" in each for each in choices)
    return choices if is_ours else None


def _is_content(chunk: Json) -> bool:
    choices = _choices(chunk)
    if choices is None or ("choices" not in chunk and chunk.get("object") != "chat.completion.chunk"):
        return True
    return says_something([choice.get(name) for choice in choices for name in ("delta", "text", "message")])


def _event_from_sdk(chunk: Json) -> Json | None:
    # The openai SDK's stream helper wraps each chunk, and then repeats its text in an event of its own.
    if "snapshot" in chunk and chunk.get("type") == "chunk":
        return fields_of(chunk.get("chunk"))
    if chunk.get("type") in ("content.delta", "refusal.delta"):
        return None if chunk.get("delta") else {"choices": []}
    is_chunk = isinstance(chunk.get("choices"), list) or chunk.get("object") == "chat.completion.chunk"
    return chunk if is_chunk and _choices(chunk) is not None else None


def _is_sdk_reply(reply: Json) -> bool:
    is_named = isinstance(reply.get("object"), str) and reply["object"] == "chat.completion"
    has_shape = "choices" in reply and (len(reply) == 1 or "usage" in reply or "object" in reply)
    return (is_named or has_shape) and _choices(reply) is not None


# A recorded request, read as a conversation. Near copies, such as Ollama's and Cohere's, are read here too.


def read_request_message(message: Object, read: ReadParts) -> Message | None:
    if "role" not in message or "parts" in message:
        return None
    role, name = string(message, "role") or "user", string(message, "name", "tool_name")
    content = (*read(first(message, "content", "message")), *read(message.get("images")))
    if role in ("tool", "function"):
        if not content or not all(isinstance(part, ToolResult) for part in content):
            content = (ToolResult(string(message, "tool_call_id"), name, content),)
        return Message("tool", content)
    parts: list[Part] = []
    for key in ("reasoning_content", "reasoning", "reasoning_details", "thinking", "tool_plan"):
        if message.get(key):
            parts.append(reading.reasoning(message[key]))
            break
    parts += content
    if refusal := string(message, "refusal"):
        parts.append(Refusal(refusal))
    parts += read(message.get("tool_calls"))
    if call := object_in(message, "function_call"):
        parts.append(reading.tool_use(None, call))
    return Message(role, tuple(parts), name)


def _request_part(block: Object, read: ReadParts) -> Part | None:
    kind = string(block, "type")
    if kind == "text" and isinstance(block.get("text"), str):
        return Text(block["text"])
    if kind == "refusal" and isinstance(block.get("refusal"), str):
        return Refusal(block["refusal"])
    if kind in ("image_url", "video_url", "input_audio", "file"):
        return reading.media(kind, block)
    if call := object_in(first(block, "function", "custom")):
        return reading.tool_use(string(block, "id"), call)
    return None


def _request_tools(entry: Object) -> list[Tool] | None:
    for kind in ("function", "custom"):
        if spec := object_in(entry, kind):
            return [reading.tool(spec, spec.get("parameters"), kind)]
    return None


def _request_settings(params: Object) -> Settings:
    wanted, choice = (
        object_in(params, "response_format"),
        object_in(first(params, "tool_choice", "function_call")),
    )
    caching = object_in(params, "prompt_cache_options")
    return Settings(
        reading.sampling(params),
        reading.output_format(object_in(wanted, "json_schema") or wanted, "schema"),
        string(object_in(first(choice, "function", "custom")) or choice, "name"),
        cache_ttl=string(caching, "ttl") or string(params, "prompt_cache_retention"),
        caches_only_marked=caching.get("mode") == "explicit",
    )


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/chat/completions"),
        *gemini.vertex_routes(_NAME, "mistralai/", gemini.ERRORS),
        *hosting.invocation_routes(_NAME, hosting.has_messages),
        # Writer's. With a `message`, it is Cohere's.
        Route(_NAME, "/v1/chat", ("messages",), accepts=hosting.has_messages),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(read_request_message, _request_part, _request_tools, _request_settings),
    parser=chat_replies.PARSER,
    is_content=_is_content,
    ends_at_done_mark=True,
    # Perplexity's.
    is_last_event=lambda event: b'"chat.completion.done"' in event.data,
    promises_usage=re.compile(rb'"include_usage"\s*:\s*true').search,
    event_from_sdk=_event_from_sdk,
    is_sdk_reply=_is_sdk_reply,
    errors=openai_errors.ERRORS,
    blocks=READER,
    writer=WRITER,
)
