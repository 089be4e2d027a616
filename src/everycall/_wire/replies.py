"""From a reply's status, headers and bytes to its outcome, text, tool calls and usage.

The outcome is the first of these that holds:

1. `error`: the status is 300 or more, or the body holds an error.
2. `ok`: the whole document, or the stream's last event, arrived.
3. `abandoned`: the reader did not reach the end of the body.
4. `error`: the body is empty, or stops early: within a JSON document, or in a stream of a known API.
5. `ok`, with `incomplete` set if we could not read it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from everycall._wire import routes, sse
from everycall._wire.apis import chat, converse, embeddings, gemini, messages, other, responses
from everycall._wire.bodies import read_body, read_ends
from everycall._wire.compression import decompress
from everycall._wire.draft import Draft, Parser
from everycall._wire.errors import read_error
from everycall._wire.parsed import MAX_BODY, Reply, Request

_PARSERS: dict[str, Parser[Any, Any]] = {
    routes.CHAT: chat.PARSER,
    routes.RESPONSES: responses.PARSER,
    routes.EMBEDDINGS: embeddings.PARSER,
    routes.MESSAGES: messages.PARSER,
    routes.GENERATE: gemini.PARSER,
    routes.CONVERSE: converse.PARSER,
}
# Most telling first: Azure and gateways add ids of their own.
_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id", "mistral-correlation-id")
_RATE_LIMITS = ("ratelimit", "rate-limit", "retry-after", "x-should-retry")
_FINISH_REASONS: dict[str, str | None] = {
    reason: meaning
    for meaning, reasons in {
        "stop": "stop eos eos_token end_turn stop_sequence completed complete",
        "length": "length model_length max_tokens max_output_tokens model_context_window_exceeded",
        "tool_calls": "tool_calls tool_call function_call tool_use",
        "content_filter": "content_filter content_filtered guardrail_intervened refusal sensitive safety "
        "recitation blocklist prohibited_content spii model_armor image_safety image_prohibited_content "
        "image_recitation",
        None: "queued in_progress",
    }.items()
    for reason in reasons.split()
}
_SMALL = 4096
_SAYS_ERROR = re.compile(rb'"(object|type|status)"\s*:\s*"error"')
_ASKS_FOR_USAGE = re.compile(rb'"include_usage"\s*:\s*true')
_EMPTY = ("empty_reply", "The reply is empty.")
_CUT = ("stream_cut", "The stream ended before its last event.")
_CUT_DOCUMENT = ("reply_cut", "The reply ended in the middle of its JSON.")


def read_reply(
    request: Request,
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    *,
    complete: bool,
    tail: bytes | None = None,
) -> Reply:
    """Read a reply. Never raises.

    `headers` has lower-case names, and `body` is as it came off the wire. `complete` says that the reader
    reached the body's end. With `tail`, the body passed `MAX_BODY`: `body` is its start and `tail` its end.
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
        draft.failure = _read_refusal(status, headers, body)
        outcome = "error"
    else:
        parser = _PARSERS.get(request.api, other.PARSER)
        if tail is None:
            read_body(draft, parser, body, streaming=request.streaming)
        else:
            read_ends(draft, parser, body, tail)
            draft.may_end = draft.may_end or not tail
        if "x-amzn-bedrock-input-token-count" in headers and draft.usage is None:
            other.read_bedrock_headers(draft, headers)
        if draft.whole and draft.recognised and draft.failure is None and draft.finish != "error":
            outcome = "ok"
        else:
            outcome = _judge(draft, request, body, complete)

    id_header, limit_headers = _sort_headers(tuple(headers))
    error_type, error = draft.failure or (None, None)
    kept = draft.incomplete != "too_large"
    return Reply(
        outcome=outcome,
        error_type=error_type,
        error=error,
        provider_request_id=_header_text(headers[id_header]) if id_header else None,
        rate_limit={name: headers[name] for name in limit_headers} if limit_headers else None,
        incomplete=draft.incomplete,
        response_model=draft.model or None,
        finish_reason=_finish_reason(draft, outcome),
        provider_finish_reason=draft.finish or None,
        text=("".join(draft.text) or None) if kept else None,
        tool_calls=tuple([call.freeze(outcome == "ok") for call in draft.calls])
        if draft.calls and kept
        else (),
        usage=draft.usage,
        billing=draft.billing,
        # LiteLLM's sync stream stops at Anthropic's `message_delta`, which has the stop reason and the usage.
        answered=outcome == "abandoned" and request.api == routes.MESSAGES and bool(draft.finish),
    )


def _read_refusal(status: int, headers: Mapping[str, str], body: bytes) -> tuple[str, str | None]:
    if body.startswith((b"data:", b"event:")):
        body = next((event.data for event in sse.split(body[: 2**18])), body)
    kind, message = read_error(body)
    named = _header_text(headers.get("x-amzn-errortype", "")).partition(":")[0]
    return named or kind or f"http_{status}", message


def _header_text(value: str) -> str:
    # aiohttp hands over a header's stray bytes as lone surrogates, which no store takes.
    return value if value.isascii() else value.encode("utf-8", "replace").decode()


def _judge(draft: Draft, request: Request, body: bytes, complete: bool) -> str:
    """The outcome of a reply with a good status. Sets the draft's `failure` and `incomplete` to match."""
    known = request.api != routes.OTHER
    # Only for Chat is `[DONE]` the last event. Gateways add it to other streams, cut ones too.
    ended = draft.whole or draft.ended or (draft.done_mark and request.api in (routes.CHAT, routes.OTHER))
    if draft.failure is None:
        draft.failure = _quiet_failure(draft, body, known, complete or ended)
    if draft.failure is None and not draft.incomplete and _unreadable(draft, body, known, complete or ended):
        draft.incomplete = "unparsed"
    if draft.failure is None and not ended:
        if not complete:
            return "abandoned"
        if known and draft.streamed and _is_cut(draft, request):
            draft.failure = _CUT
        elif draft.ends_in_junk and not draft.streamed:
            draft.failure = _CUT_DOCUMENT
    if draft.failure is None:
        return "ok"
    kind, message = draft.failure
    draft.failure = (kind or ("stream_error" if draft.streamed else "reply_error"), message)
    return "error"


def _quiet_failure(
    draft: Draft, body: bytes, known: bool, over: bool
) -> tuple[str | None, str | None] | None:
    """A failure that has no error object to show it. `over` says that nothing more was to come."""
    if draft.finish == "error":
        return None, None
    if draft.recognised or not over or len(body) > _SMALL or draft.incomplete:
        return None
    if not body or (known and b"".join(body.split()) in (b"", b"{}", b"[]", b"null", b"data:[DONE]")):
        return _EMPTY
    return read_error(body) if known and draft.whole and _SAYS_ERROR.search(body) else None


def _unreadable(draft: Draft, body: bytes, known: bool, over: bool) -> bool:
    if not known:
        # Audio and plain text are proper replies here; only broken JSON is not.
        return over and draft.junk > 0 and not draft.streamed
    if not draft.streamed:
        return over and not draft.recognised
    if draft.junk > draft.ends_in_junk:
        return True
    # A stream of pings, or of half an event, is cut, which is not the same as strange.
    return over and not draft.recognised and not draft.ends_in_junk and b"}" in body and body[0] != 0


def _is_cut(draft: Draft, request: Request) -> bool:
    """Whether a stream that ended without its last event is one that should have had it."""
    if draft.incomplete == "unparsed" and not draft.recognised:
        return False
    owes_usage = draft.usage is None and not draft.incomplete and _ASKS_FOR_USAGE.search(request.params)
    return draft.ends_in_junk or not draft.may_end or bool(owes_usage)


def _finish_reason(draft: Draft, outcome: str) -> str | None:
    if draft.blocked:
        return "content_filter"
    if not draft.finish:
        return "tool_calls" if draft.calls and outcome == "ok" else None
    reason = _FINISH_REASONS.get(draft.finish.lower(), "other")
    return "tool_calls" if draft.calls and reason == "stop" else reason


def is_read_header(name: str) -> bool:
    """`read_reply` needs no others."""
    is_named = name == "content-encoding" or name in _REQUEST_IDS or name.startswith("x-amzn-")
    return is_named or any(word in name for word in _RATE_LIMITS)


@lru_cache(maxsize=128)
def _sort_headers(names: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """Which header has the request's id, and which are about rate limits."""
    limits = tuple(name for name in names if any(word in name for word in _RATE_LIMITS))
    return next((name for name in _REQUEST_IDS if name in names), None), limits
