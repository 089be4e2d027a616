"""Records in the shapes that the front end reads. A field that is `None` is left out.

A provider's JSON travels as text, so that the browser parses only what the user opens.
"""

import time
from collections.abc import Iterable
from typing import Any

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent, RequestEvent
from everycall._records.runs import Run
from everycall._records.steps import Step

Json = dict[str, Any]

_IN_CONTENT = (
    *("base_url", "max_tokens", "message_count", "request_bytes", "provider_finish_reason"),
    *("parent_span_id", "incomplete", "system_prompt", "text", "reasoning"),
    *("response_id", "server_tool_calls", "other_choices"),
)
_IN_OUTLINE = tuple(
    name
    for name in Attempt.__struct_fields__
    if name not in (*_IN_CONTENT, "run_id", "lost_s", "usage", "tool_calls", "encoded")
)
_IN_STEP = tuple(name for name in Step.__struct_fields__ if name not in ("run_id", "encoded_attributes"))


def timeline(
    run: Run, attempts: Iterable[Json], steps: Iterable[Step], events: Iterable[FallbackEvent]
) -> Json:
    return {
        "run": run.to_dict(),
        "attempts": list(attempts),
        "steps": [
            _fields(step, _IN_STEP) | {"attributes": as_text(step.encoded_attributes)} for step in steps
        ],
        "events": [event.to_dict() for event in events if _says_more_than_its_attempt(event)],
        "now": time.time(),
    }


def outline(attempt: Attempt) -> Json:
    """What the timeline, its search and the charts need."""
    fields = _fields(attempt, _IN_OUTLINE)
    if attempt.usage is not None:
        fields["usage"] = attempt.usage.to_dict()
    if attempt.tool_calls:
        fields["tool_names"] = [call.name for call in attempt.tool_calls]
    return fields


def content(attempt: Attempt) -> Json:
    """The rest of an attempt, but for its messages."""
    encoded = attempt.encoded
    return _fields(attempt, _IN_CONTENT) | {
        "tool_calls": [call.to_dict() for call in attempt.tool_calls],
        "tools": list(map(as_text, encoded.tools)),
        "params": as_text(encoded.params),
        "attributes": as_text(encoded.attributes),
        "rate_limit": as_text(encoded.rate_limit),
    }


def as_text(encoded: bytes) -> str:
    return encoded.decode("utf-8", "replace")


def _fields(record: Attempt | Step, names: Iterable[str]) -> Json:
    return {name: value for name in names if (value := getattr(record, name)) is not None}


def _says_more_than_its_attempt(event: FallbackEvent) -> bool:
    return event.mode != "normal" if isinstance(event, RequestEvent) else event.name != "success"
