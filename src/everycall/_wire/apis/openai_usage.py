"""Token counts as OpenAI's APIs, and the servers that copy them, report them."""

from everycall._wire.apis.stated_cost import StatedCost, read_stated_cost
from everycall._wire.decoding import Count, WireObject
from everycall._wire.draft import Draft, usage_of


class Details(WireObject):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    audio_tokens: Count | None = None
    image_tokens: Count | None = None


class ToolUse(WireObject):
    web_search_requests: Count | None = None


class Counts(StatedCost):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    input_tokens_details: Details | None = None
    output_tokens_details: Details | None = None
    total_tokens: Count | None = None
    # Where Together, Mistral and DeepSeek put the cache count.
    cached_tokens: Count | None = None
    num_cached_tokens: Count | None = None
    prompt_cache_hit_tokens: Count | None = None
    # How OpenRouter and Perplexity tell of their searches.
    server_tool_use_details: ToolUse | None = None
    num_search_queries: Count | None = None
    search_context_size: str | None = None


_NO_DETAILS = Details()


def read_usage(draft: Draft, counts: Counts, tier: str | None = None) -> None:
    read_stated_cost(draft, counts)
    given = counts.prompt_tokens_details or counts.input_tokens_details or _NO_DETAILS
    made = counts.completion_tokens_details or counts.output_tokens_details or _NO_DETAILS
    cached = given.cached_tokens
    if not cached:
        for count in (counts.cached_tokens, counts.num_cached_tokens, counts.prompt_cache_hit_tokens):
            if count is not None and not cached:
                cached = count
    input = counts.input_tokens if counts.prompt_tokens is None else counts.prompt_tokens
    output = counts.output_tokens if counts.completion_tokens is None else counts.completion_tokens
    reasoning = made.reasoning_tokens
    if reasoning and output is not None and counts.total_tokens == (input or 0) + output + reasoning:
        # The total shows that this server, like xAI's, counts reasoning apart from the answer.
        output += reasoning
    usage = usage_of(input, output, cached, given.cache_write_tokens, reasoning)
    if usage is None:
        return
    draft.update_usage(usage)
    if (tier and tier != "default") or counts.search_context_size or draft.billing:
        draft.bill_context(service_tier=tier, search_context_size=counts.search_context_size)
    tool_use = counts.server_tool_use_details
    if searches := tool_use.web_search_requests if tool_use else counts.num_search_queries:
        draft.bill_units(web_searches=searches)
    if given.audio_tokens or given.image_tokens or made.audio_tokens or made.image_tokens:
        draft.bill_units(
            input_audio_tokens=given.audio_tokens,
            input_image_tokens=given.image_tokens,
            output_audio_tokens=made.audio_tokens,
            output_image_tokens=made.image_tokens,
        )
