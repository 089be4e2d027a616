"""A listed model's rates at a given time and service tier, with the published rules that the list lacks."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time

from everycall._prices.catalog import ListedModel
from everycall._prices.price_file import Entry
from everycall._prices.rates import FEES, ONE_HOUR_WRITE_FACTOR, SPECIAL_TOKENS, Rates, Tariff

BATCH = ("processing", "batch")
_FLEX, _PRIORITY = ("service_tier", "flex"), ("service_tier", "priority")
_US_ONLY = ("inference_geo", "us")

_FACTORS: Mapping[tuple[str, str], Mapping[str, float]] = {
    BATCH: dict.fromkeys(("anthropic", "aws", "azure", "google", "groq", "mistral", "openai"), 0.5),
    _FLEX: {"aws": 0.5, "google": 0.5, "groq": 1},
    _PRIORITY: {"aws": 1.75, "google": 1.8},
    _US_ONLY: {"anthropic": 1.1, "azure": 1.1},
    ("speed", "fast"): {},
    **{("service_tier", tier): {} for tier in ("fast", "ultrafast", "performance")},
    # Capacity that was bought ahead.
    **{("service_tier", tier): {} for tier in ("scale", "reserved", "provisioned_throughput")},
}
"""The conditions that change the price of tokens, each with its factor by provider.

The list's own rates under a condition come first. With neither those nor a factor, there is no price.
"""

_PERPLEXITY_DISCOUNTS = {"sonar": {"low": 7, "medium": 4}, "sonar-reasoning": {"low": 7, "medium": 4}} | {
    model: {"low": 8, "medium": 4} for model in ("sonar-pro", "sonar-reasoning-pro")
}
"""Dollars off a thousand requests, by search context size. The list has the fee for the largest size."""


def tariff(listed: ListedModel, at: float, context: Mapping[str, str]) -> Tariff:
    """`at` is an epoch time, and `context` is a reply's `Billing.context`."""
    provider, model = listed
    now = datetime.fromtimestamp(at, UTC)
    variants = [
        variant
        for variant in model.price_variants or ()
        if variant.when.items() <= context.items() and _holds(variant.constraint, now)
    ]
    factor = 1.0
    for condition in context.items() & _FACTORS.keys():
        if not any(condition in variant.when.items() for variant in variants):
            if provider not in _FACTORS[condition]:
                return Tariff()
            factor *= _FACTORS[condition][provider]

    prices = _standard_prices(model, now)
    for variant in reversed(variants):
        prices |= _by_key(variant.prices)
    if provider == "perplexity" and "requests_kcount" in prices:
        discounts = _PERPLEXITY_DISCOUNTS.get(model.id, {})
        prices["requests_kcount"] -= discounts.get(context.get("search_context_size", ""), 0)
    starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return Tariff(
        tuple((above, _rates(model, prices, above).scaled(factor)) for above in sorted({-1, *starts})[::-1]),
        searches_once=model.id.startswith(("gemini-1", "gemini-2")),
        always_searches=model.id.startswith("gpt-") and "-search-" in model.id,
    )


def common_fees(models: Sequence[Entry], at: float) -> dict[str, float]:
    """Dollars a piece for each fee that is the same for all of `models` that have it."""
    now = datetime.fromtimestamp(at, UTC)
    fees = [_rates(model, _standard_prices(model, now), above=-1).fees for model in models]
    prices = {unit: {each[unit] for each in fees if unit in each} for unit in FEES}
    return {unit: distinct.pop() for unit, distinct in prices.items() if len(distinct) == 1}


def _standard_prices(model: Entry, now: datetime) -> dict[str, Entry]:
    if not isinstance(model.prices, list):
        return _by_key(model.prices)
    holding = [each for each in model.prices if _holds(each.constraint, now)]
    return _by_key((holding[-1] if holding else model.prices[0]).prices)


def _by_key(prices: Entry) -> dict[str, Entry]:
    return {key: price for key, price in vars(prices).items() if price is not None}


def _holds(constraint: Entry | None, now: datetime) -> bool:
    if constraint is None:
        return True
    if first_day := getattr(constraint, "start_date", None):
        return bool(now.date() >= first_day)
    start, end = _in_utc(constraint.start_time), _in_utc(constraint.end_time)
    return start <= now.time() < end if start <= end else not end <= now.time() < start


def _in_utc(moment: time) -> time:
    return datetime.combine(date(2000, 1, 1), moment, moment.tzinfo or UTC).astimezone(UTC).time()


def _rates(model: Entry, prices: Mapping[str, Entry], above: int) -> Rates:
    """The rates for a prompt of just over `above` tokens."""
    flat = {key: _price_above(price, above) for key, price in prices.items()}
    # A model with no price at all is free. One with other prices alone is billed by the page or the second.
    by_token = not flat or "input_mtok" in flat or "output_mtok" in flat
    input = flat.get("input_mtok", 0.0)
    if "claude" in model.id:
        flat.setdefault("cache_write_1h_mtok", ONE_HOUR_WRITE_FACTOR * input)
    list_keys = {name: name.removesuffix("tokens") + "mtok" for name in SPECIAL_TOKENS}
    return Rates(
        input=input if by_token else None,
        output=flat.get("output_mtok", 0.0),
        cache_read=flat.get("cache_read_mtok", input),
        cache_write=flat.get("cache_write_mtok", input),
        special={name: flat[key] for name, key in list_keys.items() if key in flat},
        fees={unit: flat[fee.list_key] / fee.per for unit, fee in FEES.items() if fee.list_key in flat},
        per_request=flat.get("requests_kcount", 0.0) / 1000,
    )


def _price_above(price: Entry, above: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price)
    passed = [tier for tier in price.tiers if tier.start <= above]
    return float(max(passed, key=lambda tier: tier.start).price if passed else price.base)
