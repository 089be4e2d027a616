"""Turns a stored run into a replay's entries, and such an entry into a reply.

A store keeps what a reply said and not its bytes, so it is written anew for each request.
"""

import re
from collections.abc import Iterable

from everycall._records.attempts import Attempt
from everycall._records.redaction import REDACTED
from everycall._runtime.interceptors import FakeReply
from everycall._wire.api import ProviderError
from everycall._wire.apis.errors import CUT_DOCUMENT, CUT_STREAM
from everycall._wire.apis.registry import api_named
from everycall._wire.layout import answer_of
from everycall._wire.parsed import Request
from everycall._wire.writing import can_write, write_cut_reply, write_reply, write_stated_error
from everycall.testing._file import Answered, Entry, Failed, How, NotKept
from everycall.testing._replies import KEPT_HEADERS, SOURCE, how_it_ended, playable
from everycall.testing._requests import of_attempt

# Of the HTTP libraries' exceptions, a record has only the name.
_TRANSPORT_ERROR = re.compile(r"Protocol|Read|Write|Connect|Payload|OSError|SSL")


class NothingToReplay(ValueError):
    pass


def replayable(attempts: Iterable[Attempt], run_id: str) -> list[tuple[int, Attempt]]:
    """The attempts that a replay would be asked about, each after its number in `everycall show`."""
    numbered = [(number, attempt) for number, attempt in enumerate(attempts, 1) if _is_request(attempt)]
    if not numbered:
        raise NothingToReplay(f"Run {run_id} has no HTTP request to a model, so it has nothing to replay.")
    if all(_lacks_content(attempt) for _, attempt in numbered):
        raise NothingToReplay(
            f"Run {run_id} was recorded without content, so it has no prompts or replies to replay. "
            "Record it without --no-content or content=False."
        )
    return numbered


def _is_request(attempt: Attempt) -> bool:
    is_http = (attempt.base_url or "").startswith("http") and attempt.late_reply != "fetched"
    return is_http and attempt.source in ("live", "replay") and attempt.outcome != "refused"


def _lacks_content(attempt: Attempt) -> bool:
    return attempt.encoded.messages is None and not attempt.incomplete


def is_answerable(attempt: Attempt) -> bool:
    """Whether its reply is text and tool calls. That of a request for embeddings or images is not."""
    return can_write(Request(api=attempt.api, model=attempt.model))


def why_not_kept(attempt: Attempt) -> str | None:
    """What the store lacks of this attempt, in words that can follow "because"."""
    if not is_answerable(attempt):
        return "a store keeps no embeddings, images or other replies of its kind"
    if _lacks_content(attempt):
        return "it was recorded without content"
    if attempt.incomplete:
        return "it was too large to keep" if attempt.incomplete == "too_large" else "it could not be read"
    if attempt.outcome in ("running", "interrupted"):
        return "its reply never ended"
    if attempt.late_reply:
        return "its reply was fetched later"
    if attempt.status is not None and 300 <= attempt.status < 400:
        return "it was redirected"
    return None


def is_redacted(attempt: Attempt) -> bool:
    if attempt.reply_redacted is not None:
        return attempt.reply_redacted
    texts = (attempt.text, *(call.arguments for call in attempt.tool_calls))
    return any(REDACTED in text for text in texts if text)


def lacks_reasoning(attempt: Attempt) -> bool:
    """Whether it is from a store of format 1, which kept no reasoning, and the client would resend some."""
    is_of_format_1 = attempt.reply_redacted is None and attempt.outcome == "ok"
    if not is_of_format_1 or (reader := api_named(attempt.api).blocks) is None:
        return False
    return reader.is_resent and bool(
        (attempt.usage and attempt.usage.reasoning_tokens) or b"thinking" in attempt.encoded.params
    )


def entry_of(attempt: Attempt) -> Entry:
    asked = of_attempt(attempt)
    if why := why_not_kept(attempt):
        return Entry(asked, stored=NotKept(why))
    if attempt.outcome == "ok":
        return Entry(asked, stored=Answered(answer_of(attempt)))
    how = _how(attempt)
    if attempt.status is None:
        return Entry(asked, how=how)
    headers = {name: value for name, value in attempt.rate_limit.items() if KEPT_HEADERS.fullmatch(name)}
    failed = Failed(
        attempt.status, attempt.error_type or "", attempt.error or "", attempt.text or "", headers
    )
    return Entry(asked, how=how, stored=failed)


def _how(failed: Attempt) -> How:
    if failed.status is not None and failed.status >= 400:
        return "complete"
    kind = failed.error_type or ""
    how = how_it_ended(failed.outcome, [kind])
    is_providers_error = failed.status is not None and not _TRANSPORT_ERROR.search(kind)
    return "complete" if how == "disconnect" and is_providers_error else how


def written_reply(stored: Answered | Failed, how: How, request: Request) -> FakeReply:
    """The reply's status and bytes. How it ends is for the caller to add."""
    if isinstance(stored, Answered):
        return FakeReply(SOURCE, 200, *write_reply(request, stored.answer))
    if how != "complete" or stored.code in (CUT_STREAM.kind, CUT_DOCUMENT.kind):
        written = write_cut_reply(request, stored.text)
    else:
        error = ProviderError(stored.status, stored.code, stored.message)
        written = write_stated_error(request, error, stored.text)
    headers = dict(written.headers) | stored.headers
    return FakeReply(SOURCE, stored.status, playable(headers), written.chunks)
