"""What a reply says that it cost: OpenRouter, xAI and Perplexity in its usage, LiteLLM in a header."""

from typing import Annotated

from msgspec import Meta

from everycall._wire.decoding import WireObject
from everycall._wire.draft import Draft

GATEWAY_HEADER = "x-litellm-response-cost"
_MAX_DOLLARS = 1e6
_TICKS_A_DOLLAR = 1e10
Dollars = Annotated[float, Meta(ge=0, le=_MAX_DOLLARS)]


class CostDetails(WireObject):
    total_cost: Dollars | None = None
    upstream_inference_cost: Dollars | None = None


class StatedCost(WireObject):
    """The base of a usage object that may state a cost."""

    cost: Dollars | CostDetails | None = None
    is_byok: bool | None = None
    cost_details: CostDetails | None = None
    cost_in_usd_ticks: Annotated[float, Meta(ge=0, le=_MAX_DOLLARS * _TICKS_A_DOLLAR)] | None = None


def read_stated_cost(draft: Draft, usage: StatedCost) -> None:
    if (usage.cost is not None or usage.cost_in_usd_ticks) and (dollars := _dollars(usage)) is not None:
        draft.bill(stated_usd=dollars)


def _dollars(usage: StatedCost) -> float | None:
    if usage.cost_in_usd_ticks:
        return usage.cost_in_usd_ticks / _TICKS_A_DOLLAR
    if isinstance(usage.cost, CostDetails):
        return usage.cost.total_cost
    if usage.is_byok:
        # With the user's own key, `cost` is only OpenRouter's fee, and the provider sends its own bill.
        upstream = usage.cost_details.upstream_inference_cost if usage.cost_details else None
        return None if upstream is None else upstream + (usage.cost or 0)
    # OpenRouter's 0 is a free model. Anyone else's is a model that they have no price for.
    is_openrouter = usage.is_byok is not None or usage.cost_details is not None
    return usage.cost if usage.cost or is_openrouter else None


def read_gateway_header(draft: Draft, value: str) -> None:
    """LiteLLM says 0 or `None` for a stream, and for a model that it has no price for."""
    try:
        dollars = float(value)
    except ValueError:
        return
    if 0 < dollars <= _MAX_DOLLARS:
        draft.bill(stated_usd=dollars)
