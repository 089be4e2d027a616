"""Builds the tree of spans from records that arrive after the fact.

- Every span has the times of its records, and an explicit parent: the ambient context is never read.
- A step's span is open from its start to its end. A call is held as records, and becomes spans in one go
  when it has succeeded, or when its step or run has ended, since until then a retry may follow.
- Every collection here has a bound. Past it, the oldest item is sent early rather than lost.
"""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from opentelemetry.context import Context
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent, RequestEvent
from everycall._records.steps import Step
from everycall.otel import _attributes as attributes
from everycall.otel import _content
from everycall.otel._providers import Providers

MAX_OPEN_STEPS = 20_000
MAX_ENDED_STEPS = 10_000
MAX_HELD_CALLS = 2_000
MAX_RECORDS_A_CALL = 200
MAX_HELD_S = 600.0


class _Key(NamedTuple):
    """Of a step or a call. Nested recordings see the same work under the same id."""

    run_id: str | None
    id: str | None


class _ParentStep(NamedTuple):
    """A step's span, and the application's span that was current when the step started."""

    context: SpanContext
    application_span_id: str | None


class _OpenStep(NamedTuple):
    span: Span
    step: Step
    """As it was at its start."""

    def as_parent(self) -> _ParentStep:
        return _ParentStep(self.span.get_span_context(), self.step.parent_span_id)


@dataclass
class _HeldCall:
    """The records of a call that has not been sent yet."""

    step_id: str | None
    touched_at: float
    attempts: list[Attempt] = field(default_factory=list)
    events: list[FallbackEvent] = field(default_factory=list)
    content: attributes.Attributes = field(default_factory=dict)
    in_flight: int = 0
    final_event: str = "success"
    """The name of the fallback event that completes it."""
    over: bool = False
    """Whether no further attempt can follow."""


class Spans:
    """Not for use by two threads at once."""

    def __init__(self, providers: Providers, content: bool) -> None:
        self._providers, self._content = providers, content
        self._open: OrderedDict[_Key, _OpenStep] = OrderedDict()
        self._ended: OrderedDict[_Key, _ParentStep] = OrderedDict()
        self._calls: OrderedDict[_Key, _HeldCall] = OrderedDict()

    @property
    def busy(self) -> bool:
        return bool(self._open or self._calls)

    def after_fork(self) -> None:
        """What was held at the fork is the parent's to send. Its steps can still be the parents of ours."""
        self._ended.update((key, each.as_parent()) for key, each in self._open.items())
        self._open.clear()
        self._calls.clear()

    def start_step(self, step: Step) -> None:
        name, known = attributes.step_name(step), attributes.of_step(step)
        span = self._start(name, SpanKind.INTERNAL, known, step.started_at, step, step.parent_id)
        self._open[_Key(step.run_id, step.id)] = _OpenStep(span, step)
        if len(self._open) > MAX_OPEN_STEPS:
            self.end_step(next(iter(self._open.values())).step)

    def end_step(self, step: Step) -> None:
        key = _Key(step.run_id, step.id)
        if key in self._ended:
            return
        if key not in self._open:
            self.start_step(step)
        for call_key, call in list(self._calls.items()):
            if (call_key.run_id, call.step_id) == key:
                call.over = True
                self._send_if_complete(call_key, call)
        opened = self._open.pop(key)
        span, self._ended[key] = opened.span, opened.as_parent()
        if len(self._ended) > MAX_ENDED_STEPS:
            self._ended.popitem(last=False)
        span.set_attributes((_content.of_step(step) if self._content else {}) | attributes.of_step(step))
        self._end(span, step, step.ended_at)

    def start_attempt(self, attempt: Attempt) -> None:
        self._hold(_Key(attempt.run_id, attempt.call_id), attempt.step_id, attempt.started_at).in_flight += 1

    def end_attempt(self, attempt: Attempt) -> None:
        self._providers.instruments().count(attempt)
        key = _Key(attempt.run_id, attempt.call_id)
        call = self._hold(key, attempt.step_id, _end_of(attempt))
        call.in_flight = max(call.in_flight - 1, 0)
        if self._content:
            call.content = _content.of_attempt(attempt)
        call.attempts.append(attributes.without_content(attempt))
        # A fallback may still reject what HTTP calls a success, so there its own event decides.
        call.over |= attempt.outcome == "ok" and attempt.leg is None
        self._send_if_complete(key, call)

    def add_event(self, event: FallbackEvent) -> None:
        self._providers.instruments().count_event(event)
        key = _Key(event.run_id, event.call_id)
        call = self._hold(key, event.step_id, event.at)
        call.events.append(event)
        if isinstance(event, RequestEvent):
            # The success of a probe is followed by `recover`, which belongs on the same span.
            call.final_event = "recover" if event.mode == "probe" else "success"
        call.over |= event.name == call.final_event
        self._send_if_complete(key, call)

    def send_ended_calls(self) -> None:
        for key in [key for key, call in self._calls.items() if not call.in_flight]:
            self._send(key)

    def end_runs(self, run_ids: Collection[str | None]) -> None:
        for key in [key for key in self._calls if key.run_id in run_ids]:
            self._send(key)
        for _, step in reversed([held for key, held in self._open.items() if key.run_id in run_ids]):
            self.end_step(step)
        for key in [key for key in self._ended if key.run_id in run_ids]:
            del self._ended[key]

    def _hold(self, key: _Key, step_id: str | None, now: float) -> _HeldCall:
        call = self._calls.setdefault(key, _HeldCall(step_id, now))
        call.touched_at = now
        self._calls.move_to_end(key)
        while True:
            oldest_key, oldest = next(iter(self._calls.items()))
            stale = not oldest.in_flight and now - oldest.touched_at > MAX_HELD_S
            if not stale and len(self._calls) <= MAX_HELD_CALLS:
                return call
            self._send(oldest_key)

    def _send_if_complete(self, key: _Key, call: _HeldCall) -> None:
        if (call.over and not call.in_flight) or len(call.attempts) + len(call.events) >= MAX_RECORDS_A_CALL:
            self._send(key)

    def _send(self, key: _Key) -> None:
        call = self._calls.pop(key)
        if call.attempts:
            self._send_attempts(sorted(call.attempts, key=lambda each: each.started_at), call)
        elif call.events:
            self._send_events(call.events)

    def _send_attempts(self, attempts: list[Attempt], call: _HeldCall) -> None:
        first, last = attempts[0], attempts[-1]
        kind = SpanKind.INTERNAL if last.source == "manual" else SpanKind.CLIENT
        known = call.content | attributes.of_call(attempts)
        span = self._start(attributes.call_name(last), kind, known, first.started_at, first, first.step_id)
        self._add_events(span, call.events)
        for attempt in attempts:
            child = self._providers.tracer().start_span(
                "attempt",
                set_span_in_context(span, Context()),
                kind,
                attributes.of_attempt(attempt),
                start_time=_nanoseconds(attempt.started_at),
            )
            self._end(child, attempt, _end_of(attempt))
        self._end(span, last, max(map(_end_of, attempts)))
        self._providers.instruments().measure(attempts)

    def _send_events(self, events: list[FallbackEvent]) -> None:
        """For a leg that made no request that we could see, such as a plain object."""
        first, last = events[0], events[-1]
        parent = self._parent(_Key(first.run_id, first.step_id))
        span = self._providers.tracer().start_span(
            attributes.encodable(f"fallback {first.fallback}"),
            _under(parent and parent.context),
            attributes=attributes.of_events(first),
            start_time=_nanoseconds(first.at),
        )
        self._add_events(span, events)
        if last.name == "error":
            span.set_status(StatusCode.ERROR)
        span.end(_nanoseconds(last.at))

    def _add_events(self, span: Span, events: list[FallbackEvent]) -> None:
        for event in events:
            fields = attributes.of_event(event, self._content)
            span.add_event(f"everycall.fallback.{event.name}", fields, _nanoseconds(event.at))

    def _parent(self, key: _Key) -> _ParentStep | None:
        return self._open[key].as_parent() if key in self._open else self._ended.get(key)

    def _start(
        self,
        name: str,
        kind: SpanKind,
        known: attributes.Attributes,
        at: float,
        record: Step | Attempt,
        step_id: str | None,
    ) -> Span:
        """Start a span under whichever is nearer: its step, or the application's span."""
        step = self._parent(_Key(record.run_id, step_id))
        parent, links = step and step.context, []
        opened_inside_step = step is None or step.application_span_id != record.parent_span_id
        if record.trace_id and record.parent_span_id and opened_inside_step:
            flags = TraceFlags(TraceFlags.DEFAULT if record.trace_sampled is False else TraceFlags.SAMPLED)
            parent = SpanContext(int(record.trace_id, 16), int(record.parent_span_id, 16), False, flags)
            links = [Link(step.context)] if step else []
        return self._providers.tracer().start_span(name, _under(parent), kind, known, links, _nanoseconds(at))

    def _end(self, span: Span, record: Step | Attempt, at: float | None) -> None:
        if record.outcome == "error":
            text = record.error if self._content else None
            span.set_status(StatusCode.ERROR, text and attributes.encodable(text))
        span.end(None if at is None else _nanoseconds(at))


def _under(parent: SpanContext | None) -> Context:
    return set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context()


def _end_of(attempt: Attempt) -> float:
    return attempt.started_at if attempt.ended_at is None else attempt.ended_at


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
