"""Cohere's embeddings, in both versions. The vectors are skipped, never decoded."""

from msgspec import Raw

from everycall._records.attempts import Usage
from everycall._wire.api import Api, Parser
from everycall._wire.apis import cohere
from everycall._wire.apis.fields import Fields, Prompt, raw_items, take_content
from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft, usage_of
from everycall._wire.routes import Route

_NAME = "cohere.embed"


class Embeddings(WireObject):
    id: str | None = None
    embeddings: Raw = Raw()
    meta: cohere.Counts | None = None


def _read_document(draft: Draft, reply: Embeddings) -> None:
    draft.response_id = reply.id
    draft.recognised = bool(reply.embeddings)
    if billed := reply.meta and reply.meta.billed_units:
        draft.usage = usage_of(billed.input_tokens, None)
        if billed.images or billed.image_tokens:
            # Images have rates of their own, so the text's count would give too low a cost.
            draft.bill(billed_usage=Usage())


def _read_prompt(fields: Fields) -> Prompt:
    inputs = raw_items(fields.pop("texts", None)) + raw_items(fields.pop("inputs", None))
    return Prompt(None, inputs + take_content(fields, "images"), [])


API = Api(
    name=_NAME,
    operation="embeddings",
    routes=tuple(
        Route(_NAME, f"/{version}/embed", ("texts", "images", "inputs")) for version in ("v1", "v2")
    ),
    history_field="texts",
    read_prompt=_read_prompt,
    parser=Parser.of_documents(Embeddings, _read_document, flat=True),
    has_output_tokens=False,
    errors=cohere.ERRORS,
)
