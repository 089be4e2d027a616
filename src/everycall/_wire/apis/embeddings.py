"""OpenAI's embeddings. The vectors are skipped, never decoded."""

from msgspec import Raw

from everycall._records.attempts import Usage
from everycall._wire.apis.openai_usage import Counts
from everycall._wire.draft import Draft, parser
from everycall._wire.errors import Problem
from everycall._wire.shapes import Part


class Embeddings(Part):
    data: Raw = Raw()
    model: str | None = None
    usage: Counts | None = None
    error: Problem | str | None = None


def _read_document(draft: Draft, reply: Embeddings) -> None:
    draft.model = reply.model
    draft.recognised = bool(reply.data)
    if counts := reply.usage:
        # Voyage reports only the total.
        given = counts.total_tokens if counts.prompt_tokens is None else counts.prompt_tokens
        draft.usage = None if given is None else Usage(given)
    if reply.error:
        draft.fail(reply.error)
    elif reply.data == Raw(b"null"):
        draft.failure = ("empty_reply", "The reply has no data.")


def _read_events(draft: Draft, replies: list[Embeddings]) -> None:
    for reply in replies:
        _read_document(draft, reply)
        draft.may_end = True


PARSER = parser(Embeddings, _read_document, Embeddings, _read_events, flat=True)
