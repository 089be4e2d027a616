"""What the parsers take and give. Nothing here is redacted yet."""

from typing import Literal

from msgspec import Raw, Struct

from everycall._records.attempts import Choice, FinishReason, ReplyBlock, ToolCall, Usage
from everycall._wire.routes import Route

MAX_BODY = 64 * 2**20
"""The most bytes of one body that are kept, before or after decompression."""

Outcome = Literal["ok", "error", "abandoned"]
Incomplete = Literal["unparsed", "too_large"]


class Request(Struct, frozen=True, kw_only=True, gc=False):
    api: str
    route: Route | None = None
    """The one that the body fitted, which may not be the first that fitted the path."""
    provider: str | None = None
    base_url: str | None = None
    """The URL up to the API's own suffix, with no user part, query or fragment."""
    model: str | None = None
    streaming: bool = False
    system_prompt: str | None = None
    system: list[Raw] | None = None
    """The system prompt's blocks as sent, with their cache markers, where it was a list of them."""
    messages: list[Raw] | None = None
    """One JSON value a message, as sent. `None` where the body could not be read."""
    tools: list[Raw] | None = None
    max_tokens: int | None = None
    params: bytes = b"{}"
    """A JSON object: the top-level fields other than model, history, system prompt, tools and stream."""
    incomplete: str | None = None


Units = tuple[tuple[str, int], ...]
"""Counts by name, such as `("web_searches", 2)`. `_prices/rates.py` lists the names that are priced."""


class ModelUsage(Struct, frozen=True, gc=False):
    model: str | None
    usage: Usage
    units: Units = ()
    fee: str | None = None
    """For work on the side: the unpriced fee that it is if its model has no price."""


class Billing(Struct, frozen=True, gc=False):
    """What a reply says about its price, beyond `Usage`. A parser sets it with `Draft.bill` and its like."""

    context: tuple[tuple[str, str], ...] = ()
    """Conditions that may change the rates, such as `("service_tier", "flex")`."""
    units: Units = ()
    """Tokens with a rate of their own, which are part of the usage, and things that are billed apiece."""
    batch: bool = False
    """The reply is a result of a batch."""
    stated_usd: float | None = None
    """What the reply, or a gateway's header, says that it cost."""
    billed_usage: Usage | None = None
    """The counts to price, where they are not the reply's usage."""
    model: str | None = None
    """The model to price, where it may be neither the reply's nor the request's."""
    other_models: tuple[ModelUsage, ...] = ()
    """What other models did for this reply, which is billed at their rates and is not in its usage."""
    no_output: bool = False
    """The reply has no output count, but its total shows that there was no output."""


class Reply(Struct, frozen=True, kw_only=True, gc=False):
    outcome: Outcome
    """`abandoned` says that the reader stopped before the reply's end."""
    error_type: str | None = None
    error: str | None = None
    provider_request_id: str | None = None
    rate_limit: dict[str, str] | None = None
    incomplete: str | None = None
    response_id: str | None = None
    response_model: str | None = None
    finish_reason: FinishReason | None = None
    provider_finish_reason: str | None = None
    text: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    server_tool_calls: tuple[ToolCall, ...] = ()
    other_choices: tuple[Choice, ...] = ()
    blocks: tuple[ReplyBlock, ...] = ()
    usage: Usage | None = None
    billing: Billing | None = None
    """For `Prices.cost`; `None` where the standard rates say it all."""
    answered: bool = False
    """The reader stopped with the whole answer, before an empty last event. Closing there is `ok`."""
