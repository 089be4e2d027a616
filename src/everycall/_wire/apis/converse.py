"""Bedrock's Converse."""

from msgspec import Raw

from everycall._records.attempts import Attempt
from everycall._records.conversation import (
    CacheMarker,
    Part,
    Settings,
    Text,
    Tool,
    ToolResult,
)
from everycall._wire import resending
from everycall._wire.answers import Json
from everycall._wire.api import Api
from everycall._wire.apis import bedrock, converse_replies, reading
from everycall._wire.apis.blocks.converse import READER
from everycall._wire.apis.fields import (
    Fields,
    Prompt,
    limit_in,
    plain_text,
    raw_items,
)
from everycall._wire.apis.reading import Object, Reader, ReadParts, object_in, string
from everycall._wire.apis.writers.converse import WRITER
from everycall._wire.decoding import Schema
from everycall._wire.framing import AWS_FRAMES
from everycall._wire.objects import fields_of
from everycall._wire.resending import Resend
from everycall._wire.routes import Route

_NAME = "bedrock.converse"
_TOOLS = Schema(list[Raw])
EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")


def _read_prompt(fields: Fields) -> Prompt:
    tools: list[Raw] = []
    if isinstance(config := fields.get("toolConfig"), dict):
        tools = _TOOLS.read(config.pop("tools", b"[]")) or []
        if not config:
            del fields["toolConfig"]
    limit = limit_in(fields.get("inferenceConfig"), "maxTokens")
    system = fields.pop("system", None)
    blocks = system if isinstance(system, list) else None
    return Prompt(plain_text(system), raw_items(fields.pop("messages", None)), tools, limit, blocks)


def _write_request(attempt: Attempt) -> Resend:
    encoded = attempt.encoded
    tools = {"tools": attempt.tools, **attempt.params.get("toolConfig", {})} if encoded.tools else None
    text = [{"text": attempt.system_prompt}] if attempt.system_prompt else None  # All that format 1 kept.
    system = resending.items(encoded.system) or text
    body = resending.body(
        attempt, system=system, messages=resending.items(encoded.messages), toolConfig=tools
    )
    path = f"/model/{resending.model_in_path(attempt)}/converse{'-stream' if attempt.streaming else ''}"
    return Resend(path, body, resending.BEDROCK_KEY)


def _is_content(event: Json) -> bool:
    is_known = not {"role", "contentBlockIndex", "start", "stopReason", "usage", "metrics"}.isdisjoint(event)
    return not is_known or "delta" in event or bool(event.get("start"))


def _event_from_sdk(chunk: Json) -> Json | None:
    """boto3 gives each event under its name."""
    if len(chunk) != 1:
        return None
    [(name, event)] = chunk.items()
    is_metadata = name == "metadata" and not {"usage", "metrics"}.isdisjoint(fields_of(event))
    return fields_of(event) if name in EVENTS or is_metadata else None


# A recorded request, read as a conversation. A block is known by its one key.


def _request_part(block: Object, read: ReadParts) -> Part | CacheMarker | None:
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


def _request_tools(entry: Object) -> list[Tool | CacheMarker] | None:
    if spec := object_in(entry, "toolSpec"):
        return [reading.tool(spec, object_in(spec, "inputSchema").get("json"))]
    if spec := object_in(entry, "systemTool"):
        return [reading.tool(spec, None, "systemTool", by_provider=True)]
    return [CacheMarker(string(object_in(entry, "cachePoint"), "ttl"))] if "cachePoint" in entry else None


def _request_settings(params: Object) -> Settings:
    wanted = object_in(params, "outputConfig", "textFormat", "structure", "jsonSchema")
    return Settings(
        reading.sampling(object_in(params, "inferenceConfig")),
        reading.output_format(wanted, "schema"),
        string(object_in(params, "toolConfig", "toolChoice", "tool"), "name"),
    )


API = Api(
    name=_NAME,
    routes=(
        Route(_NAME, "/converse", within="/model/", names_model=True),
        Route(_NAME, "/converse-stream", within="/model/", names_model=True, streaming=True),
    ),
    read_prompt=_read_prompt,
    write_request=_write_request,
    conversation=Reader(part=_request_part, tools=_request_tools, settings=_request_settings),
    parser=converse_replies.PARSER,
    framing=AWS_FRAMES,
    is_content=_is_content,
    event_from_sdk=_event_from_sdk,
    errors=bedrock.ERRORS,
    blocks=READER,
    writer=WRITER,
)
