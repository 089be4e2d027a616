"""Turns what the calling thread noted into frozen, redacted records. For the recording's worker alone."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from everycall._prices import Cost, Prices
from everycall._recording.late import LateReplies
from everycall._recording.privacy import Privacy
from everycall._recording.reading import Reader, Reading, give_reply, given, read_fetched, read_replies
from everycall._recording.retries import Retries, first_try
from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall._records.events import DegradeEvent, ErrorEvent, FallbackEvent
from everycall._records.jsontext import dumps
from everycall._records.steps import Step
from everycall._runtime import native
from everycall._runtime.context import PrivacyRules, SpanContext
from everycall._runtime.endings import ABANDONED, CANCELLED, OK, Ending
from everycall._runtime.fetches import PendingFetch
from everycall._runtime.manual import PendingManualAttempt
from everycall._runtime.pending import CallLink, Exchange, PendingAttempt
from everycall._runtime.steps import NO_TAGS, ActiveStep, Tags
from everycall._wire.parsed import Reply, Request

_answer = attrgetter("text", "reasoning", "refusal", "tool_calls", "other_choices", "blocks")


class OpenAttempt(Struct):
    """An attempt whose start has been recorded, and whose end has not."""

    reading: Reading
    record: Attempt
    """Its record while it runs."""


class OpenStep(Struct):
    step: ActiveStep
    record: Step
    """Its record while it runs."""
    privacy: Privacy


class Builder:
    def __init__(self, run_id: str, privacy: Privacy, prices: Prices) -> None:
        self._run_id, self._privacy, self._prices = run_id, privacy, prices
        self._reader = Reader()
        self._read_ahead: dict[str, Reading] = {}
        self._retries = Retries()
        self.late = LateReplies()
        self.runs_users_code = privacy.has_custom_redaction

    def read_ahead(self, exchanges: Sequence[Exchange]) -> None:
        """Prepare for the starts of these exchanges, which obey the recording's own rules alone."""
        self._read_ahead = self._reader.read(exchanges, self._privacy_under(None))

    def start_attempt(self, pending: PendingAttempt, rules: PrivacyRules | None) -> OpenAttempt | None:
        """`None` if the request turns out not to be a model call."""
        if isinstance(pending, PendingManualAttempt):
            manual = given(pending, self._privacy_under(rules), pending.request)
            return OpenAttempt(manual, self._running(manual, pending.call or first_try(pending)))
        assert isinstance(pending, Exchange)
        reading = self._read_ahead.pop(pending.id, None)
        if reading is None and pending.wanted:
            reading = self._reader.read([pending], self._privacy_under(rules)).get(pending.id)
        if reading is None or reading.head is None:
            return None
        link = pending.call or self._retries.link(pending, reading.head)
        return OpenAttempt(reading, self._running(reading, link))

    def fetched(self, pending: PendingFetch, rules: PrivacyRules | None) -> tuple[Attempt, Attempt] | None:
        """The running and the ended record of a fetched reply. `None` unless it is finished and is news."""
        head = self._reader.head_of(pending)
        if (fetched := read_fetched(pending, head.url)) is None:
            return None
        request, reply, status, is_history = fetched
        is_result, asker = pending.route.fetch.results is not None, self.late.asker_of(reply.response_id)
        if (is_history and asker is None) or (is_result and not self.late.is_new_result(reply.response_id)):
            return None
        privacy = self._privacy_under(rules)
        privacy.learn(head.credentials)
        if asker is not None:
            request = replace(request, model=asker.model)  # The user's own rates may go by this name.
        reading = given(pending, privacy, request)
        give_reply(reading, reply)
        running = replace(self._running(reading, first_try(pending)), late_reply="fetched")
        ending = CANCELLED if fetched.is_cancelled else _reconciled(OK, reply, streaming=False)
        # How long the provider took is not known, and the time of the fetch would pass for it.
        ended = self._ended(OpenAttempt(reading, running), status, ending, 0.0)
        ended = replace(ended, first_chunk_s=None)
        return (running, ended) if is_result or self.late.is_news(ended) else None

    def _running(self, reading: Reading, link: CallLink) -> Attempt:
        pending, privacy, request, content = (
            reading.pending,
            reading.privacy,
            reading.request,
            reading.content,
        )
        step, messages, label = pending.step, request.messages, privacy.label
        if pending.attributes:
            content = replace(content, attributes=privacy.attributes(*pending.attributes))
        tags = _tags(privacy, step) if step else NO_TAGS
        trace_id, parent_span_id, trace_sampled = _span_ids(pending.span)
        return Attempt(
            id=pending.id,
            run_id=self._run_id,
            call_id=link.call_id,
            retry_count=link.retry_count,
            leg=link.leg,
            lost_s=link.lost_s,
            source=pending.source,
            caller=privacy.name(pending.calling_line),
            step_id=step.id if step else None,
            session_id=tags.session_id,
            turn_id=tags.turn_id,
            task_id=tags.task_id,
            platform=tags.platform,
            aux_task=tags.aux_task,
            trace_id=trace_id,
            parent_span_id=parent_span_id,
            trace_sampled=trace_sampled,
            api=request.api,
            provider=label(request.provider),
            base_url=label(request.base_url),
            model=label(request.model),
            streaming=request.streaming,
            system_prompt=privacy.name(request.system_prompt) if privacy.content else None,
            max_tokens=request.max_tokens,
            message_count=None if messages is None else len(messages),
            request_bytes=reading.request_bytes,
            started_at=pending.started_at,
            incomplete=request.incomplete,
            encoded=content,
        )

    def stays_in_flight(self, attempt: OpenAttempt) -> None:
        """Call this unless `end_attempt` follows at once, since a retry may start before the attempt ends."""
        pending, head = attempt.reading.pending, attempt.reading.head
        if head is not None and pending.call is None:
            assert isinstance(pending, Exchange)
            self._retries.remember(pending, head, attempt.record)

    def end_attempt(self, attempt: OpenAttempt, cut_short: Ending | None) -> Attempt:
        """`cut_short` ends an attempt that is still going. It is `None` if it never stayed in flight."""
        reading = attempt.reading
        pending, head = reading.pending, reading.head
        ending, duration_s = pending.ending, pending.duration_s
        if ending is None:
            ending, duration_s = cut_short or ABANDONED, native.perf_counter() - pending.clock
        if isinstance(pending, Exchange):
            status = pending.status
            if reading.reply is None:
                reading.privacy.learn(
                    head.credentials if head else ()
                )  # A long stream may outlive their memory.
                read_replies([reading], reading.privacy)
            ending = _reconciled(ending, reading.redacted_reply, reading.request.streaming)
        else:
            assert isinstance(pending, PendingManualAttempt)
            status = None
            give_reply(reading, pending.reply)
        record = self._ended(attempt, status, ending, duration_s)
        if head is not None and pending.call is None and (cut_short or ending is not OK):
            assert isinstance(pending, Exchange)
            is_latest = cut_short is None or self._retries.forget(pending, head)
            if is_latest and ending is not OK:
                self._retries.remember(pending, head, record)
        return record

    def _ended(self, attempt: OpenAttempt, status: int | None, ending: Ending, duration_s: float) -> Attempt:
        reading, running = attempt.reading, attempt.record
        pending, privacy, said, reply = (
            reading.pending,
            reading.privacy,
            reading.reply,
            reading.redacted_reply,
        )
        assert said is not None
        label, encoded = privacy.label, running.encoded
        cost, estimate = self._price(pending, reading.request, said, status)
        return replace(
            running,
            ended_at=pending.started_at + duration_s,
            duration_s=duration_s,
            first_chunk_s=pending.first_chunk_s,
            outcome=ending.outcome,
            status=status,
            provider_request_id=reply.provider_request_id,
            response_id=reply.response_id,
            response_model=label(reply.response_model),
            finish_reason=reply.finish_reason,
            provider_finish_reason=label(reply.provider_finish_reason),
            text=reply.text,
            reasoning=reply.reasoning,
            refusal=reply.refusal,
            tool_calls=reply.tool_calls,
            server_tool_calls=reply.server_tool_calls,
            other_choices=reply.other_choices,
            blocks=reply.blocks,
            reply_redacted=(reply is not said and _answer(reply) != _answer(said))
            if privacy.content
            else None,
            usage=reply.usage,
            cost_usd=cost.usd if cost else None,
            cost_source=cost.source if cost else None,
            unpriced_fees=cost.unpriced_fees if cost else (),
            estimated_cost_usd=estimate,
            error_type=label(ending.error_type),
            error=ending.error and privacy.error(ending.error),
            incomplete=running.incomplete or reply.incomplete,
            encoded=replace(encoded, rate_limit=dumps(reply.rate_limit)) if reply.rate_limit else encoded,
        )

    def _price(
        self, pending: PendingAttempt, request: Request, reply: Reply, status: int | None
    ) -> tuple[Cost | None, float | None]:
        """The attempt's cost or, where a provider took the request and gave no usage, an estimate."""
        if isinstance(pending, PendingManualAttempt) and pending.cost_usd is not None:
            return Cost(pending.cost_usd, "own"), None
        if pending.source not in SPEND_SOURCES:
            return None, None
        cost = self._prices.cost(request, reply, pending.started_at)
        if cost is None and reply.usage is None and status is not None and status < 300:
            return None, self._prices.estimate(request, reply, pending.started_at)
        return cost, None

    def start_step(self, step: ActiveStep, rules: PrivacyRules | None) -> OpenStep:
        privacy = self._privacy_under(rules)
        tags = _tags(privacy, step)
        trace_id, parent_span_id, trace_sampled = _span_ids(step.span)
        record = Step(
            id=step.id,
            run_id=self._run_id,
            parent_id=step.parent.id if step.parent else None,
            name=privacy.name(step.name) or "",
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
            arguments=privacy.tool_content(step.arguments),
            encoded_attributes=privacy.attributes(step.first_attributes),
        )
        return OpenStep(step, record, privacy)

    def end_step(self, opened: OpenStep, cut_short: Ending) -> Step:
        step, running, ending = opened.step, opened.record, opened.step.ending
        attributes = running.encoded_attributes
        if step.attributes is not step.first_attributes:
            attributes = opened.privacy.attributes(step.attributes)
        ended_at = step.ended_at if ending else native.time()
        ending = ending or cut_short
        return replace(
            running,
            ended_at=ended_at,
            outcome=ending.outcome,
            error_type=ending.error_type,
            error=opened.privacy.error(ending.error),
            arguments=running.arguments or opened.privacy.tool_content(step.arguments),
            result=opened.privacy.tool_content(step.result),
            encoded_attributes=attributes,
        )

    def event(self, event: FallbackEvent, rules: PrivacyRules | None) -> FallbackEvent:
        if isinstance(event, ErrorEvent | DegradeEvent):
            return replace(
                event, run_id=self._run_id, error=self._privacy_under(rules).error(event.error) or ""
            )
        return replace(event, run_id=self._run_id)

    def _privacy_under(self, rules: PrivacyRules | None) -> Privacy:
        privacy = self._privacy.under(rules)
        self.runs_users_code |= privacy.has_custom_redaction
        return privacy


def _tags(privacy: Privacy, step: ActiveStep) -> Tags:
    return Tags(*map(privacy.name, step.tags))


def _reconciled(ending: Ending, reply: Reply, streaming: bool) -> Ending:
    """How an exchange ended, from what the transport saw and what the reply itself says."""
    if reply.outcome == "error":
        return Ending("error", reply.error_type, reply.error)
    # A whole stream is whole however it was closed. A plain reply's reader needs the transport to finish too.
    if reply.outcome == "ok" and (streaming or ending.outcome != "error"):
        return OK
    return OK if reply.answered and ending is ABANDONED else ending


def _span_ids(span: SpanContext | None) -> tuple[str, str, bool] | tuple[None, None, None]:
    """A record's `trace_id`, `parent_span_id` and `trace_sampled`."""
    return (f"{span[0]:032x}", f"{span[1]:016x}", span[2]) if span else (None, None, None)
