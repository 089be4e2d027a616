"""Reranking: Cohere's API, the many that follow it with counts of their own, and Bedrock's.

The results are skipped. They may repeat the documents, which are no answer of the model's.
"""

from msgspec import Raw

from everycall._wire.api import Api, Parser
from everycall._wire.apis import bedrock, cohere, openai_usage
from everycall._wire.apis.errors import ErrorObject
from everycall._wire.apis.fields import Fields, Prompt, raw_items, take_content
from everycall._wire.decoding import Count, Schema, WireObject
from everycall._wire.draft import Draft, usage_of
from everycall._wire.routes import Route

_NAME = "rerank"
_DOCUMENTS = ("documents", "texts", "passages", "sources")


class Counts(openai_usage.Counts):
    search_units: Count | None = None


class Ranking(WireObject):
    id: str | None = None
    model: str | None = None
    # Where Cohere, Voyage and NVIDIA put the results.
    results: Raw = Raw()
    data: Raw = Raw()
    rankings: Raw = Raw()
    meta: cohere.Counts | None = None
    usage: Counts | None = None
    error: ErrorObject | str | None = None


class BedrockModel(WireObject, rename="camel"):
    model_arn: str | None = None


class BedrockSettings(WireObject, rename="camel"):
    model_configuration: BedrockModel | None = None


_BEDROCK_SETTINGS = Schema(BedrockSettings)


def _read_document(draft: Draft, reply: Ranking) -> None:
    draft.model, draft.response_id = reply.model, reply.id
    draft.recognised = bool(reply.results or reply.data or reply.rankings)
    if reply.meta:
        cohere.read_usage(draft, reply.meta)
    if counts := reply.usage:
        openai_usage.read_usage(draft, counts)
        draft.bill_units(rerank_searches=counts.search_units)
        draft.usage = draft.usage or usage_of(counts.total_tokens, None)
    if reply.error:
        draft.fail(reply.error)


def _read_prompt(fields: Fields) -> Prompt:
    """The query is the first message, and each document is one more."""
    messages = [
        each for name in ("query", "queries", *_DOCUMENTS) for each in raw_items(fields.pop(name, None))
    ]
    messages += take_content(fields, "instruction", "instruct")
    return Prompt(None, messages, [], model=_model_on_bedrock(fields))


def _model_on_bedrock(fields: Fields) -> str | None:
    config = fields.get("rerankingConfiguration")
    if not isinstance(config, dict):
        return None
    settings = _BEDROCK_SETTINGS.read(config.get("bedrockRerankingConfiguration", b"{}"))
    return settings.model_configuration.model_arn if settings and settings.model_configuration else None


API = Api(
    name=_NAME,
    operation="rerank",
    routes=(
        *(Route(_NAME, suffix, _DOCUMENTS) for suffix in ("/rerank", "/reranking", "/reranks", "/ranking")),
        Route(
            _NAME,
            "/rerank",
            accepts=lambda request: "rerankingConfiguration" in request.fields,
            errors=bedrock.ERRORS,
        ),
    ),
    history_field="documents",
    read_prompt=_read_prompt,
    parser=Parser.of_documents(Ranking, _read_document),
    has_output_tokens=False,
    errors=cohere.ERRORS,
)
