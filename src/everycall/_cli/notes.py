"""What `show` says of a record, in a few words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everycall._cli.terminal import outcome_style, shorten
from everycall._records import events as kinds
from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall._records.formats import format_seconds
from everycall._records.steps import Step
from everycall._records.tables import Cell, Style

_LONGEST = 50


def _ending(record: Step | Attempt, status: int | None = None) -> list[Cell]:
    if record.outcome == "ok":
        return []
    kind = None if record.error_type == f"http_{status}" else record.error_type
    words = [record.outcome, *(shorten(str(each), _LONGEST) for each in (status, kind) if each)]
    return [Cell(" ".join(words), outcome_style(record.outcome))]


def of_step(step: Step) -> list[Cell]:
    found = _ending(step)
    if step.kind == "turn" and step.session_id:
        found.append(Cell(f"session {shorten(step.session_id, _LONGEST)}", "faint"))
    return found


def attempt_style(attempt: Attempt) -> Style:
    if attempt.outcome != "ok":
        return outcome_style(attempt.outcome)
    return "side" if attempt.aux_task else ""


def of_attempt(attempt: Attempt, previous: Attempt | None) -> list[Cell]:
    """`previous` is the attempt before this one in its call."""
    has_bad_status = attempt.status is not None and attempt.status >= 300
    found = _ending(attempt, attempt.status if has_bad_status else None)
    if attempt.streaming and attempt.status and not has_bad_status:
        broken = attempt.outcome == "error"
        found.append(Cell("broken stream", "bad") if broken else Cell("stream", "faint"))
    if attempt.retry_count:
        waited = previous and previous.ended_at and max(attempt.started_at - previous.ended_at, 0.0)
        after = f" after {format_seconds(waited)}" if waited else ""
        found.append(Cell(f"retry {attempt.retry_count}{after}", "odd"))
    if attempt.leg:
        found.append(Cell(f"leg {shorten(attempt.leg, _LONGEST)}", "move"))
    if attempt.aux_task:
        found.append(Cell(f"aux {shorten(attempt.aux_task, _LONGEST)}", "side"))
    if attempt.source not in SPEND_SOURCES:
        found.append(Cell(attempt.source, "side"))
    if attempt.refusal is not None:
        found.append(Cell("the model refused", "odd"))
    elif attempt.finish_reason in ("length", "content_filter"):
        found.append(Cell(f"stopped by {attempt.finish_reason}", "odd"))
    if attempt.late_reply:
        found.append(Cell("fetched later", "faint"))
    if attempt.unpriced_fees:
        found.append(Cell(f"no price for {shorten(' '.join(attempt.unpriced_fees), _LONGEST)}", "odd"))
    if attempt.incomplete:
        found.append(Cell(attempt.incomplete, "odd"))
    for verb, calls in (("provider ran", attempt.server_tool_calls), ("calls", attempt.tool_calls)):
        if calls:
            found.append(Cell(f"{verb} {shorten(' '.join(call.name for call in calls), _LONGEST)}"))
    return found


def of_caller(attempt: Attempt, previous: Attempt | None) -> list[Cell]:
    """A retry from the same line does not repeat it."""
    if attempt.caller is None or (previous and previous.caller == attempt.caller):
        return []
    return [Cell(shorten(attempt.caller, 2 * _LONGEST), "faint")]


class EventNote(NamedTuple):
    at: float
    sentence: Cell
    error: str | None = None


def of_events(events: Sequence[kinds.FallbackEvent], attempts: Sequence[Attempt]) -> Iterator[EventNote]:
    """A note for each event of a call that tells more than its attempts do."""
    seen = {attempt.leg for attempt in attempts}
    failed = {attempt.leg for attempt in attempts if attempt.outcome == "error"}
    for event in events:
        leg = shorten(event.leg, _LONGEST)
        match event:
            case kinds.RequestEvent(mode="probe"):
                yield EventNote(event.at, Cell(f"probe {leg}", "move"))
            case kinds.RetryEvent():
                yield EventNote(event.at, Cell(f"retry {leg} in {format_seconds(event.delay_s)}", "move"))
            case kinds.AbandonStreamRetryEvent():
                yield EventNote(
                    event.at, Cell(f"abandon_stream_retry on {leg}: {event.abandon_reason}", "move")
                )
            case kinds.DegradeEvent():
                left = event.cooldown_remaining_s
                cooling = f", cooling for {format_seconds(left)}" if left else ""
                origin = shorten(event.degrade_from, _LONGEST)
                yield EventNote(
                    event.at, Cell(f"degrade from {origin} to {leg}: {event.reason}{cooling}", "move")
                )
            case kinds.RecoverEvent():
                yield EventNote(
                    event.at, Cell(f"recover {leg} after {format_seconds(event.down_s)} down", "good")
                )
            case kinds.ErrorEvent() if event.leg not in failed:
                kind = shorten(event.error_type, _LONGEST)
                yield EventNote(event.at, Cell(f"error on {leg}: {kind}", "bad"), event.error)
            case kinds.EndEvent() if event.leg not in seen:
                yield EventNote(
                    event.at, Cell(f"{event.name} on {leg} after {format_seconds(event.duration_s)}")
                )
