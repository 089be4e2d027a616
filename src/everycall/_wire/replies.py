"""From a reply's status, headers and bytes to its outcome, text, tool calls and usage."""

from collections.abc import Mapping
from functools import lru_cache, partial

from msgspec import structs

from everycall._records.attempts import Choice, FinishReason, ToolCall
from everycall._wire import sse
from everycall._wire.apis.errors import ReplyFailure, read_error
from everycall._wire.apis.finish_reasons import MEANINGS
from everycall._wire.apis.registry import api_named
from everycall._wire.apis.stated_cost import GATEWAY_HEADER, read_gateway_header
from everycall._wire.bodies import has_content, read_body, read_ends
from everycall._wire.compression import decompress
from everycall._wire.draft import Draft, ToolCallDraft
from everycall._wire.outcomes import judge
from everycall._wire.parsed import MAX_BODY, Outcome, Reply, Request

# Most telling first: Azure and gateways add ids of their own.
_REQUEST_IDS = (
    "request-id",
    "x-request-id",
    "x-amzn-requestid",
    "apim-request-id",
    "mistral-correlation-id",
    "x-debug-trace-id",
)
_RATE_LIMITS = ("ratelimit", "rate-limit", "retry-after", "x-should-retry")


def read_reply(
    request: Request,
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    *,
    complete: bool,
    tail: bytes | None = None,
    with_blocks: bool = False,
) -> Reply:
    """Read a reply. Never raises.

    `headers` has lower-case names, and `body` is as it came off the wire. `complete` says that the reader
    reached the body's end. With `tail`, the body passed `MAX_BODY`: `body` is its start and `tail` its end.
    `with_blocks` asks for `Reply.blocks` too, which may take a second reading.
    """
    if encoding := headers.get("content-encoding"):
        plain = decompress(body, encoding, MAX_BODY)
        if tail is not None and plain is not body:
            tail = b""
        body = plain
    if tail is None and len(body) > MAX_BODY:
        tail = b"" if encoding else body
    draft = Draft()
    if status >= 300:
        draft.failure = _read_bad_status(status, headers, body)
        outcome: Outcome = "error"
    else:
        api = api_named(request.api)
        if tail is None:
            read_body(draft, api, body, streaming=request.streaming)
        else:
            read_ends(draft, api, body, tail)
            draft.may_end = draft.may_end or not tail
        if api.read_headers:
            api.read_headers(draft, headers)
        if GATEWAY_HEADER in headers:
            read_gateway_header(draft, headers[GATEWAY_HEADER])
        # The usual plain reply leaves nothing to judge.
        if draft.whole and draft.recognised and draft.stated_failure() is None:
            outcome = "ok"
        else:
            outcome = judge(draft, api, request.params, partial(has_content, api, body), complete)

    id_header, limit_headers = _sort_headers(tuple(headers))
    error_type, error, _ = draft.failure or (None, None, None)
    # Part of an answer would pass for all of it.
    answer = Draft() if draft.incomplete == "too_large" else draft
    reply = Reply(
        outcome=outcome,
        error_type=error_type,
        error=error,
        provider_request_id=_header_text(headers[id_header]) if id_header else None,
        rate_limit={name: headers[name] for name in limit_headers} if limit_headers else None,
        incomplete=draft.incomplete,
        response_id=draft.response_id or None,
        response_model=draft.model or None,
        finish_reason=_finish_reason(draft, outcome),
        provider_finish_reason=draft.finish or None,
        text="".join(answer.text) or None,
        reasoning="".join(answer.reasoning) or None,
        refusal="".join(answer.refusal) or None,
        tool_calls=_tool_calls(answer.calls, outcome),
        server_tool_calls=_tool_calls(answer.server_calls, outcome),
        other_choices=_other_choices(answer, outcome) if answer.other_choices else (),
        usage=draft.usage,
        billing=draft.billing,
        answered=outcome == "abandoned" and draft.answered,
    )
    if with_blocks and (outcome == "ok" or reply.answered) and not draft.incomplete:
        reader = api_named(request.api).blocks
        if reader and (blocks := reader.layout(body, reply)):
            return structs.replace(reply, blocks=blocks)
    return reply


def _tool_calls(calls: list[ToolCallDraft], outcome: Outcome) -> tuple[ToolCall, ...]:
    return tuple(call.freeze(outcome == "ok") for call in calls) if calls else ()


def _other_choices(draft: Draft, outcome: Outcome) -> tuple[Choice, ...]:
    return tuple(
        Choice(
            text="".join(choice.text) or None,
            reasoning="".join(choice.reasoning) or None,
            refusal="".join(choice.refusal) or None,
            tool_calls=_tool_calls(choice.calls, outcome),
            finish_reason=_finish_reason(choice, outcome),
        )
        for _, choice in sorted(draft.other_choices.items())
    )


def _read_bad_status(status: int, headers: Mapping[str, str], body: bytes) -> ReplyFailure:
    if body.startswith((b"data:", b"event:")):
        body = next((event.data for event in sse.split(body[: 2**18])), body)
    kind, message, _ = read_error(body)
    named = _header_text(headers.get("x-amzn-errortype", "")).partition(":")[0]
    return ReplyFailure(named or kind or f"http_{status}", message)


def _header_text(value: str) -> str:
    # aiohttp hands over a header's stray bytes as lone surrogates, which no store takes.
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


def _finish_reason(draft: Draft, outcome: Outcome) -> FinishReason | None:
    # OpenAI ends a refusal as it ends any answer. This tells the two apart where content is not kept.
    if draft.blocked or (any(draft.refusal) and not any(draft.text)):
        return "content_filter"
    if not draft.finish:
        return "tool_calls" if draft.calls and outcome == "ok" else None
    reason = MEANINGS.get(draft.finish.lower(), "other")
    return "tool_calls" if draft.calls and reason == "stop" else reason


def is_read_header(name: str) -> bool:
    """`read_reply` needs no others."""
    is_named = name in ("content-encoding", GATEWAY_HEADER, *_REQUEST_IDS) or name.startswith("x-amzn-")
    return is_named or any(word in name for word in _RATE_LIMITS)


@lru_cache(maxsize=128)
def _sort_headers(names: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """Which header has the request's id, and which are about rate limits."""
    limits = tuple(name for name in names if any(word in name for word in _RATE_LIMITS))
    return next((name for name in _REQUEST_IDS if name in names), None), limits
