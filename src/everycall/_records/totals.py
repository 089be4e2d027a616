"""Sums over attempts. Every total is a plain sum of one attempt's share, so partial totals add up."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from everycall._records.attempts import SPEND_SOURCES, Attempt, Usage
from everycall._records.base import Record

K = TypeVar("K")


class Totals(Record, frozen=True, kw_only=True):
    """What a set of attempts came to. Replayed and injected attempts add no usage or cost."""

    calls: int = 0
    attempts: int = 0
    failed: int = 0
    """Attempts whose outcome is `error`."""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    """The sum of the known costs; `None` if something may have been spent and none of it is known."""
    unknown_usage: int = 0
    """Attempts that reported no usage, other than those that a budget or the provider turned away."""
    unpriced: int = 0
    """Attempts with usage whose price is unknown, in whole or in part."""
    lost_s: float = 0.0
    """Seconds spent on failed attempts and back-off before each call's last attempt."""
    unpriced_fees: int = 0
    """Those of the `unpriced` attempts that are in `cost_usd` but for a fee."""
    estimated_cost_usd: float = 0.0
    """The sum of the guesses for attempts with unknown usage. It is no part of `cost_usd`."""
    refused: int = 0
    """Attempts that a budget kept from being sent."""

    def __add__(self, other: "Totals") -> "Totals":
        tokens = zip(structs.astuple(self.usage), structs.astuple(other.usage), strict=True)
        sums = {
            name: (getattr(self, name) or zero) + (getattr(other, name) or 0) for name, zero in ZEROS.items()
        }
        return summed(Usage(*map(_sum_reported, tokens)), sums)


ZEROS: dict[str, Any] = {name: zero for name, zero in structs.asdict(Totals()).items() if name != "usage"}
"""The fields of `Totals` that are one number each, with the zero of that number's type."""

_ROUNDING_ERROR_USD = 1e-11
"""What may be left of a stored sum once its parts are taken out again. No token costs so little."""


def summed(usage: Usage, sums: dict[str, Any]) -> Totals:
    """Totals from a sum for each of `ZEROS`. A cost of nothing but unknown parts is unknown, not zero."""
    if abs(sums["cost_usd"]) < _ROUNDING_ERROR_USD:
        sums["cost_usd"] = None if sums["unknown_usage"] or sums["unpriced"] else 0.0
    if abs(sums["estimated_cost_usd"]) < _ROUNDING_ERROR_USD:
        sums["estimated_cost_usd"] = 0.0
    return Totals(usage=usage, **sums)


def total(attempts: Iterable[Attempt]) -> Totals:
    sums = ZEROS.copy()
    usages = []
    for attempt in attempts:
        sums["attempts"] += 1
        if attempt.retry_count:
            sums["lost_s"] += attempt.lost_s
        else:
            sums["calls"] += 1
        if attempt.outcome == "error":
            sums["failed"] += 1
        if attempt.outcome == "refused":
            sums["refused"] += 1
            continue
        if attempt.source not in SPEND_SOURCES:
            continue
        if attempt.usage is None:
            sums["unknown_usage"] += attempt.status is None or attempt.status < 300
        else:
            usages.append(structs.astuple(attempt.usage))
        if attempt.cost_usd is None:
            sums["unpriced"] += attempt.usage is not None
            sums["estimated_cost_usd"] += attempt.estimated_cost_usd or 0.0
            continue
        sums["cost_usd"] += attempt.cost_usd
        if attempt.unpriced_fees:
            sums["unpriced"] += 1
            sums["unpriced_fees"] += 1
    return summed(Usage(*map(_sum_reported, zip(*usages, strict=True))), sums)


def grouped(attempts: Iterable[Attempt], key_of: Callable[[Attempt], K]) -> dict[K, list[Attempt]]:
    """Quick where neighbours have the same key, as most do."""
    groups: dict[K, list[Attempt]] = {}
    for key, neighbours in groupby(attempts, key_of):
        groups.setdefault(key, []).extend(neighbours)
    return groups


def model_of(attempt: Attempt) -> str | None:
    """The name that its costs are grouped under."""
    return attempt.model or attempt.response_model


def _sum_reported(counts: tuple[int | None, ...]) -> int | None:
    return sum(filter(None, counts)) if counts.count(None) < len(counts) else None


class GroupTotals(NamedTuple):
    """The totals of the attempts that share a key, such as a model. Those without one have the key `None`."""

    key: str | None
    totals: Totals


def dearest_first(groups: Iterable[tuple[str | None, Totals]]) -> list[GroupTotals]:
    found = map(GroupTotals._make, groups)
    return sorted(found, key=lambda g: (-(g.totals.cost_usd or 0), -g.totals.attempts, g.key or ""))
