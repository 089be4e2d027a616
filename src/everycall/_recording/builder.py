"""Turns what the calling thread noted into frozen, redacted records. For the recording's worker alone."""

import functools
import itertools
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from everycall._recording.prices import Prices
from everycall._recording.privacy import Privacy
from everycall._recording.retries import Link, Retries
from everycall._records.attempts import SPEND_SOURCES, Attempt, Encoded
from everycall._records.events import DegradeEvent, ErrorEvent, FallbackEvent
from everycall._records.steps import Step
from everycall._runtime.context import SpanContext
from everycall._runtime.endings import OK, Ending
from everycall._runtime.flights import Exchange, Flight, Headers
from everycall._runtime.manual import ManualFlight
from everycall._runtime.steps import NO_TAGS, ActiveStep, Tags
from everycall._wire.parsed import Reply, Request
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request

_LATIN_1 = itertools.repeat("latin-1")
_NO_REPLY = Reply(outcome="abandoned")


class Started:
    """An attempt's running record, with what is needed to end it."""

    __slots__ = ("credentials", "record", "request")

    def __init__(self, record: Attempt, request: Request, credentials: tuple[str, Mapping[str, str]]) -> None:
        self.record, self.request, self.credentials = record, request, credentials


class Builder:
    def __init__(self, run_id: str, privacy: Privacy, prices: Prices) -> None:
        self._run_id, self._privacy, self._prices = run_id, privacy, prices
        self._retries = Retries()
        self._last_tags = self._last_clean_tags = NO_TAGS

    def start_attempt(self, flight: Flight) -> Started | None:
        """`None` if the request turns out not to be a model call."""
        if isinstance(flight, ManualFlight):
            link = flight.call or (flight.id, None, 0, 0.0)
            return Started(self._running(flight, flight.request, link, None), flight.request, ("", {}))
        assert isinstance(flight, Exchange)
        url, headers, body = str(flight.url), _header_map(flight.request_headers), flight.request_body
        if body is None:
            size, request = None, read_request(flight.route, url, headers, None)
        else:
            size, (data, tail) = body.size, body.read()
            request = read_request(flight.route, url, headers, data, too_large=tail is not None, tail=tail)
        if request is None:
            flight.wanted = False
            return None
        self._privacy.learn(url, headers)
        link = self._retries.link(flight, url, headers)
        return Started(self._running(flight, request, link, size), request, (url, headers))

    def _running(self, flight: Flight, request: Request, link: Link, request_bytes: int | None) -> Attempt:
        privacy, step, messages = self._privacy, flight.step, request.messages
        # Settings first: a credential found among them is then known when the messages are redacted.
        params = privacy.params(request.params)
        tools = privacy.parts(request.tools, settings=True) if request.tools else ()
        attributes: dict[str, Any] = {}
        for each in reversed(flight.attributes):
            attributes.update(each)
        tags = self._tags(step.tags) if step else NO_TAGS
        trace_id, parent_span_id, trace_sampled = _span_ids(flight.span)
        return Attempt(
            id=flight.id,
            run_id=self._run_id,
            call_id=link[0],
            retry_count=link[2],
            leg=link[1],
            source=flight.source,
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
            provider=privacy.label(request.provider),
            base_url=privacy.label(request.base_url),
            model=privacy.label(request.model),
            streaming=request.streaming,
            system_prompt=privacy.name(request.system_prompt) if privacy.content else None,
            max_tokens=request.max_tokens,
            message_count=None if messages is None else len(messages),
            request_bytes=request_bytes,
            started_at=flight.started_at,
            lost_s=link[3],
            incomplete=request.incomplete,
            encoded=Encoded(
                privacy.parts(messages) if privacy.content and messages is not None else None,
                tools,
                params,
                privacy.attributes(attributes),
            ),
        )

    def end_attempt(self, flight: Flight, started: Started, cut_short: Ending) -> Attempt:
        """`cut_short` is the ending of a flight that is still going when the recording ends."""
        privacy, running = self._privacy, started.record
        ending = flight.ending
        duration_s = flight.duration_s if ending else time.perf_counter() - flight.clock
        ending = ending or cut_short
        if isinstance(flight, Exchange):
            status, cost = flight.status, None
            reply = _read_reply(flight, started.request, ending)
            ending = _settle(ending, reply, running.streaming)
            self._retries.ended(flight, ending.outcome)
            if ending.error:
                privacy.learn(*started.credentials)
        else:
            assert isinstance(flight, ManualFlight)
            status, reply, cost = None, flight.reply, flight.cost_usd
        if cost is None and reply.usage is not None and flight.source in SPEND_SOURCES:
            cost = self._prices.cost(
                started.request, reply.response_model, reply.usage, flight.started_at, reply.billing
            )
        encoded = running.encoded
        if reply.rate_limit:
            encoded = replace(encoded, rate_limit=privacy.headers(reply.rate_limit))
        return replace(
            running,
            ended_at=flight.started_at + duration_s,
            duration_s=duration_s,
            first_chunk_s=flight.first_chunk_s,
            outcome=ending.outcome,
            status=status,
            error_type=privacy.label(ending.error_type),
            error=privacy.error(ending.error),
            provider_request_id=privacy.rare_label(reply.provider_request_id),
            incomplete=running.incomplete or reply.incomplete,
            response_model=privacy.label(reply.response_model),
            finish_reason=reply.finish_reason,
            provider_finish_reason=privacy.label(reply.provider_finish_reason),
            text=privacy.text(reply.text),
            tool_calls=reply.tool_calls and privacy.tool_calls(reply.tool_calls),
            usage=reply.usage,
            cost_usd=cost,
            encoded=encoded,
        )

    def start_step(self, step: ActiveStep) -> Step:
        tags = self._tags(step.tags)
        trace_id, parent_span_id, trace_sampled = _span_ids(step.span)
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
        ended_at = step.ended_at if ending else time.time()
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


def _header_map(headers: Headers) -> dict[str, str]:
    names, values = tuple(zip(*headers, strict=True)) or ((), ())
    try:
        return dict(zip(_lower_names(names), map(str, values, _LATIN_1), strict=True))
    except TypeError:  # Not all the values are bytes.
        return dict(zip(_lower_names(names), map(_as_text, values), strict=True))


@functools.lru_cache(maxsize=256)
def _lower_names(names: tuple[bytes | str, ...]) -> tuple[str, ...]:
    return tuple(_as_text(name).lower() for name in names)


def _as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _span_ids(span: SpanContext | None) -> tuple[str | None, str | None, bool | None]:
    return (f"{span[0]:032x}", f"{span[1]:016x}", span[2]) if span else (None, None, None)


def _read_reply(exchange: Exchange, request: Request, ending: Ending) -> Reply:
    if exchange.status is None:
        return _NO_REPLY
    headers, (data, tail) = _header_map(exchange.reply_headers), exchange.reply_body.read()
    return read_reply(request, exchange.status, headers, data, complete=ending is OK, tail=tail)


def _settle(transport: Ending, reply: Reply, streaming: bool) -> Ending:
    """The provider's error comes first, then the transport's. A whole reply is `ok`, however closed."""
    if reply.outcome == "error":
        return Ending("error", reply.error_type, reply.error)
    # A stream's reader has its answer at the last event; a plain reply's needs the transport to finish.
    return OK if reply.outcome == "ok" and (streaming or transport.outcome != "error") else transport
