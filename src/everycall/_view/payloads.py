"""Records as the JSON that the page reads, which `typings/viewer.d.ts` describes from the other side.

An attempt comes in two pieces: its outline, with every other of its run, and its details, when the user
opens it. A field that is `None` is left out. A provider's JSON travels as text, which the page only displays.
"""

import time
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import to_builtins

from everycall._records import gaps
from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent, RequestEvent
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._wire import conversation

Json = dict[str, Any]

CONTENT_FIELDS = (
    "system_prompt",
    "text",
    "reasoning",
    "refusal",
    "tool_calls",
    "server_tool_calls",
    "other_choices",
)
"""The fields of an attempt that the page reads as a conversation instead."""
_IN_DETAILS = (
    *("base_url", "max_tokens", "message_count", "request_bytes", "provider_finish_reason"),
    *("parent_span_id", "incomplete", "response_id"),
)
_IN_OUTLINE = tuple(
    name
    for name in Attempt.__struct_fields__
    if name not in (*CONTENT_FIELDS, *_IN_DETAILS, "run_id", "lost_s", "blocks", "reply_redacted", "encoded")
)
_IN_STEP = tuple(name for name in Step.__struct_fields__ if name not in ("run_id", "encoded_attributes"))
_TOOL_CONTENT_CHARS = 16_000_000


def timeline(
    run: Run, attempts: Iterable[Json], steps: Iterable[Step], events: Iterable[FallbackEvent]
) -> Json:
    return {
        "run": run.to_dict() | {"warnings": list(gaps.warnings(run.unrecorded_by))},
        "attempts": list(attempts),
        "steps": steps_of(list(steps)),
        "events": [event.to_dict() for event in events if _says_more_than_its_attempt(event)],
        "now": time.time(),
    }


def steps_of(steps: list[Step]) -> list[Json]:
    """A run with very many tool steps has only the start of each one's arguments and result."""
    texts = [text for step in steps for text in (step.arguments, step.result) if text]
    fits = sum(map(len, texts)) <= _TOOL_CONTENT_CHARS
    limit = _TOOL_CONTENT_CHARS // (1 if fits else len(texts))
    found = [fields_of(step, _IN_STEP) | {"attributes": as_text(step.encoded_attributes)} for step in steps]
    for fields in found:
        for name in ("arguments", "result"):
            if len(fields.get(name, "")) > limit:
                fields[name] = fields[name][:limit] + "…"
    return found


def outline(attempt: Attempt) -> Json:
    """What the timeline, its search and the charts need."""
    fields = fields_of(attempt, _IN_OUTLINE)
    if attempt.refusal:
        fields["has_refusal"] = True
    if attempt.tool_calls:
        fields["tool_names"] = [call.name for call in attempt.tool_calls]
    return fields


def details(attempt: Attempt) -> Json:
    """The rest of an attempt, but for its messages, which the server and a report deliver differently."""
    api, encoded = attempt.api, attempt.encoded
    return fields_of(attempt, _IN_DETAILS) | {
        "system": to_builtins(conversation.read_system(attempt)),
        "replies": to_builtins(conversation.read_replies(attempt)),
        "settings": to_builtins(conversation.read_settings(api, encoded.params)),
        "offered": [_tool_names(api, entry) for entry in encoded.tools],
        "tools": list(map(as_text, encoded.tools)),
        "params": as_text(encoded.params),
        "attributes": as_text(encoded.attributes),
        "rate_limit": as_text(encoded.rate_limit),
    }


def as_text(encoded: bytes) -> str:
    return encoded.decode("utf-8", "replace")


def fields_of(record: Attempt | Step, names: Iterable[str]) -> Json:
    found = {name: value for name in names if (value := getattr(record, name)) is not None}
    return dict(to_builtins(found))


@lru_cache(maxsize=1024)
def _tool_names(api: str, entry: bytes) -> tuple[str, ...]:
    return tuple(tool.name for tool in conversation.read_tools(api, [entry]))


def _says_more_than_its_attempt(event: FallbackEvent) -> bool:
    return event.mode != "normal" if isinstance(event, RequestEvent) else event.name != "success"
