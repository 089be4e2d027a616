"""What a reply cost, in dollars, from the user's rates or else from genai-prices' bundled data.

genai-prices takes tens of microseconds a call, so it is asked once for a model's rates and the sum is done
here. Rates hold for the quarter of an hour that they were looked up in: no price changes within one.
Replies with counts that have rates of their own, such as audio, are rare and go to genai-prices whole.
"""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from everycall._records.attempts import Usage
from everycall._records.cache import Cache
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Billing, Request

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_KEYS = ("input", "output", "cache_read", "cache_write")
_PERIOD_S = 900
_MAX_CACHED = 1024
_MAX_NAME = 512
_EXAMPLE = 'prices={"my-model*": {"input": 0.5, "output": 1.5}}'
_Context = tuple[tuple[str, str], ...]


class _Rates(Struct, frozen=True, gc=False):
    """Dollars a million tokens, for calls with more than `above` input tokens."""

    input: float
    output: float | None
    """`None` where the user gave no rate: only a reply without output can then be priced."""
    cache_read: float
    cache_write: float
    reasoning: float | None = None
    request: float = 0.0
    """Dollars a million requests."""
    above: int = -1


class _Tariff(Struct, frozen=True, gc=False):
    tiers: tuple[_Rates, ...]
    """The highest threshold first."""
    listed: "ModelPrice | None" = None


def load() -> None:
    """Import genai-prices and its data now, so that the first call to be priced does not wait for them."""
    _providers()


class Prices:
    """Prices replies. `overrides` maps a model pattern to dollars a million tokens; the first match wins."""

    def __init__(self, overrides: Mapping[str, Mapping[str, float]] | None = None) -> None:
        if overrides is not None and not isinstance(overrides, Mapping):
            raise TypeError(f"prices must be a mapping, as in {_EXAMPLE}; got {type(overrides).__name__}")
        self._overrides = [(pattern, _check(pattern, rates)) for pattern, rates in (overrides or {}).items()]
        # Without overrides every recording shares one cache, so that a short one starts warm.
        self._tariffs = Cache(_MAX_CACHED) if self._overrides else _LISTED_TARIFFS

    def cost(
        self,
        request: Request,
        response_model: str | None,
        usage: Usage,
        at: float,
        billing: Billing | None = None,
    ) -> float | None:
        """Dollars at the epoch time `at`; `None` if the model has no price, or a priced count is unknown."""
        context = billing.context if billing else ()
        key = (request.base_url, request.provider, response_model, request.model, at // _PERIOD_S, context)
        tariff = self._tariffs.get(key)
        if tariff is None:
            tariff = self._find(request, response_model, at, context)
            if len(repr(key)) <= 4 * _MAX_NAME:
                self._tariffs.put(key, tariff)

        given, made = usage.input_tokens, usage.output_tokens
        for rates in tariff.tiers:
            if (given or 0) > rates.above:
                break
        else:
            return None
        if given is None or made is None:
            has_output = api_named(request.api).has_output_tokens and not (billing and billing.no_output)
            if (given is None and rates.input) or (made is None and rates.output != 0 and has_output):
                return None
            given, made = given or 0, made or 0
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        fresh = given - read - written
        total = read * rates.cache_read + written * rates.cache_write + rates.request
        if fresh > 0:
            total += fresh * rates.input
        if made:
            if rates.output is None:
                return None
            total += made * rates.output
            if rates.reasoning is not None:
                total += min(usage.reasoning_tokens or 0, made) * (rates.reasoning - rates.output)
        if billing is None:
            return total / 1e6
        return self._with_extras(total / 1e6, tariff, request, usage, at, billing)

    def _with_extras(
        self, cost: float, tariff: _Tariff, request: Request, usage: Usage, at: float, billing: Billing
    ) -> float | None:
        if billing.units and tariff.listed is not None:
            cost = _cost_by_unit(tariff.listed, usage, billing) or cost
        for model, advice in billing.advisors:
            advisor = Request(api=request.api, provider=request.provider, base_url=request.base_url)
            if (extra := self.cost(advisor, model, advice, at)) is None:
                return None
            cost += extra
        return cost

    def _find(self, request: Request, response_model: str | None, at: float, context: _Context) -> _Tariff:
        names = [name for name in (response_model, request.model) if name and len(name) <= _MAX_NAME]
        for name in names:
            for pattern, rates in self._overrides:
                if pattern == name or fnmatchcase(name.lower(), pattern.lower()):
                    return _Tariff((rates,))
        for name in names:
            if model := _find_model(request.provider, request.base_url, name):
                return _tariff(model.get_prices(datetime.fromtimestamp(at, UTC), dict(context)))
        return _Tariff(())


_LISTED_TARIFFS: Cache[tuple[object, ...], _Tariff] = Cache(_MAX_CACHED)


def _check(pattern: object, rates: object) -> _Rates:
    if not isinstance(pattern, str) or not isinstance(rates, Mapping):
        raise TypeError(f"prices[{pattern!r}] must map a model pattern to its rates, as in {_EXAMPLE}")
    for key, rate in rates.items():
        if key not in _KEYS:
            raise ValueError(f"prices[{pattern!r}] has the unknown key {key!r}; use {', '.join(_KEYS)}")
        where = f"prices[{pattern!r}][{key!r}]"
        if isinstance(rate, bool) or not hasattr(rate, "__float__"):
            raise TypeError(f"{where} must be a number of dollars a million tokens; got {rate!r}")
        if not 0 <= float(rate) < math.inf:
            raise ValueError(f"{where} must be finite and not negative; got {rate!r}")
    if "input" not in rates:
        raise ValueError(f"prices[{pattern!r}] needs an 'input' rate, as in {_EXAMPLE}")
    given = float(rates["input"])
    made = float(rates["output"]) if "output" in rates else None
    return _Rates(given, made, float(rates.get("cache_read", given)), float(rates.get("cache_write", given)))


def _providers() -> "list[Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


def _find_model(provider_id: str | None, base_url: str | None, name: str) -> "ModelInfo | None":
    """genai-prices' own look-up keeps every name it is asked about, so the search is done here."""
    providers = _providers()
    name = name.lower().removeprefix("models/")
    if name.startswith("arn:"):
        name = name.rpartition("/")[2]
    hosts = [provider for provider in providers if provider.id == provider_id]
    hosts = hosts or [provider for provider in providers if re.match(provider.api_pattern, base_url or "")]
    if hosts:
        return hosts[0].find_model(name, all_providers=providers)

    # An unknown host is a proxy, perhaps one that names models as `maker/model` or as Bedrock does.
    maker, _, bare = name.rpartition("/")
    candidates = [(provider, bare) for provider in providers if provider.id == maker]
    candidates += [(one, bare) for one in providers if one.model_match and one.model_match.is_match(bare)]
    # The makers' own name patterns leave out OpenAI's embedding and audio models.
    last_resort = "aws" if re.match(r"[a-z-]+\.[a-z]", bare) else "openai"
    candidates += [(provider, bare) for provider in providers if provider.id == last_resort]
    found = (provider.find_model(model, all_providers=providers) for provider, model in candidates)
    return next(filter(None, found), None)


def _tariff(listed: "ModelPrice") -> _Tariff:
    prices: dict[str, Any] = {key: price for key, price in vars(listed).items() if price is not None}
    if prices and "input_mtok" not in prices and "output_mtok" not in prices:
        # Billed by the hour, page or character, which no reply's token counts can tell.
        return _Tariff(())

    def rates(above: int) -> _Rates:
        def rate(key: str, default: float) -> float:
            price = prices.get(key, default)
            passed = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
            return float(passed[-1] if passed else getattr(price, "base", price))

        given, made = rate("input_mtok", 0), rate("output_mtok", 0)
        read, written = rate("cache_read_mtok", given), rate("cache_write_mtok", given)
        request = rate("requests_kcount", 0) * 1000
        reasoning = rate("output_reasoning_mtok", 0) if "output_reasoning_mtok" in prices else None
        return _Rates(given, made, read, written, reasoning, request, above)

    starts = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return _Tariff(tuple(rates(above) for above in sorted({-1, *starts}, reverse=True)), listed)


def _cost_by_unit(listed: "ModelPrice", usage: Usage, billing: Billing) -> float | None:
    from genai_prices import Usage as Counts

    counts = usage.to_dict()
    counts["output_reasoning_tokens"] = counts.pop("reasoning_tokens")
    counts = {name: count for name, count in counts.items() if count} | dict(billing.units)
    try:
        return float(listed.calc_price(Counts(**counts))["total_price"])
    except ValueError:
        # The counts contradict each other, or leave their overlap open.
        return None
