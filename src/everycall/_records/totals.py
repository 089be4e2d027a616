"""Sums over attempts. Every total is a plain sum of one attempt's share, so partial totals add up."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from everycall._records.attempts import SPEND_SOURCES, Attempt, Usage


class Totals(Struct, frozen=True, kw_only=True, gc=False):
    """What a set of attempts came to. Replayed and injected attempts add no usage or cost."""

    calls: int = 0
    attempts: int = 0
    failed: int = 0
    """Attempts whose outcome is `error`."""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    """The sum of the known costs; `None` if something may have been spent and none of it is known."""
    unknown_usage: int = 0
    """Attempts that reported no usage, other than those the provider refused with a status."""
    unpriced: int = 0
    """Attempts with usage but no price."""
    lost_s: float = 0.0
    """Seconds spent on failed attempts and back-off before each call's last attempt."""

    def to_dict(self) -> dict[str, Any]:
        return structs.asdict(self) | {"usage": self.usage.to_dict()}

    def __add__(self, other: "Totals") -> "Totals":
        unknown_usage, unpriced = self.unknown_usage + other.unknown_usage, self.unpriced + other.unpriced
        pairs = zip(structs.astuple(self.usage), structs.astuple(other.usage), strict=True)
        return Totals(
            calls=self.calls + other.calls,
            attempts=self.attempts + other.attempts,
            failed=self.failed + other.failed,
            usage=Usage(*map(_sum_reported, pairs)),
            cost_usd=known_cost((self.cost_usd or 0.0) + (other.cost_usd or 0.0), unknown_usage + unpriced),
            unknown_usage=unknown_usage,
            unpriced=unpriced,
            lost_s=self.lost_s + other.lost_s,
        )


def known_cost(cost: float, unknown_parts: int) -> float | None:
    """A sum of nothing but unknown parts is unknown, not zero."""
    return None if unknown_parts and not cost else cost


def _sum_reported(counts: tuple[int | None, ...]) -> int | None:
    return sum(filter(None, counts)) if counts.count(None) < len(counts) else None


def total(attempts: Iterable[Attempt]) -> Totals:
    calls = count = failed = unknown_usage = unpriced = 0
    cost = lost_s = 0.0
    usages = []
    for attempt in attempts:
        count += 1
        if attempt.retry_count:
            lost_s += attempt.lost_s
        else:
            calls += 1
        if attempt.outcome == "error":
            failed += 1
        if attempt.source not in SPEND_SOURCES:
            continue
        if attempt.usage is None:
            unknown_usage += attempt.status is None or attempt.status < 300
            continue
        usages.append(structs.astuple(attempt.usage))
        if attempt.cost_usd is None:
            unpriced += 1
        else:
            cost += attempt.cost_usd
    return Totals(
        calls=calls,
        attempts=count,
        failed=failed,
        usage=Usage(*map(_sum_reported, zip(*usages, strict=True))),
        cost_usd=known_cost(cost, unknown_usage + unpriced),
        unknown_usage=unknown_usage,
        unpriced=unpriced,
        lost_s=lost_s,
    )
