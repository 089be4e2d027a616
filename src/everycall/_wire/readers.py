"""How each API writes messages, tools and settings. `reading.Reader` states the contract."""

from everycall._records.conversation import (
    CacheMarker,
    Message,
    Part,
    Refusal,
    Settings,
    Text,
    Tool,
    ToolResult,
    ToolUse,
    Unknown,
)
from everycall._wire import reading
from everycall._wire.reading import Object, Reader, ReadParts, as_list, first, object_in, string

# OpenAI's Chat Completions, and its near copies such as Ollama's and Cohere's.


def _chat_message(message: Object, read: ReadParts) -> Message | None:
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


def _chat_part(block: Object, read: ReadParts) -> Part | None:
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


def _chat_tools(entry: Object) -> list[Tool] | None:
    for kind in ("function", "custom"):
        if spec := object_in(entry, kind):
            return [reading.tool(spec, spec.get("parameters"), kind)]
    return None


def _chat_settings(params: Object) -> Settings:
    wanted, choice = (
        object_in(params, "response_format"),
        object_in(first(params, "tool_choice", "function_call")),
    )
    return Settings(
        reading.sampling(params),
        reading.output_format(object_in(wanted, "json_schema") or wanted, "schema"),
        string(object_in(first(choice, "function", "custom")) or choice, "name"),
    )


CHAT = Reader(_chat_message, _chat_part, _chat_tools, _chat_settings)

# OpenAI's Responses. An item of its input that has no role is read as a block.

_RESPONSES_CLIENT_TOOLS = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch")
_RESPONSES_MEDIA = ("input_image", "input_file", "image_generation_call", "computer_screenshot")


def _responses_part(item: Object, read: ReadParts) -> Part | None:
    kind = string(item, "type") or ""
    if kind.endswith("_text") and isinstance(item.get("text"), str):
        return Text(item["text"])
    if kind == "reasoning":
        content = item.get("summary"), item.get("content"), item.get("text")
        return reading.reasoning(*content, sealed=first(item, "encrypted_content", "id"))
    if kind in _RESPONSES_MEDIA:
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
        by_provider = name not in _RESPONSES_CLIENT_TOOLS
        return ToolUse(string(item, "call_id", "id"), name, reading.as_written(details), by_provider)
    return None


def _responses_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type")
    if kind == "namespace":
        return [
            tool for each in as_list(entry.get("tools")) for tool in _responses_tools(object_in(each)) or ()
        ]
    if kind in ("function", "custom") and "name" in entry and "input_schema" not in entry:
        return [reading.tool(entry, entry.get("parameters"), kind)]
    return [Tool(kind, kind)] if kind in _RESPONSES_CLIENT_TOOLS else None


def _responses_settings(params: Object) -> Settings:
    continues = string(params, "previous_response_id", "conversation")
    return Settings(
        output_format=reading.output_format(object_in(params, "text", "format"), "schema"),
        continues=continues or string(object_in(params, "conversation"), "id"),
    )


RESPONSES = Reader(part=_responses_part, tools=_responses_tools, settings=_responses_settings)

# Anthropic's Messages.

_ANTHROPIC_CLIENT_TOOLS = ("bash_", "text_editor_", "computer_", "memory_")


def _anthropic_part(block: Object, read: ReadParts) -> Part | None:
    kind = string(block, "type") or ""
    if kind in ("thinking", "redacted_thinking"):
        return reading.reasoning(block.get("thinking"), sealed=first(block, "signature", "data"))
    if kind.endswith("tool_use"):
        return reading.tool_use(string(block, "id"), block, by_provider=kind != "tool_use")
    if kind.endswith("tool_result"):
        failed = block.get("is_error") is True
        return ToolResult(string(block, "tool_use_id"), None, read(block.get("content")), failed)
    # A document of plain text stays whole, as an unknown block, so that its text can be read.
    if kind in ("image", "document") and object_in(block, "source").get("type") not in ("text", "content"):
        return reading.media(kind, block)
    return None


def _anthropic_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type") or "function"
    if "input_schema" in entry or (kind.startswith(_ANTHROPIC_CLIENT_TOOLS) and "name" in entry):
        return [reading.tool(entry, entry.get("input_schema"), kind)]
    return None


def _anthropic_settings(params: Object) -> Settings:
    wanted = object_in(params, "output_config", "format") or object_in(params, "output_format")
    return Settings(output_format=reading.output_format(wanted, "schema"), cache=reading.cache_marker(params))


MESSAGES = Reader(part=_anthropic_part, tools=_anthropic_tools, settings=_anthropic_settings)

# Gemini's generateContent, which takes either spelling of a field.

_GEMINI_TOOLS = ("google", "codeexecution", "urlcontext", "filesearch", "retrieval", "enterprise", "mcp")
_GEMINI_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_GEMINI_SCHEMAS = ("responseSchema", "response_schema", "responseJsonSchema", "response_json_schema")


def _gemini_message(message: Object, read: ReadParts) -> Message | None:
    return Message(string(message, "role") or "user", read(message["parts"])) if "parts" in message else None


def _gemini_part(part: Object, read: ReadParts) -> Part | None:
    if "type" in part:
        return None
    signature = first(part, "thoughtSignature", "thought_signature")
    if isinstance(text := part.get("text"), str):
        return reading.reasoning(text, sealed=signature) if part.get("thought") else Text(text)
    if call := object_in(first(part, "functionCall", "function_call")):
        return reading.tool_use(string(call, "id"), call)
    if result := object_in(first(part, "functionResponse", "function_response")):
        parts = (*reading.json_result(result.get("response")), *read(result.get("parts")))
        failed = bool(object_in(result, "response").get("error"))
        return ToolResult(string(result, "id"), string(result, "name"), parts, failed)
    if call := object_in(first(part, "toolCall", "tool_call")):
        name = string(call, "toolType", "tool_type")
        return ToolUse(string(call, "id"), name, reading.json_text(call.get("args")), by_provider=True)
    if result := object_in(first(part, "toolResponse", "tool_response")):
        return ToolResult(string(result, "id"), None, reading.json_result(result.get("response")))
    if file := object_in(first(part, *_GEMINI_MEDIA)):
        return reading.media(string(file, "mimeType", "mime_type") or "file", file)
    return reading.reasoning(sealed=signature) if signature and len(part) == 1 else None


def _gemini_tools(entry: Object) -> list[Tool] | None:
    declared = as_list(first(entry, "functionDeclarations", "function_declarations"))
    tools = [
        reading.tool(spec, first(spec, "parameters", "parametersJsonSchema", "parameters_json_schema"))
        for spec in map(object_in, declared)
    ]
    # Each of Gemini's own tools is a key, such as `googleSearch`.
    own = [key for key in entry if key.replace("_", "").lower().startswith(_GEMINI_TOOLS)]
    return [*tools, *(Tool(key, key, by_provider=True) for key in own)] or None


def _gemini_settings(params: Object) -> Settings:
    config = object_in(first(params, "generationConfig", "generation_config"))
    tool_config = object_in(first(params, "toolConfig", "tool_config"))
    calling = object_in(first(tool_config, "functionCallingConfig", "function_calling_config"))
    allowed = as_list(first(calling, "allowedFunctionNames", "allowed_function_names"))
    is_forced = calling.get("mode") == "ANY" and len(allowed) == 1
    return Settings(
        reading.sampling(config),
        reading.output_format(config, *_GEMINI_SCHEMAS),
        reading.json_text(allowed[0]) if is_forced else None,
        string(params, "cachedContent", "cached_content"),
    )


GENERATE = Reader(_gemini_message, _gemini_part, _gemini_tools, _gemini_settings)

# Gemini's Interactions. Its `function_call` steps are written as Responses writes them.


def _interactions_message(step: Object, read: ReadParts) -> Message | None:
    role = {"user_input": "user", "model_output": "assistant"}.get(string(step, "type") or "")
    return None if role is None else Message(role, read(step.get("content")))


def _interactions_part(step: Object, read: ReadParts) -> Part | None:
    kind = string(step, "type") or ""
    if kind == "thought":
        return reading.reasoning(step.get("summary"), sealed=step.get("signature"))
    if kind.endswith("_result") and "call_id" in step:
        result = step.get("result")
        parts = read(result) if isinstance(result, list) else reading.json_result(result)
        return ToolResult(string(step, "call_id"), string(step, "name"), parts, step.get("is_error") is True)
    return None


def _interactions_settings(params: Object) -> Settings:
    return Settings(continues=string(params, "previous_interaction_id"))


INTERACTIONS = Reader(_interactions_message, _interactions_part, settings=_interactions_settings)

# Bedrock's Converse. A block is known by its one key.


def _converse_part(block: Object, read: ReadParts) -> Part | CacheMarker | None:
    if len(block) != 1:
        return None
    [(kind, value)] = block.items()
    if kind in ("text", "json"):
        return Text(reading.json_text(value) or "")
    if not isinstance(value, dict):
        return None
    if kind == "toolUse":
        by_provider = value.get("type") == "server_tool_use"
        return reading.tool_use(string(value, "toolUseId"), value, by_provider=by_provider)
    if kind == "toolResult":
        failed = value.get("status") == "error"
        return ToolResult(string(value, "toolUseId"), None, read(value.get("content")), failed)
    if kind == "reasoningContent":
        thought = object_in(value, "reasoningText")
        return reading.reasoning(thought, sealed=thought.get("signature") or value.get("redactedContent"))
    if kind == "guardContent" and (text := string(object_in(value, "text"), "text")):
        return Text(text)
    if kind == "cachePoint":
        return CacheMarker(string(value, "ttl"))
    is_media = kind in ("image", "document", "video", "audio") and "text" not in object_in(value, "source")
    return reading.media(kind, value) if is_media else None


def _converse_tools(entry: Object) -> list[Tool | CacheMarker] | None:
    if spec := object_in(entry, "toolSpec"):
        return [reading.tool(spec, object_in(spec, "inputSchema").get("json"))]
    if spec := object_in(entry, "systemTool"):
        return [reading.tool(spec, None, "systemTool", by_provider=True)]
    return [CacheMarker(string(object_in(entry, "cachePoint"), "ttl"))] if "cachePoint" in entry else None


def _converse_settings(params: Object) -> Settings:
    wanted = object_in(params, "outputConfig", "textFormat", "structure", "jsonSchema")
    return Settings(
        reading.sampling(object_in(params, "inferenceConfig")),
        reading.output_format(wanted, "schema"),
        string(object_in(params, "toolConfig", "toolChoice", "tool"), "name"),
    )


CONVERSE = Reader(part=_converse_part, tools=_converse_tools, settings=_converse_settings)

# What no API claims: the messages and tools of manual attempts, and the bodies of other endpoints.


def _plain_message(message: Object, read: ReadParts) -> Message | None:
    kind = string(message, "type")
    if kind in ("system", "human", "ai", "tool") and "content" in message:  # As LangChain writes them.
        return _chat_message({**message, "role": kind}, read)
    if kind is None and len(message) > 1:
        # The fields of a request's body. Reading it as a block would show one of them and hide the rest.
        return Message("user", (Unknown(None, reading.as_written(message)),))
    return None


def _plain_part(block: Object, read: ReadParts) -> Part | None:
    kind = string(block, "type")
    if (
        "name" in block
        and ("arguments" in block or "args" in block)
        and kind in (None, "function", "tool_call")
    ):
        return reading.tool_use(string(block, "id"), block)
    if kind in ("audio", "video") or "sha256" in block:
        return reading.media(kind or "file", block)
    return None


def _plain_tools(entry: Object) -> list[Tool] | None:
    kind = string(entry, "type") or ("function" if "name" in entry else next(iter(entry), "function"))
    by_provider = kind not in ("function", "custom")
    schema = first(entry, "parameters", "input_schema", "inputSchema")
    return (
        [reading.tool(entry, schema, kind, by_provider=by_provider)]
        if by_provider or "name" in entry
        else None
    )


PLAIN = Reader(_plain_message, _plain_part, _plain_tools)
"""Asked last, whatever the attempt's API."""

READERS = {
    "openai.chat": CHAT,
    "openai.responses": RESPONSES,
    "anthropic.messages": MESSAGES,
    "bedrock.converse": CONVERSE,
    "gemini.generate": GENERATE,
    "gemini.interactions": INTERACTIONS,
}
