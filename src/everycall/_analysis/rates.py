"""The rates at which each attempt was priced, worked out from its stored cost and usage.

A record keeps its cost, but not its rates. The price list gives them where it agrees with that cost. Where
it does not, the user had rates of their own, and a model's costs are equations that those rates must solve.
Whatever is still left over, such as a batch's discount, scales all the rates of that attempt alike.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import isclose, sqrt
from operator import mul
from typing import Literal, NamedTuple

from everycall._prices import Prices
from everycall._prices.rates import MILLION
from everycall._records.attempts import Attempt, Usage
from everycall._wire.answers import uncached_input_tokens
from everycall._wire.parsed import Request

_TOLERANCE = 1e-6


class TokenRates(NamedTuple):
    """Dollars a token."""

    uncached: float
    cache_read: float
    cache_write: float
    output: float


class TokenCounts(NamedTuple):
    """The tokens that each of `TokenRates` applies to, in the same order."""

    uncached: int
    cache_read: int
    cache_write: int
    output: int


Discount = Literal["known", "assumed", "unknown"]
"""How sure the rate of a cache read is. Where no cost shows the user's own, the list's ratio is assumed."""


class AttemptRates(NamedTuple):
    rates: TokenRates
    discount: Discount


class Priced(NamedTuple):
    """An attempt with a known cost."""

    attempt: Attempt
    usage: Usage
    cost_usd: float
    writes_for_an_hour: bool


_USUAL = TokenRates(uncached=1e-6, cache_read=1e-7, cache_write=1e-6, output=4e-6)
"""The proportions that the search starts from, for a model that is not in the price list."""


def rates_by_attempt(attempts: Iterable[Priced]) -> dict[str, AttemptRates]:
    """By the attempt's id."""
    prices = Prices()
    by_model: defaultdict[tuple[str | None, ...], list[Priced]] = defaultdict(list)
    for each in attempts:
        by_model[each.attempt.model, each.attempt.response_model, each.attempt.cost_source].append(each)
    found = {}
    for group in by_model.values():
        listed = [_listed(prices, each) for each in group]
        # Stores of format 1 do not say where a cost came from.
        may_be_own = group[0].attempt.cost_source in ("own", None) or not listed[0]
        own = _solved(group, listed[0] or _USUAL) if may_be_own else None
        shows_reads = own is not None and any(each.usage.cache_read_tokens for each in group)
        for each, rates in zip(group, listed, strict=True):
            scaled = _scaled_to_cost(own or rates or _USUAL, each)
            found[each.attempt.id] = AttemptRates(scaled, _discount(each, rates, shows_reads))
    return found


def _discount(priced: Priced, listed: TokenRates | None, shows_reads: bool) -> Discount:
    if shows_reads:
        return "known"
    return "unknown" if listed is None else "assumed" if priced.attempt.cost_source == "own" else "known"


def token_counts(usage: Usage) -> TokenCounts:
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    return TokenCounts(uncached_input_tokens(usage), read, written, usage.output_tokens or 0)


def _listed(prices: Prices, priced: Priced) -> TokenRates | None:
    attempt = priced.attempt
    request = Request(
        api=attempt.api, provider=attempt.provider, base_url=attempt.base_url, model=attempt.model
    )
    tokens = priced.usage.input_tokens or 0
    rates = prices.rates(
        request, attempt.started_at, input_tokens=tokens, response_model=attempt.response_model
    )
    if rates is None or not rates.input:
        return None
    long_write = rates.special.get("cache_write_1h_tokens") if priced.writes_for_an_hour else None
    per_million = rates.input, rates.cache_read, long_write or rates.cache_write, rates.output or 0
    return TokenRates(*(rate / MILLION for rate in per_million))


def _scaled_to_cost(rates: TokenRates, priced: Priced) -> TokenRates:
    expected = _dot(rates, token_counts(priced.usage))
    factor = priced.cost_usd / expected if expected else 1
    if priced.attempt.server_tool_calls:
        factor = min(factor, 1)  # What it cost beyond its tokens is the tools' fees.
    return TokenRates(*(rate * factor for rate in rates))


def _solved(attempts: Sequence[Priced], guess: TokenRates) -> TokenRates | None:
    """The rates nearest to the proportions of `guess` that give every attempt its cost, if there are any.

    The unknowns are the factors by which the guessed rates are off. Each equation corrects them only in the
    direction that the earlier ones left open (Gram-Schmidt), so those stay solved.
    """
    rows = [
        (list(map(mul, guess, token_counts(each.usage))), each.cost_usd)
        for each in attempts
        if not each.attempt.server_tool_calls and any(token_counts(each.usage))
    ]
    if not (guessed_usd := sum(sum(row) for row, _ in rows)):
        return None
    factors = [sum(cost for _, cost in rows) / guessed_usd] * len(guess)
    settled: list[list[float]] = []
    for row, cost in rows:
        direction = row
        for other in settled:
            direction = _plus(direction, other, -_dot(direction, other))
        if (length := sqrt(_dot(direction, direction))) > _TOLERANCE * sum(row):
            settled.append([each / length for each in direction])
            factors = _plus(factors, settled[-1], (cost - _dot(factors, row)) / length)
        elif not isclose(_dot(factors, row), cost, rel_tol=100 * _TOLERANCE):
            return None
    if min(factors) < -_TOLERANCE:
        return None
    # A kind of token that no attempt had keeps its proportion to uncached input.
    seen = [any(row[kind] for row, _ in rows) for kind in range(len(guess))]
    factors = [factor if is_seen else factors[0] for factor, is_seen in zip(factors, seen, strict=True)]
    return TokenRates(*map(mul, guess, factors))


def _dot(first: Iterable[float], second: Iterable[float]) -> float:
    return float(sum(map(mul, first, second)))


def _plus(vector: Sequence[float], other: Sequence[float], times: float) -> list[float]:
    return [one + times * two for one, two in zip(vector, other, strict=True)]
