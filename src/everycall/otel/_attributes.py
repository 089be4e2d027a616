"""Names and attributes, after semantic-conventions-genai 0.1.

The names are spelt out, since the constants in opentelemetry-semantic-conventions are older. A span has a
bounded number of attributes, and the vital ones come last, because a span limit drops the earliest.
Usage is on the call alone.
"""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from msgspec import structs

from everycall._records.attempts import Attempt, Choice, Encoded, Usage
from everycall._records.events import FallbackEvent
from everycall._records.jsontext import dumps
from everycall._records.steps import Step
from everycall._records.totals import total
from everycall._wire import conversation
from everycall._wire.apis.registry import api_named
from everycall._wire.hosts import DEFAULT_PORTS

Attributes = dict[str, Any]

MAX_OWN_ATTRIBUTES = 32
MAX_TEXT = 4096

USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read.input_tokens",
    "cache_write_tokens": "cache_write.input_tokens",
    "reasoning_tokens": "reasoning.output_tokens",
}
_STEP_OPERATIONS = {"agent": "invoke_agent", "tool": "execute_tool"}
_PROVIDERS = {"aws": "aws.bedrock", "azure": "azure.ai.openai", "moonshotai": "moonshot_ai", "x-ai": "x_ai"}


def encodable(text: str, limit: int = MAX_TEXT) -> str:
    """`text` cut to `limit`, without lone surrogates: one would make protobuf refuse a whole batch."""
    return text[:limit].encode("utf-8", "replace").decode()


def _sendable(found: Mapping[str, object]) -> Attributes:
    """Without the unknown values, and with the rest in a form that OTLP can carry."""
    return {encodable(name): _value(value) for name, value in found.items() if value is not None}


def _value(value: object) -> object:
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, tuple):
        return tuple(map(encodable, value))
    return encodable(value if isinstance(value, str) else dumps(value).decode())


def step_name(step: Step) -> str:
    if step.kind in ("step", step.name):
        return encodable(step.name)
    return encodable(f"{_STEP_OPERATIONS.get(step.kind, step.kind)} {step.name}")


def call_name(attempt: Attempt) -> str:
    return encodable(f"{operation(attempt)} {attempt.model or ''}".strip())


def operation(attempt: Attempt) -> str:
    """A manual attempt has no API to go by, and is taken for a chat."""
    return "chat" if attempt.source == "manual" else api_named(attempt.api).operation


def _context(record: Step | Attempt) -> Attributes:
    """Where in the program the record belongs: its run, session and turn, and the user's own attributes."""
    own = itertools.islice(record.attributes.items(), MAX_OWN_ATTRIBUTES)
    return {f"everycall.attributes.{name}": value for name, value in own} | {
        "gen_ai.conversation.id": record.session_id,
        "everycall.turn_id": record.turn_id,
        "everycall.task_id": record.task_id,
        "everycall.platform": record.platform,
        "everycall.aux_task": record.aux_task,
        "everycall.run_id": record.run_id,
    }


def error_type(record: Step | Attempt) -> str | None:
    if record.outcome != "error":
        return None
    status = record.status if isinstance(record, Attempt) else None
    return encodable(record.error_type or (str(status) if status and status >= 300 else "_OTHER"))


def of_step(step: Step) -> Attributes:
    found = _context(step) | {
        "everycall.step_id": step.id,
        "everycall.step_kind": step.kind,
        "everycall.outcome": step.outcome,
        "error.type": error_type(step),
    }
    if step.kind in _STEP_OPERATIONS:
        found["gen_ai.operation.name"] = _STEP_OPERATIONS[step.kind]
        found[f"gen_ai.{step.kind}.name"] = step.name
    return _sendable(found)


def of_model(attempt: Attempt) -> Attributes:
    """What spans and metrics share. None of it is an id, so it is fit to group by."""
    return _sendable(
        _server(attempt)
        | {
            "gen_ai.operation.name": operation(attempt),
            "gen_ai.provider.name": _provider(attempt),
            "gen_ai.request.model": attempt.model,
            "gen_ai.response.model": attempt.response_model,
        }
    )


def _server(attempt: Attempt) -> Attributes:
    with suppress(ValueError):
        url = urlsplit(attempt.base_url or "")
        port = url.port or DEFAULT_PORTS.get(url.scheme)
        return {"server.address": url.hostname, "server.port": port}
    return {}


def _provider(attempt: Attempt) -> str:
    if attempt.provider == "google":
        return "gcp.gemini" if "generativelanguage" in (attempt.base_url or "") else "gcp.vertex_ai"
    return _PROVIDERS.get(attempt.provider or "", attempt.provider or "unknown")


def first_chunk_s(attempts: Sequence[Attempt]) -> float | None:
    """From the start of the call, failed attempts and back-off included, to the first chunk of a stream."""
    for attempt in attempts:
        if attempt.streaming and attempt.first_chunk_s is not None and (attempt.status or 200) < 300:
            return attempt.started_at - attempts[0].started_at + attempt.first_chunk_s
    return None


def counts(usage: Usage) -> dict[str, int]:
    """The reported counts, by the conventions' names."""
    return {USAGE[name]: count for name, count in usage.to_dict().items() if count is not None}


def of_call(attempts: Sequence[Attempt]) -> Attributes:
    """The call is described by its last attempt. Usage and cost are those of all its attempts."""
    last, totals = attempts[-1], total(attempts)
    reasons = tuple(filter(None, (last.finish_reason, *(each.finish_reason for each in last.other_choices))))
    priced = any(attempt.cost_usd is not None for attempt in attempts)
    return _sendable(
        _context(last)
        | {f"gen_ai.request.{name}": value for name, value in last.params.items()}
        | {
            "gen_ai.request.max_tokens": last.max_tokens,
            "gen_ai.request.stream": last.streaming or None,
            "gen_ai.response.id": last.response_id,
            "gen_ai.response.finish_reasons": reasons or None,
            "gen_ai.response.time_to_first_chunk": first_chunk_s(attempts),
            "everycall.api": last.api,
            "everycall.source": last.source,
            "everycall.leg": last.leg,
            "everycall.message_count": last.message_count,
            "everycall.attempts": len(attempts),
            "everycall.unknown_usage": totals.unknown_usage or None,
            "everycall.unpriced": totals.unpriced or None,
            "everycall.cost_usd": totals.cost_usd if priced else None,
            "everycall.outcome": last.outcome,
            "error.type": error_type(last),
            "everycall.step_id": last.step_id,
            "everycall.call_id": last.call_id,
        }
        | of_model(last)
        | {f"gen_ai.usage.{name}": count for name, count in counts(totals.usage).items()}
    )


def of_attempt(attempt: Attempt) -> Attributes:
    """No `gen_ai.*` name, so that no back end takes an attempt for one more call."""
    return _sendable(
        _server(attempt)
        | {
            "everycall.model": attempt.model,
            "everycall.leg": attempt.leg,
            "everycall.source": attempt.source,
            "everycall.provider_request_id": attempt.provider_request_id,
            "everycall.outcome": attempt.outcome,
            "error.type": error_type(attempt),
            "http.response.status_code": attempt.status,
            "http.request.resend_count": attempt.retry_count,
            "everycall.run_id": attempt.run_id,
            "everycall.call_id": attempt.call_id,
            "everycall.attempt_id": attempt.id,
        }
    )


def of_events(first: FallbackEvent) -> Attributes:
    """For the span that holds the events of a call that made no request."""
    return _sendable({"everycall.run_id": first.run_id, "everycall.call_id": first.call_id})


def of_event(event: FallbackEvent, content: bool) -> Attributes:
    left_out = {"name", "at", "run_id", "step_id", "call_id"} | (set() if content else {"error"})
    return _sendable({name: value for name, value in event.to_dict().items() if name not in left_out})


def without_content(attempt: Attempt) -> Attempt:
    """An attempt made small, to hold until its call is sent. Its `params` become the sampling settings."""
    sampling = conversation.read_settings(attempt.api, attempt.encoded.params).sampling
    encoded = Encoded(params=dumps(sampling), attributes=attempt.encoded.attributes)
    error = attempt.error and attempt.error[:MAX_TEXT]
    texts = dict.fromkeys(("system_prompt", "text", "reasoning", "refusal"))
    lists = dict.fromkeys(("tool_calls", "server_tool_calls", "blocks"), ())
    choices = tuple(Choice(finish_reason=choice.finish_reason) for choice in attempt.other_choices)
    return structs.replace(attempt, error=error, encoded=encoded, other_choices=choices, **texts, **lists)
