"""The record of one physical request.

An agent resends its history with every call, so an attempt holds its JSON parts as shared, immutable
bytes and decodes them when asked. Each reader gets a copy of its own, which keeps the record frozen
all the way down.
"""

from typing import Any, Literal

from msgspec import Struct

from everycall._records.base import Record
from everycall._records.jsontext import loads

Outcome = Literal[
    "running", "ok", "error", "refused", "cancelled", "abandoned", "interrupted", "waiting", "incomplete"
]
"""How an attempt, a step or a run stands. Only a step can be `waiting`, and only a run `incomplete`."""
Source = Literal["live", "manual", "replay", "injected"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter", "other"]
CostSource = Literal["own", "stated", "list"]
"""Where a cost comes from, in order of preference: the user, the reply itself, or the price list."""
LateReply = Literal["fetched", "merged"]
"""A reply that was fetched later is an attempt by itself, or is merged into the attempt that asked for it."""
BlockKind = Literal["text", "reasoning", "sealed_reasoning", "refusal", "tool_call", "verbatim"]
"""`sealed_reasoning` is a signature with no text. `verbatim` is a block in the API's own JSON."""

SPEND_SOURCES: tuple[Source, ...] = ("live", "manual")
"""The sources of the attempts that a provider bills."""


class Usage(Record, frozen=True):
    """Token counts. `None` means that the provider did not report the count."""

    input_tokens: int | None = None
    """Cache reads and writes included."""
    output_tokens: int | None = None
    """Reasoning included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class ToolCall(Record, frozen=True):
    """A model's use of a tool, which the client is to run or the provider has run."""

    id: str | None
    name: str
    arguments: str | None
    """JSON text, which a broken stream may have cut short. `None` with `content=False`."""


class Choice(Record, frozen=True, kw_only=True):
    """One more answer in a reply that has several. Its fields mean what an attempt's do."""

    text: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: FinishReason | None = None


class ReplyBlock(Record, frozen=True, omit_defaults=True):
    """One block of a reply, as a replay needs it. It points into the attempt's own fields for its content."""

    kind: BlockKind
    start: int = 0
    end: int = 0
    """The slice of `text`, `reasoning`, `refusal` or `tool_calls` that it holds."""
    name: str | None = None
    """The field that it came in, where an API's servers have several for its kind."""
    item_id: str | None = None
    signature: str | None = None
    extra: str | None = None
    """A JSON object of its other fields; for a verbatim block, of all of them."""


class Encoded(Struct, frozen=True, gc=False):
    """An attempt's JSON parts, already redacted. Internal: read the attempt's properties instead."""

    messages: tuple[bytes, ...] | None = None
    tools: tuple[bytes, ...] = ()
    params: bytes = b"{}"
    attributes: bytes = b"{}"
    rate_limit: bytes = b"{}"
    system: tuple[bytes, ...] = ()
    """The system prompt's blocks, with their cache markers, where it was sent as a list."""


class Attempt(Record, frozen=True, kw_only=True):
    """One physical request to a provider. docs/reference/records.md describes each field."""

    id: str
    run_id: str
    call_id: str
    retry_count: int = 0
    leg: str | None = None
    source: Source = "live"

    step_id: str | None = None
    session_id: str | None = None
    turn_id: str | None = None
    task_id: str | None = None
    platform: str | None = None
    aux_task: str | None = None
    caller: str | None = None
    """`path:line function` of the code that made the call."""
    trace_id: str | None = None
    parent_span_id: str | None = None
    trace_sampled: bool | None = None

    api: str = "other"
    provider: str | None = None
    base_url: str | None = None
    model: str | None = None
    streaming: bool = False
    system_prompt: str | None = None
    max_tokens: int | None = None
    message_count: int | None = None
    request_bytes: int | None = None

    started_at: float
    ended_at: float | None = None
    duration_s: float | None = None
    first_chunk_s: float | None = None
    lost_s: float = 0.0
    """Seconds since the call's previous attempt started: that failure plus the back-off."""

    outcome: Outcome = "running"
    status: int | None = None
    error_type: str | None = None
    error: str | None = None
    provider_request_id: str | None = None
    incomplete: str | None = None
    late_reply: LateReply | None = None

    # The reply. A late one replaces every field from here to `encoded`: see late.py.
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
    """The answers after the first, where the request asked for several."""
    blocks: tuple[ReplyBlock, ...] = ()
    """Empty unless the reply has ids, signatures or an order that the fields above do not tell."""
    reply_redacted: bool | None = None
    """Whether redaction changed the answer. `None` where that is not known."""
    usage: Usage | None = None
    cost_usd: float | None = None
    cost_source: CostSource | None = None
    unpriced_fees: tuple[str, ...] = ()
    """The fees, such as `web_search`, that apply but have no known price. `cost_usd` leaves them out."""
    estimated_cost_usd: float | None = None
    """A guess from sizes, only where the reply gave no usage."""

    encoded: Encoded = Encoded()

    @property
    def messages(self) -> list[Any] | None:
        """The history in the provider's own JSON, or `None` where content was not kept."""
        parts = self.encoded.messages
        return None if parts is None else [loads(part) for part in parts]

    @property
    def tools(self) -> list[Any]:
        """The tool schemas offered, in the provider's own JSON."""
        return [loads(part) for part in self.encoded.tools]

    @property
    def params(self) -> dict[str, Any]:
        """The request's remaining top-level fields."""
        return dict(loads(self.encoded.params))

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes of the enclosing steps, inner over outer."""
        return dict(loads(self.encoded.attributes))

    @property
    def rate_limit(self) -> dict[str, str]:
        """The reply's rate-limit and retry headers, by lower-case name."""
        return dict(loads(self.encoded.rate_limit))

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        del fields["encoded"]
        decoded = ("messages", "tools", "params", "attributes", "rate_limit")
        return fields | {name: getattr(self, name) for name in decoded}
