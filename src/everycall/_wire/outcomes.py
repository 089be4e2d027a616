"""The one rule for whether a reply with a good status is an answer. Recording and `Fallback` both use it.

The outcome is the first of these that holds:

1. `error`: the body holds an error, or is over and holds nothing.
2. `ok`: the whole document, or the stream's last event, arrived.
3. `abandoned`: the reader did not reach the end of the body, nor a `[DONE]`.
4. `error`: the body stops early: within a JSON document, or in a stream of a known API.
5. `ok`, with `incomplete` set if we could not read it.
"""

from collections.abc import Callable

from everycall._wire.api import Api
from everycall._wire.apis.errors import CUT_DOCUMENT, CUT_STREAM, EMPTY, ReplyFailure
from everycall._wire.draft import Draft
from everycall._wire.parsed import Outcome


def judge(draft: Draft, api: Api, params: bytes, has_content: Callable[[], bool], complete: bool) -> Outcome:
    """The reply's outcome. Sets the draft's `failure` and `incomplete` to match.

    `params` are the request's, and `complete` says that the reader reached the body's end. `has_content`
    says whether any event was content. It may be slow, so it is asked only where the parser found none.
    """
    ended = draft.whole or draft.ended or (draft.has_done_mark and api.ends_at_done_mark)
    is_over = complete or ended or draft.has_done_mark
    draft.failure = draft.stated_failure()
    if draft.failure is None and not draft.incomplete:
        if is_over and _is_empty(draft, api, has_content):
            draft.failure = EMPTY
        elif _is_unreadable(draft, api, is_over, has_content):
            draft.incomplete = "unparsed"
    if draft.failure is None and not ended:
        if not is_over:
            return "abandoned"
        if draft.streamed and _is_cut(draft, api, params):
            draft.failure = CUT_STREAM
        elif draft.ends_in_junk and not draft.streamed:
            draft.failure = CUT_DOCUMENT
    if draft.failure is None:
        return "ok"
    kind, message, _ = draft.failure
    draft.failure = ReplyFailure(kind or ("stream_error" if draft.streamed else "reply_error"), message)
    return "error"


def _is_empty(draft: Draft, api: Api, has_content: Callable[[], bool]) -> bool:
    """An answer that ends properly is not empty, even with no text."""
    if not draft.streamed or draft.ended or draft.finish is not None or draft.has_output():
        return draft.is_blank
    was_closed = draft.has_done_mark and (api.ends_at_done_mark or not draft.recognised)
    return (was_closed or api.is_generic) and not has_content()


def _is_unreadable(draft: Draft, api: Api, is_over: bool, has_content: Callable[[], bool]) -> bool:
    if api.is_generic:
        # Audio and plain text are proper replies here; only broken JSON is not.
        return is_over and draft.junk > 0 and not draft.streamed
    if not draft.streamed:
        return is_over and not draft.recognised
    if draft.junk > draft.ends_in_junk:
        return True
    # A stream of pings, or of half an event, is cut, which is not the same as strange.
    return is_over and not draft.recognised and not draft.ends_in_junk and has_content()


def _is_cut(draft: Draft, api: Api, params: bytes) -> bool:
    """Whether a stream that ended without its last event is one that should have had it."""
    if api.is_generic or (draft.incomplete == "unparsed" and not draft.recognised):
        return False
    owes_usage = draft.usage is None and not draft.incomplete and api.promises_usage(params)
    return draft.ends_in_junk or not draft.may_end or bool(owes_usage)
