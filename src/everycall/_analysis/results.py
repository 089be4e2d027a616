"""What the analysis finds, as frozen records. `to_dict()` gives each ready for JSON.

Their texts quote recorded content, so whoever shows them must escape them.
"""

from typing import Any, Literal

from everycall._records.base import Record

JSON_VERSION = 1

Kind = Literal["cache_miss", "duplicate", "loop", "large_result", "unused_tools", "unfinished"]
Reason = Literal[
    "system_changed",
    "tools_changed",
    "messages_changed",
    "model_changed",
    "expired",
    "not_requested",
    "unknown",
]
Section = Literal["model", "tools", "system", "messages"]


class InputSplit(Record, frozen=True):
    """Input tokens by what they were spent on: estimated from sizes, and scaled to the reported counts."""

    system: int = 0
    tools: int = 0
    history: int = 0
    tool_results: int = 0


class Finding(Record, frozen=True, kw_only=True):
    """One kind of waste, at one place."""

    kind: Kind
    attempt_ids: tuple[str, ...]
    """The attempts that paid for it, in start order."""
    cost_usd: float | None
    """What it wasted. `None` if none of those attempts has a known price."""
    message: str
    """What happened and where, and then the cure."""
    reason: Reason | None = None
    """Why the cache was missed."""
    before: str | None = None
    """For a cache miss, the previous call's text around the first difference."""
    after: str | None = None
    tool: str | None = None
    """The tool of a `loop` or a `large_result`."""
    tools: tuple[str, ...] = ()
    """The names of `unused_tools`."""


class Explanation(Record, frozen=True, kw_only=True):
    context: InputSplit
    findings: tuple[Finding, ...]
    """Dearest first."""
    cost_usd: float | None
    """What the attempts cost in all, as in `Totals`."""
    unsplit_tokens: int
    """The input tokens that are not in `context`, because their content is not in the record."""
    notes: tuple[str, ...]
    """A sentence for each thing that could not be told."""

    def to_dict(self) -> dict[str, Any]:
        return {"version": JSON_VERSION, **super().to_dict()}


class Difference(Record, frozen=True, kw_only=True):
    """The first place where two prompts differ."""

    section: Section
    place: str
    """Such as "the system prompt" or "message 3 (user)"."""
    before: str
    """The first prompt's text around the difference. It is empty where that prompt has nothing."""
    after: str


class Figures(Record, frozen=True, kw_only=True):
    """What one call, or all the calls of a step or a run, came to."""

    calls: int
    attempts: int
    input_tokens: int | None
    cache_read_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    """The sum of the known costs, as in `Totals`."""
    unknown_costs: int
    """The attempts whose cost is missing from `cost_usd`, in whole or in part."""
    duration_s: float
    """The time of each call from its first request to its last reply, summed."""


class Call(Record, frozen=True, kw_only=True):
    attempt_id: str
    """Of its last attempt."""
    model: str | None
    outcome: str
    tools_called: tuple[str, ...]
    figures: Figures


class CallPair(Record, frozen=True, kw_only=True):
    """The calls that have the same place in two runs. One is `None` where that run made fewer."""

    step: str
    """The names of the enclosing steps, joined by " > ". It is empty outside any step."""
    number: int
    """Its place among that step's calls, from 1."""
    a: Call | None
    b: Call | None
    difference: Difference | None
    """`None` if the prompts are the same, or one of them is missing."""


class StepPair(Record, frozen=True, kw_only=True):
    step: str
    a: Figures
    b: Figures


class ToolCount(Record, frozen=True):
    """How often the model called a tool in each run."""

    name: str
    a: int
    b: int


class Comparison(Record, frozen=True, kw_only=True):
    a: Figures
    b: Figures
    steps: tuple[StepPair, ...]
    tools: tuple[ToolCount, ...]
    calls: tuple[CallPair, ...]
    """In the order of run B, and then those that only run A made."""
    first_difference: CallPair | None
    """The first of `calls` whose prompts differ."""
    notes: tuple[str, ...]
    """A sentence for each thing that could not be told."""

    def to_dict(self) -> dict[str, Any]:
        return {"version": JSON_VERSION, **super().to_dict()}
