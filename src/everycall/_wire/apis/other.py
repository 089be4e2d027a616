"""Every other model endpoint: the model, any error, and usage in whichever known shape it comes."""

from collections.abc import Mapping

from msgspec import field

from everycall._wire.apis import gemini
from everycall._wire.apis.openai_usage import Counts, read_usage
from everycall._wire.draft import Draft, add, parser, usage_of
from everycall._wire.errors import Problem
from everycall._wire.shapes import Count, Part

_LAST_EVENTS = (".completed", ".complete", ".done")


class AnyCounts(Counts):
    """With the names of Gemini's interactions."""

    total_input_tokens: Count | None = None
    total_output_tokens: Count | None = None
    total_thought_tokens: Count | None = None
    total_tool_use_tokens: Count | None = None
    total_cached_tokens: Count | None = None


class InvocationMetrics(Part, rename="camel"):
    input_token_count: Count | None = None
    output_token_count: Count | None = None
    cache_read_input_token_count: Count | None = None
    cache_write_input_token_count: Count | None = None


class Statistics(Part):
    token_count: Count | None = None


class Embedding(Part):
    statistics: Statistics | None = None


class Prediction(Part):
    embeddings: Embedding | None = None


class Interaction(Part):
    model: str | None = None
    usage: AnyCounts | None = None


class Anything(Part):
    type: str | None = None
    event_type: str | None = None
    model: str | None = None
    usage: AnyCounts | None = None
    error: Problem | str | None = None
    interaction: Interaction | None = None
    usage_metadata: gemini.Counts | None = field(default=None, name="usageMetadata")
    metrics: InvocationMetrics | None = field(default=None, name="amazon-bedrock-invocationMetrics")
    # Ollama's own API.
    done: bool | None = None
    prompt_eval_count: Count | None = None
    eval_count: Count | None = None
    # Vertex's text embeddings.
    predictions: list[Prediction] | None = None


def _read_document(draft: Draft, reply: Anything) -> None:
    source = reply.interaction or reply
    draft.model = source.model or draft.model
    if reply.error:
        draft.fail(reply.error)
    if counts := source.usage:
        _read_counts(draft, counts)
    if reply.usage_metadata:
        gemini.read_usage(draft, reply.usage_metadata)
    if reply.metrics:
        _read_metrics(draft, reply.metrics)
    statistics = [one.embeddings.statistics for one in reply.predictions or () if one.embeddings]
    given = add(reply.prompt_eval_count, *(one.token_count for one in statistics if one))
    draft.usage = usage_of(given, reply.eval_count) or draft.usage
    if reply.done or reply.metrics or (reply.type or reply.event_type or "").endswith(_LAST_EVENTS):
        draft.ended = True


def _read_counts(draft: Draft, counts: AnyCounts) -> None:
    read_usage(draft, counts)
    interaction = usage_of(
        add(counts.total_input_tokens, counts.total_tool_use_tokens),
        add(counts.total_output_tokens, counts.total_thought_tokens),
        counts.total_cached_tokens,
        reasoning=counts.total_thought_tokens,
    )
    draft.usage = interaction or draft.usage


def _read_metrics(draft: Draft, metrics: InvocationMetrics) -> None:
    read, written = metrics.cache_read_input_token_count, metrics.cache_write_input_token_count
    given = None if metrics.input_token_count is None else add(metrics.input_token_count, read, written)
    draft.usage = usage_of(given, metrics.output_token_count, read, written) or draft.usage


def read_bedrock_headers(draft: Draft, headers: Mapping[str, str]) -> None:
    """InvokeModel reports usage in headers, whatever the model's own format."""
    names = ("input", "output", "cache-read-input", "cache-write-input")
    texts = (headers.get(f"x-amzn-bedrock-{name}-token-count", "") for name in names)
    counts = (int(text) if text.isdecimal() and len(text) <= 12 else None for text in texts)
    _read_metrics(draft, InvocationMetrics(*counts))


def _read_events(draft: Draft, events: list[Anything]) -> None:
    for event in events:
        _read_document(draft, event)


PARSER = parser(Anything, _read_document, Anything, _read_events)
