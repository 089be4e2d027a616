"""Turns what the calling thread noted into frozen, redacted records. For the recording's worker alone."""

from msgspec.structs import replace

from everycall._recording.envelopes import Envelope, Envelopes, reply_headers
from everycall._recording.prices import Prices
from everycall._recording.privacy import Privacy
from everycall._recording.retries import FIRST_TRY, Link, Retries
from everycall._records.attempts import SPEND_SOURCES, Attempt, Encoded
from everycall._records.events import DegradeEvent, ErrorEvent, FallbackEvent
from everycall._records.jsontext import dumps
from everycall._records.steps import Step
from everycall._runtime import native
from everycall._runtime.context import SpanContext
from everycall._runtime.endings import ABANDONED, OK, Ending
from everycall._runtime.manual import PendingManualAttempt
from everycall._runtime.pending import BodyBuffer, Exchange, PendingAttempt
from everycall._runtime.steps import NO_TAGS, ActiveStep, Tags
from everycall._wire.parsed import Reply, Request
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request

_NO_REPLY = Reply(outcome="abandoned")
_NO_SPAN = (None, None, None)

Started = tuple[Attempt, Request, Envelope | None]
"""An attempt's running record, with what is needed to end it."""


class Builder:
    def __init__(self, run_id: str, privacy: Privacy, prices: Prices) -> None:
        self._run_id, self._privacy, self._prices = run_id, privacy, prices
        self._envelopes, self._retries = Envelopes(), Retries()
        self.runs_users_code = privacy.has_custom_redaction
        self._learnt: Envelope | None = None
        self._last_tags = self._last_clean_tags = NO_TAGS

    def start_attempt(self, pending: PendingAttempt) -> Started | None:
        """`None` if the request turns out not to be a model call."""
        if not isinstance(pending, Exchange):
            assert isinstance(pending, PendingManualAttempt)
            link: Link = pending.call or (pending.id, *FIRST_TRY)
            return self._running(pending, pending.request, link, None), pending.request, None
        envelope, body = self._envelopes.of(pending), pending.request_body
        route, url, headers = pending.route, envelope.url, envelope.headers
        if isinstance(body, BodyBuffer):
            size: int | None = body.size
            data, tail = body.read()
            request = read_request(route, url, headers, data, too_large=tail is not None, tail=tail)
        else:
            size, request = None if body is None else len(body), read_request(route, url, headers, body)
        if request is None:
            pending.wanted = False
            return None
        if envelope is not self._learnt:
            self._learn(envelope)
        link = pending.call or self._retries.link(pending, envelope)
        return self._running(pending, request, link, size), request, envelope

    def _learn(self, envelope: Envelope) -> None:
        self._learnt = envelope
        self._privacy.learn(envelope.credentials)

    def _running(
        self, pending: PendingAttempt, request: Request, link: Link, request_bytes: int | None
    ) -> Attempt:
        privacy, step, messages = self._privacy, pending.step, request.messages
        label, content = privacy.label, privacy.content
        params, tools = privacy.settings(request)
        # Python passes more than 15 keywords through a dict, which is slow. So the rarer fields come later.
        record = Attempt(
            id=pending.id,
            run_id=self._run_id,
            call_id=link[0],
            source=pending.source,
            api=request.api,
            provider=label(request.provider),
            base_url=label(request.base_url),
            model=label(request.model),
            streaming=request.streaming,
            system_prompt=privacy.name(request.system_prompt) if content else None,
            max_tokens=request.max_tokens,
            message_count=None if messages is None else len(messages),
            request_bytes=request_bytes,
            started_at=pending.started_at,
            encoded=Encoded(
                privacy.parts(messages) if content and messages is not None else None,
                tools,
                params,
                privacy.attributes(*pending.attributes) if pending.attributes else b"{}",
                system=privacy.parts(request.system) if content and request.system else (),
            ),
        )
        if step is None and pending.span is None and link[1:] == FIRST_TRY and request.incomplete is None:
            return record
        tags = self._tags(step.tags) if step else NO_TAGS
        trace_id, parent_span_id, trace_sampled = _span_ids(pending.span) if pending.span else _NO_SPAN
        return replace(
            record,
            leg=link[1],
            retry_count=link[2],
            lost_s=link[3],
            step_id=step.id if step else None,
            session_id=tags.session_id,
            turn_id=tags.turn_id,
            task_id=tags.task_id,
            platform=tags.platform,
            aux_task=tags.aux_task,
            trace_id=trace_id,
            parent_span_id=parent_span_id,
            trace_sampled=trace_sampled,
            incomplete=request.incomplete,
        )

    def stays_in_flight(self, pending: PendingAttempt, started: Started) -> None:
        """Say so unless `end_attempt` follows at once."""
        running, _, envelope = started
        if envelope is not None and pending.call is None:
            assert isinstance(pending, Exchange)
            self._retries.remember(pending, envelope, running)

    def end_attempt(self, pending: PendingAttempt, started: Started, cut_short: Ending | None) -> Attempt:
        """`cut_short` ends a flight that stayed in flight and is still going. `None` if it never stayed."""
        privacy, (running, request, envelope) = self._privacy, started
        ending, duration_s = pending.ending, pending.duration_s
        if ending is None:
            ending, duration_s = cut_short or ABANDONED, native.perf_counter() - pending.clock
        if isinstance(pending, Exchange):
            status, cost = pending.status, None
            reply = _NO_REPLY if status is None else _read_reply(pending, status, request, ending is OK)
            if reply.outcome == "error":
                ending = Ending("error", reply.error_type, reply.error)
            elif reply.outcome == "ok" and (running.streaming or ending.outcome != "error"):
                # However it was closed. A plain reply's reader also needs the transport to finish.
                ending = OK
            elif reply.answered and ending is ABANDONED:
                ending = OK
            if envelope is not None and envelope is not self._learnt:
                self._learn(envelope)
        else:
            assert isinstance(pending, PendingManualAttempt)
            status, reply, cost = None, pending.reply, pending.cost_usd
        usage, label, encoded = reply.usage, privacy.label, running.encoded
        if cost is None and usage is not None and pending.source in SPEND_SOURCES:
            cost = self._prices.cost(request, reply.response_model, usage, pending.started_at, reply.billing)
        text, request_id, rate_limit = privacy.reply(reply)
        record = replace(
            running,
            ended_at=pending.started_at + duration_s,
            duration_s=duration_s,
            first_chunk_s=pending.first_chunk_s,
            outcome=ending.outcome,
            status=status,
            provider_request_id=request_id,
            response_model=label(reply.response_model),
            finish_reason=reply.finish_reason,
            provider_finish_reason=label(reply.provider_finish_reason),
            text=text,
            tool_calls=reply.tool_calls and privacy.tool_calls(reply.tool_calls),
            usage=usage,
            cost_usd=cost,
            encoded=replace(encoded, rate_limit=dumps(rate_limit)) if rate_limit else encoded,
        )
        if ending is not OK or reply.incomplete:
            record = replace(
                record,
                error_type=label(ending.error_type),
                error=ending.error and privacy.error(ending.error),
                incomplete=running.incomplete or reply.incomplete,
            )
        if envelope is not None and pending.call is None and (cut_short or ending is not OK):
            assert isinstance(pending, Exchange)
            is_latest = cut_short is None or self._retries.forget(pending, envelope)
            if is_latest and ending is not OK:
                self._retries.remember(pending, envelope, record)
        return record

    def start_step(self, step: ActiveStep) -> Step:
        tags = self._tags(step.tags)
        trace_id, parent_span_id, trace_sampled = _span_ids(step.span) if step.span else _NO_SPAN
        return Step(
            id=step.id,
            run_id=self._run_id,
            parent_id=step.parent.id if step.parent else None,
            name=self._privacy.name(step.name) or "",
            kind=step.kind,
            session_id=tags.session_id,
            turn_id=tags.turn_id,
            task_id=tags.task_id,
            platform=tags.platform,
            aux_task=tags.aux_task,
            trace_id=trace_id,
            parent_span_id=parent_span_id,
            trace_sampled=trace_sampled,
            started_at=step.started_at,
            encoded_attributes=self._privacy.attributes(step.first_attributes),
        )

    def end_step(self, step: ActiveStep, running: Step, cut_short: Ending) -> Step:
        ending = step.ending
        attributes = running.encoded_attributes
        if step.attributes is not step.first_attributes:
            attributes = self._privacy.attributes(step.attributes)
        ended_at = step.ended_at if ending else native.time()
        ending = ending or cut_short
        return replace(
            running,
            ended_at=ended_at,
            outcome=ending.outcome,
            error_type=ending.error_type,
            error=self._privacy.error(ending.error),
            encoded_attributes=attributes,
        )

    def event(self, event: FallbackEvent) -> FallbackEvent:
        if isinstance(event, ErrorEvent | DegradeEvent):
            return replace(event, run_id=self._run_id, error=self._privacy.error(event.error) or "")
        return replace(event, run_id=self._run_id)

    def _tags(self, tags: Tags) -> Tags:
        if tags is not self._last_tags:
            self._last_tags, self._last_clean_tags = tags, Tags(*map(self._privacy.name, tags))
        return self._last_clean_tags


def _span_ids(span: SpanContext) -> tuple[str, str, bool]:
    return f"{span[0]:032x}", f"{span[1]:016x}", span[2]


def _read_reply(exchange: Exchange, status: int, request: Request, complete: bool) -> Reply:
    body = exchange.reply_body
    data, tail = body.read() if isinstance(body, BodyBuffer) else (body, None)
    return read_reply(request, status, reply_headers(exchange), data, complete=complete, tail=tail)
