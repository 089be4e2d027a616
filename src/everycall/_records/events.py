"""Fallback events: one class a name, so that an event of one name always has the same fields."""

from everycall._records.base import Record


class FallbackEvent(Record, frozen=True, kw_only=True):
    """The fields that every event has. docs/reference/fallback-events.md lists the rest."""

    name: str
    leg: str
    model: str
    fallback: str
    call_id: str
    run_id: str | None
    step_id: str | None
    streaming: bool
    at: float


class RequestEvent(FallbackEvent, frozen=True, kw_only=True):
    attempt: int
    mode: str


class EndEvent(FallbackEvent, frozen=True, kw_only=True):
    attempt: int
    duration_s: float


class ErrorEvent(EndEvent, frozen=True, kw_only=True):
    error: str
    error_type: str
    status: int | None


class RetryEvent(FallbackEvent, frozen=True, kw_only=True):
    attempt: int
    delay_s: float
    error_type: str


class AbandonStreamRetryEvent(FallbackEvent, frozen=True, kw_only=True):
    attempt: int
    abandon_reason: str


class DegradeEvent(FallbackEvent, frozen=True, kw_only=True):
    reason: str
    degrade_from: str
    degrade_to: str
    cooldown_seconds: float
    cooldown_remaining_s: float
    error: str


class RecoverEvent(FallbackEvent, frozen=True, kw_only=True):
    down_s: float


EVENT_TYPES: dict[str, type[FallbackEvent]] = {
    "request": RequestEvent,
    "success": EndEvent,
    "cancel": EndEvent,
    "reject": EndEvent,
    "error": ErrorEvent,
    "retry": RetryEvent,
    "abandon_stream_retry": AbandonStreamRetryEvent,
    "degrade": DegradeEvent,
    "recover": RecoverEvent,
}
