"""What a chunk or a whole reply means, as an SDK's object or as decoded JSON.

Knowing a shape can only hold a chunk back or find a failure, so whatever is in doubt is left unknown,
and the unknown is content.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from everycall._fallback.errors import BrokenReply, ErrorReply
from everycall._runtime.guard import fault


class Sign(NamedTuple):
    content: bool
    known: bool = True
    """It belongs to an API whose streams have a last event."""
    last: bool = False
    error: object = None
    opens: tuple[object, ...] = ()
    closes: tuple[object, ...] = ()
    """Chat choices that have begun and finished. A stream is whole when none is left open."""


UNKNOWN = Sign(content=True, known=False)
PING = Sign(content=False, known=False)
PREAMBLE = Sign(content=False)
CONTENT = Sign(content=True)
LAST = Sign(content=False, last=True)
DONE = Sign(content=False, known=False, last=True)
"""`[DONE]`, which ends a stream but is no sign that there was an answer."""

_BY_TYPE = {
    "ping": PING,
    "keepalive": PING,
    "message_start": PREAMBLE,
    "content_block_stop": PREAMBLE,
    "message_delta": PREAMBLE,
    "message_stop": LAST,
    "response.created": PREAMBLE,
    "response.queued": PREAMBLE,
    "response.in_progress": PREAMBLE,
    "response.completed": LAST,
    "response.incomplete": LAST,
    "response.done": LAST,
}
_BEDROCK = {
    "messageStart": PREAMBLE,
    "contentBlockDelta": CONTENT,
    "contentBlockStop": PREAMBLE,
    "messageStop": LAST,
}
_ANSWERS = ("choices", "content", "candidates", "data")
_NOT_CONTENT = frozenset({"role", "type", "index", "id", "status", "phase", "obfuscation"})
_PLAIN = frozenset({str, bytes, int, float, bool, list, tuple, type(None)})


def read_chunk(chunk: object) -> Sign:
    if isinstance(chunk, Sign):
        return chunk
    fields = _fields(chunk)
    if not fields:
        return UNKNOWN
    kind = fields.get("type")
    if isinstance(kind, str) and (sign := _typed(kind, fields)):
        return sign
    if _is_error(fields):
        return Sign(False, error=_as_json(fields["error"]))
    if isinstance(choices := fields.get("choices"), list):
        return _chat(choices, fields)
    if fields.get("object") == "chat.completion.chunk":
        return PREAMBLE
    if "candidates" in fields or "usageMetadata" in fields or "promptFeedback" in fields:
        return _gemini(fields)
    if len(fields) == 1:
        [(name, body)] = fields.items()
        if name == "contentBlockStart":
            return CONTENT if _fields(body).get("start") else PREAMBLE
        return _BEDROCK.get(name, UNKNOWN)
    return UNKNOWN


def check_reply(reply: object) -> None:
    """Raise if a whole reply of a known shape is empty or an error, which SDKs return as if it were well."""
    try:
        failure = _failure_in(reply)
    except Exception:
        fault("reading a reply")
        return
    if failure is not None:
        raise failure


def _failure_in(reply: object) -> BrokenReply | None:
    fields = _fields(reply)
    if not fields or not all(_is_blank(fields.get(name)) for name in _ANSWERS):
        return None
    is_model = hasattr(type(reply), "model_dump")
    if (is_model or isinstance(reply, Mapping)) and _is_error(fields):
        return ErrorReply(_as_json(fields["error"]))
    is_empty = (
        ("choices" in fields and ("usage" in fields or "object" in fields or len(fields) == 1))
        or (isinstance(fields.get("object"), str) and fields["object"] == "chat.completion")
        # Anthropic may rightly end a turn with nothing, and Gemini may block a prompt; both say so.
        or (is_model and "stop_sequence" in fields and fields.get("stop_reason", "") is None)
        or (is_model and "candidates" in fields and fields.get("prompt_feedback", "") is None)
    )
    return BrokenReply("The reply had status 200 but no answer in it.") if is_empty else None


def _is_blank(value: object) -> bool:
    """Not `not value`: the user's data may be an array that has no truth."""
    return value is None or (isinstance(value, str | list | dict) and not value)


def _fields(value: object) -> Mapping[Any, Any]:
    if type(value) is dict:
        return value
    if type(value) in _PLAIN:
        return {}
    if isinstance(value, Mapping):
        return value
    fields = getattr(value, "__dict__", {})
    # Pydantic keeps apart the fields that its model does not declare.
    extra = getattr(value, "__pydantic_extra__", None)
    return {**fields, **extra} if extra and isinstance(extra, dict) else fields


def _is_error(fields: Mapping[Any, Any]) -> bool:
    """Whether this has a provider's error, as opposed to data of the user's with a field of that name."""
    error = fields.get("error")
    if _is_blank(error) or error is False:
        return False
    if "choices" in fields or fields.get("type") == "error" or fields.get("object") == "response":
        return True
    others = (value for name, value in fields.items() if name not in ("error", "user_id", "request_id"))
    return "message" in _fields(error) and all(map(_is_blank, others))


def _as_json(error: object) -> object:
    return dict(_fields(error)) or error


def _says_something(value: object, depth: int = 3) -> bool:
    if isinstance(value, list):
        return any(_says_something(item, depth) for item in value)
    if not depth or not (fields := _fields(value)):
        return bool(value)
    return any(_says_something(item, depth - 1) for name, item in fields.items() if name not in _NOT_CONTENT)


def _typed(kind: str, fields: Mapping[Any, Any]) -> Sign | None:
    """Anthropic's and the Responses API's events, and those of the openai SDK's stream helper."""
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind == "error" and ("error" in fields or ("code" in fields and "message" in fields)):
        return Sign(False, error=_as_json(fields.get("error") or fields))
    if kind in ("response.failed", "response.error"):
        error = _fields(fields.get("response")).get("error") or fields.get("error")
        return Sign(False, error=_as_json(error) or kind)
    if kind == "chunk" and "snapshot" in fields:
        return read_chunk(fields.get("chunk"))
    if kind in ("content.delta", "refusal.delta"):
        return UNKNOWN if fields.get("delta") else PING
    if kind in ("content_block_start", "content_block_delta") or kind.startswith("response."):
        parts = [fields[name] for name in ("delta", "content_block", "item", "part") if name in fields]
        return CONTENT if not parts or _says_something(parts) else PREAMBLE
    return None


def _chat(choices: list[Any], fields: Mapping[Any, Any]) -> Sign:
    content, opens, closes = False, [], []
    for choice in map(_fields, choices):
        if not ("delta" in choice or "finish_reason" in choice):
            return UNKNOWN
        index = choice.get("index") if isinstance(choice.get("index"), int) else 0
        said = _says_something([choice.get("delta"), choice.get("text"), choice.get("message")])
        content = content or said
        reason = choice.get("finish_reason")
        if reason == "error":
            return Sign(False, error=_as_json(choice.get("error")) or "finish_reason is error")
        # Snowflake never gives a reason: it leaves the field empty, and ends with the usage.
        if reason or (reason == "" and _fields(fields.get("usage")).get("total_tokens")):
            closes.append(index)
        elif said:
            opens.append(index)
    return Sign(content, opens=tuple(opens), closes=tuple(closes))


def _gemini(fields: Mapping[Any, Any]) -> Sign:
    listed = [] if fields.get("candidates") is None else fields["candidates"]
    if not isinstance(listed, list) or not all(candidates := list(map(_fields, listed))):
        return UNKNOWN
    feedback = _fields(fields.get("prompt_feedback") or fields.get("promptFeedback"))
    last = any(
        part.get(name)
        for part in (feedback, *candidates)
        for name in ("finish_reason", "finishReason", "block_reason", "blockReason")
    )
    if not last and not all("content" in candidate for candidate in candidates):
        return UNKNOWN
    return Sign(_says_something([candidate.get("content") for candidate in candidates]), last=last)
