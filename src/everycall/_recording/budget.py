"""`budget()` and the object that it gives."""

import inspect
import math
import numbers
import os
from collections.abc import Mapping
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from typing import Literal, Self

from everycall._budget.account import Caps, Unit
from everycall._budget.costs import Costs
from everycall._budget.limiter import Limiter
from everycall._budget.local import LocalAccount
from everycall._budget.shared import PERIOD_FORMATS, Period, SharedAccount
from everycall._prices import Prices
from everycall._recording.process import membership
from everycall._records.redaction import Redactor
from everycall._runtime import loops
from everycall._runtime.endings import Ending
from everycall._store.location import checked, locate
from everycall._taps import intercepting

_RUN_OPTIONS = {"usd": "--max-cost", "calls": "--max-calls"}
_RUN_MAX_WAIT_S = 600
"""A program under the command cannot set this, and one long reply should not get its neighbours refused."""


class Budget:
    """One cap on spending. Open it with `with` or `async with`; read it during or after the block.

    For a shared budget the counts are those of its key, and reading one asks the store.
    """

    def __init__(self, limiter: Limiter, *, process: bool = False) -> None:
        self._limiter, self._usd, self._process = limiter, limiter.caps.get("usd"), process
        self._scope: ExitStack | None = None

    @property
    def spent_usd(self) -> float:
        """What the attempts that have ended cost, with estimates for those that gave no usage."""
        return self._limiter.account.used().usd

    @property
    def remaining_usd(self) -> float | None:
        """Never below 0, and `None` without a cap in dollars."""
        return None if self._usd is None else max(self._usd - self.spent_usd, 0.0)

    @property
    def calls(self) -> int:
        """The requests that it let through. Each retry is one."""
        return self._limiter.account.used().calls

    @property
    def tokens(self) -> int:
        """Input and output together."""
        return self._limiter.account.used().tokens

    @property
    def refused(self) -> int:
        """The requests that this object refused."""
        return self._limiter.refused

    def _close(self) -> None:
        scope, self._scope = self._scope, None
        if scope is not None:
            scope.close()

    def __enter__(self) -> Self:
        if self._scope is not None:
            raise RuntimeError(
                "This budget is open already. Threads and tasks that its block starts share it."
            )
        with ExitStack() as scope:
            scope.enter_context(membership(_FlushAtExit(self._limiter)))
            scope.enter_context(intercepting(self._limiter, process=self._process))
            self._scope = scope.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
        self._limiter.account.flush()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self._close()
        if isinstance(self._limiter.account, SharedAccount):
            await loops.in_thread(self._limiter.account.flush)


class _FlushAtExit:
    """Stores what a shared budget owes if the process ends inside its block."""

    def __init__(self, limiter: Limiter) -> None:
        self.flush = limiter.account.flush

    def process_ending(self, cut_short: Ending, *, in_good_order: bool = False) -> None:
        self.flush()

    def before_fork(self) -> None:
        pass

    after_fork_in_parent = after_fork_in_child = before_fork


def budget(
    usd: float | None = None,
    calls: int | None = None,
    tokens: int | None = None,
    *,
    name: str | None = None,
    strict: bool = False,
    when_unsure: Literal["refuse", "allow"] = "refuse",
    max_wait_seconds: float = 60,
    prices: Mapping[str, Mapping[str, float]] | None = None,
    key: str | None = None,
    period: Period | None = None,
    store: "str | os.PathLike[str] | None" = None,
) -> Budget:
    """Cap what the block, and all that it starts, may spend. A call past the cap raises `BudgetExceeded`.

    Args:
        usd: The cap in dollars.
        calls: The cap on requests sent. Each retry is one.
        tokens: The cap on input and output tokens together.
        name: Labels errors and log lines. By default the key, or else the file and line that made it.
        strict: Never pass a cap, even by one reply. A request whose cost has no bound is refused.
        when_unsure: What becomes of a call whose model has no price, or whose shared store is down.
        max_wait_seconds: How long a call may wait for those in flight to show what they cost.
        prices: Your own rates, as for `record()`.
        key: With `store`, shares the budget between all processes that name this key.
        period: When a shared budget starts afresh, in UTC. `None` means never.
        store: A SQLite path or a `postgresql://` URL.
    """
    given: dict[Unit, float | None] = {"usd": usd, "calls": calls, "tokens": tokens}
    caps: Caps = {
        unit: _number(unit, cap, whole=unit != "usd") for unit, cap in given.items() if cap is not None
    }
    if not caps:
        raise ValueError("A budget needs a cap. Give `usd`, `calls` or `tokens`, as in budget(usd=2.50).")
    for argument, value, is_right, expected in (
        ("name", name, isinstance(name, str | None), "a string"),
        ("key", key, isinstance(key, str | None), "a string"),
        ("strict", strict, isinstance(strict, bool), "True or False"),
        ("store", store, isinstance(store, str | os.PathLike | None), "a path or a postgresql:// URL"),
    ):
        if not is_right:
            raise TypeError(f"`{argument}` takes {expected}, not a {type(value).__name__}.")
    if when_unsure not in ("refuse", "allow"):
        raise ValueError(f'`when_unsure` must be "refuse" or "allow", not {when_unsure!r}.')
    if period not in (None, *PERIOD_FORMATS):
        raise ValueError(f'`period` must be "hour", "day", "month" or None, not {period!r}.')
    if not key and (key is not None or period is not None or store is not None):
        raise ValueError(
            'A `period` or a `store` needs a `key` that names the shared budget: key="customer-7".'
        )
    if key and store is None:
        raise ValueError(
            "A `key` needs the `store` through which it is shared: a SQLite path or a postgresql:// URL."
        )
    limiter = Limiter(
        Redactor().label(name or key or _site()),
        caps,
        Costs(Prices(prices), strict=strict and caps.keys() != {"calls"}),
        partial(SharedAccount, checked(store), key, period) if key and store is not None else LocalAccount,
        allows_unsure=when_unsure == "allow",
        max_wait_s=_number("max_wait_seconds", max_wait_seconds, whole=False),
    )
    return Budget(limiter)


def run_budget(
    store: str, run_id: str, caps: Caps, rates: Mapping[str, Mapping[str, float]] | None
) -> Budget:
    """The budget of `everycall run`, for the whole of this process, shared with all others in the run."""
    limiter = Limiter(
        " and ".join(_RUN_OPTIONS[unit] for unit in caps),
        caps,
        Costs(Prices(rates), strict=False),
        partial(SharedAccount, locate(store), f"everycall run {run_id}", None),
        allows_unsure=None,
        max_wait_s=_RUN_MAX_WAIT_S,
    )
    return Budget(limiter, process=True)


def _number(argument: str, value: object, *, whole: bool) -> float:
    kind = "a whole number" if whole else "a number"
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise TypeError(f"`{argument}` takes {kind}, not the {type(value).__name__} {value!r}.")
    number = float(value)
    if not 0 <= number < math.inf or (whole and not number.is_integer()):
        raise ValueError(f"`{argument}` takes {kind} that is finite and not negative, not {value!r}.")
    return int(number) if whole else number


def _site() -> str:
    """The file and line that called `budget()`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "budget"
