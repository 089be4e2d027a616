"""The accounting of one budget. Pure: no clock, lock or I/O.

An attempt holds a reserve from when it is admitted until it is settled on what it really cost.

1. If its reserve fits beside what is spent and reserved, it goes.
2. Otherwise the reserves that it cannot wait for count as spent, and so does every call in flight.
   If what is left does not cover the least that it needs, it is refused.
3. Otherwise it waits, if there is any attempt to wait for.
4. With nothing to wait for, it goes.

Only rule 4 lets reserves pass the cap, and then nothing else fits until that attempt is settled. So where no
attempt costs more than its reserve, spending passes the cap by one reply at most. A strict claim needs its
whole reserve, so rule 4 never applies to it.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

Unit = Literal["usd", "calls", "tokens"]

_ROUNDING = 1e-12


class Amount(Struct, frozen=True, gc=False):
    usd: float = 0.0
    calls: int = 0
    tokens: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.calls + other.calls, self.tokens + other.tokens)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.usd - other.usd, self.calls - other.calls, self.tokens - other.tokens)

    def of(self, unit: Unit) -> float:
        value: float = getattr(self, unit)
        return value


NOTHING = Amount()

Caps = dict[Unit, float]


class Claim(NamedTuple):
    """What one attempt asks of a budget."""

    reserve: Amount
    least: Amount
    """What must be left for it to go, and what it is charged if its reply is never seen."""


class Go(Struct, frozen=True):
    pass


class WaitFor(Struct, frozen=True):
    attempts: tuple[str, ...]
    unit: Unit


class Refuse(Struct, frozen=True):
    unit: Unit


Decision = Go | WaitFor | Refuse


class Account:
    def __init__(self, spent: Amount = NOTHING, reserves: dict[str, Amount] | None = None) -> None:
        self.spent = spent
        self.reserves = reserves or {}
        self.reserved = sum(self.reserves.values(), NOTHING)

    def admit(self, attempt: str, claim: Claim, caps: Caps, can_wait_for: Callable[[str], bool]) -> Decision:
        """Decide about one attempt. Only `Go` changes the account."""
        if short := _overrun(self.spent + self.reserved + claim.reserve, caps):
            awaited, as_good_as_spent = [], self.spent
            for other, reserve in self.reserves.items():
                if can_wait_for(other):
                    awaited.append(other)
                    reserve = Amount(calls=reserve.calls)
                as_good_as_spent += reserve
            if unit := _overrun(as_good_as_spent + claim.least, caps):
                return Refuse(unit)
            if awaited:
                return WaitFor(tuple(awaited), short)
        self.reserves[attempt] = claim.reserve
        self.reserved += claim.reserve
        return Go()

    def settle(self, attempt: str, cost: Amount) -> None:
        """Free the attempt's reserve, if it has one, and add what it cost."""
        reserve = self.reserves.pop(attempt, NOTHING)
        self.reserved = self.reserved - reserve if self.reserves else NOTHING
        self.spent += cost

    @property
    def used(self) -> Amount:
        """What is spent, with the calls that are in flight."""
        return self.spent + Amount(calls=self.reserved.calls)


def _overrun(amount: Amount, caps: Caps) -> Unit | None:
    for unit, cap in caps.items():
        if amount.of(unit) > cap + _ROUNDING:
            return unit
    return None
