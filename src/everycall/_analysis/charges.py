"""The lines of a run's bill: each attempt that a provider charged for, with its prompt and its rates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from everycall._analysis.prompts import BYTES_A_TOKEN, Prompt, size_of
from everycall._analysis.rates import AttemptRates, Priced, rates_by_attempt, token_counts
from everycall._records.attempts import SPEND_SOURCES, Attempt, Usage
from everycall._records.formats import counted


@dataclass(eq=False, slots=True)
class Charge:
    attempt: Attempt
    number: int
    """The attempt's place in its run, from 1, as `everycall show --attempt` takes it."""
    prompt: Prompt
    usage: Usage = field(init=False)
    history_size: float = field(init=False)
    scale: float = field(init=False)
    """The reported tokens for each one that is guessed from the prompt's sizes."""
    pricing: AttemptRates | None = None

    # Set by `conversations.link`.
    previous: "Charge | None" = None
    """The call before this one in its conversation."""
    is_branch: bool = False
    """Another call had already gone on from `previous`."""
    conversation: int = 0
    """The number of its conversation's first attempt."""

    def __post_init__(self) -> None:
        attempt, prompt = self.attempt, self.prompt
        self.usage, self.history_size = attempt.usage or Usage(), size_of(prompt.history)
        size = self.preamble_size + self.history_size
        if attempt.encoded.messages is None:
            size = max(size, (attempt.request_bytes or 0) / BYTES_A_TOKEN)
        self.scale = self.input_tokens / size if size else 0.0
        if not self.counts_its_prompt:
            self.scale = min(self.scale, 1.0)

    @property
    def input_tokens(self) -> int:
        return self.usage.input_tokens or 0

    @property
    def preamble_size(self) -> float:
        """Of the tools and the system prompt, which come before the history."""
        return self.prompt.toolset.size + size_of(self.prompt.system)

    @property
    def counts_its_prompt(self) -> bool:
        """Whether `input_tokens` counts the recorded prompt and no more. A provider's own tools add to it."""
        return self.prompt.is_whole and not self.attempt.server_tool_calls

    def cost_of(self, start: float, tokens: float) -> float | None:
        """What a stretch of the input cost. The cache's reads come first in a prompt, and then its writes."""
        if self.pricing is None:
            return None
        rates, counts = self.pricing.rates, token_counts(self.usage)
        from_cache = min(max(counts.cache_read - start, 0), tokens)
        into_cache = min(max(counts.cache_read + counts.cache_write - start, 0), tokens) - from_cache
        uncached = tokens - from_cache - into_cache
        return from_cache * rates.cache_read + into_cache * rates.cache_write + uncached * rates.uncached


def is_charged(attempt: Attempt) -> bool:
    """Whether a provider did work for it that is billed, although the amount may be unknown."""
    if attempt.source not in SPEND_SOURCES or attempt.outcome in ("running", "refused"):
        return False
    if attempt.outcome == "ok" or attempt.cost_usd or attempt.estimated_cost_usd:
        return True
    return bool(attempt.text or attempt.tool_calls or (attempt.usage and any(token_counts(attempt.usage))))


def set_rates(charges: Sequence[Charge]) -> None:
    rates = rates_by_attempt(
        Priced(each.attempt, usage, cost, any(marker.ttl == "1h" for marker in each.prompt.markers))
        for each in charges
        if (usage := each.attempt.usage) and (cost := each.attempt.cost_usd) is not None
    )
    for each in charges:
        each.pricing = rates.get(each.attempt.id)


def known_sum(costs: Iterable[float | None]) -> float | None:
    """`None` if no cost is known."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def ids_of(charges: Iterable[Charge]) -> tuple[str, ...]:
    """Each once, in start order."""
    return tuple(each.attempt.id for each in sorted(set(charges), key=lambda each: each.number))


def where(charges: Sequence[Charge]) -> str:
    """Such as "3 attempts, first #2 at agent.py:40 ask"."""
    first = min(charges, key=lambda each: each.number)
    place = f"#{first.number}" + (f" at {first.attempt.caller}" if first.attempt.caller else "")
    count = len(set(charges))
    return f"attempt {place}" if count == 1 else f"{counted(count, 'attempt')}, first {place}"
