"""Ollama's embeddings: `/api/embed`, and the older `/api/embeddings`, which reports no model or count."""

from msgspec import Raw

from everycall._wire.api import Api, Parser
from everycall._wire.apis import ollama
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.apis.fields import Fields, Prompt, raw_items
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, usage_of
from everycall._wire.routes import Route

_NAME = "ollama.embed"


class Embeddings(WireObject):
    model: str | None = None
    embeddings: Raw = Raw()
    embedding: Raw = Raw()
    prompt_eval_count: Count | None = None
    error: ErrorObject | str | None = None


def _read_document(draft: Draft, reply: Embeddings) -> None:
    draft.model, draft.usage = reply.model, usage_of(reply.prompt_eval_count, None)
    draft.recognised = bool(reply.embeddings or reply.embedding)
    if reply.error:
        draft.fail(reply.error)


def _read_prompt(fields: Fields) -> Prompt:
    return Prompt(None, raw_items(fields.pop("input", None)) + raw_items(fields.pop("prompt", None)), [])


API = Api(
    name=_NAME,
    operation="embeddings",
    routes=(
        Route(_NAME, "/api/embed", ("input",)),
        # With an `input`, it is a gateway that speaks OpenAI's format.
        Route(_NAME, "/embeddings", ("prompt",), within="/api/embeddings"),
    ),
    history_field="input",
    read_prompt=_read_prompt,
    parser=Parser.of_documents(Embeddings, _read_document, flat=True),
    has_output_tokens=False,
    errors=ollama.API.errors,
)
