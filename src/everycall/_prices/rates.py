"""A model's rates, and the sum that turns counts into dollars."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from everycall._records.attempts import Usage

MILLION = 1_000_000
ONE_HOUR_WRITE_FACTOR = 2
"""Anthropic bills a write to its one-hour cache at this many times the rate of input."""


class Fee(NamedTuple):
    """Something that is billed by the piece, and not by the token."""

    name: str
    """As in `Attempt.unpriced_fees`, and in a user's own rates."""
    list_key: str
    """As in the price list."""
    per: int = 1000
    """How many pieces a price is quoted for."""
    replaces_tokens: bool = False
    """A model that has this fee is billed by it alone. One that has not is billed by its tokens."""


FEES = {
    "web_searches": Fee("web_search", "web_searches_kcount"),
    "storage_searches": Fee("file_search", "storage_searches_kcount"),
    "social_searches": Fee("x_search", "social_searches_kcount"),
    "maps_searches": Fee("maps_search", "maps_searches_kcount"),
    "code_executions": Fee("code_execution", "code_executions_kcount"),
    "generated_images": Fee("image_generation", "generated_images_kcount"),
    "rerank_searches": Fee("rerank_search", "rerank_searches_kcount", replaces_tokens=True),
    "input_document_pages": Fee("page", "input_document_kpages", replaces_tokens=True),
    "audio_seconds": Fee("audio_hour", "audio_hours", per=3600, replaces_tokens=True),
}
"""By their names in `Billing.units`."""

_MEDIA = ("audio", "image", "video")
SPECIAL_TOKENS = (
    "cache_write_1h_tokens",
    "output_reasoning_tokens",
    *(kind.format(medium) for kind in ("input_{}_tokens", "cache_{}_read_tokens") for medium in _MEDIA),
    *(f"output_{medium}_tokens" for medium in _MEDIA),
)
"""The tokens that can have a rate of their own, by their names in `Billing.units`."""


class Rates(Struct, frozen=True, kw_only=True, gc=False):
    """Dollars a million tokens, unless a field says otherwise."""

    input: float | None
    """`None` for a model that is not billed by the token."""
    output: float | None
    """`None` where the user gave no rate: only a reply without output can then be priced."""
    cache_read: float
    cache_write: float
    special: Mapping[str, float] = {}
    """For those of `SPECIAL_TOKENS` that have a rate. The others cost the same as text."""
    fees: Mapping[str, float] = {}
    """Dollars a piece, for those of `FEES` that have a price."""
    per_request: float = 0.0
    """Dollars that every request costs, whatever its size."""

    def cost(self, usage: Usage, units: Mapping[str, int] | None = None) -> float | None:
        """Dollars for one request and its tokens, without fees. A count that is `None` counts as 0.

        `units` says how many of those tokens are of the kinds in `SPECIAL_TOKENS`. The result is `None`
        where a rate that is needed is missing.
        """
        output = usage.output_tokens or 0
        if self.input is None or (output and self.output is None):
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        uncached = max((usage.input_tokens or 0) - read - written, 0)
        total = uncached * self.input + read * self.cache_read + written * self.cache_write
        total += output * (self.output or 0)
        if self.special and (units or usage.reasoning_tokens):
            total += self._surcharge(usage, uncached, units or {})
        return total / MILLION + self.per_request

    def _surcharge(self, usage: Usage, uncached: int, units: Mapping[str, int]) -> float:
        """What the special tokens cost beyond the plain rate at which they were already counted."""

        def beyond(plain_rate: float | None, plain_count: int | None, name: str, count: int) -> float:
            # A part that is larger than its whole cannot be right, and then the plain rate stands.
            if name not in self.special or not 0 < count <= (plain_count or 0):
                return 0.0
            return count * (self.special[name] - (plain_rate or 0))

        output, name = usage.output_tokens or 0, "cache_write_1h_tokens"
        total = beyond(self.cache_write, usage.cache_write_tokens, name, units.get(name, 0))
        reasoning = min(usage.reasoning_tokens or 0, output)
        total += beyond(self.output, output, "output_reasoning_tokens", reasoning)
        for medium in _MEDIA:
            sent, cached, made = (
                f"input_{medium}_tokens",
                f"cache_{medium}_read_tokens",
                f"output_{medium}_tokens",
            )
            # Where the reply does not say which media were cached, text is taken to be cached first.
            uncached_media = min(units.get(sent, 0) - units.get(cached, 0), uncached)
            total += beyond(self.input, uncached, sent, uncached_media)
            total += beyond(self.cache_read, usage.cache_read_tokens, cached, units.get(cached, 0))
            total += beyond(self.output, output, made, units.get(made, 0))
        return total

    def scaled(self, factor: float) -> "Rates":
        """With every token at `factor` times its rate. Tiers and batches leave fees as they are."""
        return Rates(
            input=self.input and self.input * factor,
            output=self.output and self.output * factor,
            cache_read=self.cache_read * factor,
            cache_write=self.cache_write * factor,
            special={name: rate * factor for name, rate in self.special.items()},
            fees=self.fees,
            per_request=self.per_request,
        )


class Tariff(Struct, frozen=True, gc=False):
    """A model's rates for each length of prompt."""

    steps: tuple[tuple[int, Rates], ...] = ()
    """Rates with the count of input tokens above which they apply, highest first. Empty without a price."""
    is_own: bool = False
    searches_once: bool = False
    """A reply pays for one web search, however many it made."""
    always_searches: bool = False
    """Every reply pays for a web search, and none says so."""

    def rates(self, input_tokens: int) -> Rates | None:
        for above, rates in self.steps:
            if input_tokens > above:
                return rates
        return None
