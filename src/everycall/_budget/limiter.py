"""The interceptor that holds each request to one budget: it reserves, waits or refuses, and later settles.

Waiters form a line. A settlement wakes the first, and each that leaves the line wakes the next. All of them
also look again now and then: another process cannot wake them, and the first may be a task of a blocked loop.
"""

import itertools
from collections.abc import Callable
from typing import NoReturn

from everycall._budget.account import NOTHING, Amount, Caps, Claim, Go, Unit, WaitFor
from everycall._budget.costs import Costs, Unbounded
from everycall._budget.errors import BudgetExceeded
from everycall._budget.local import LocalAccount, OnSettled
from everycall._budget.shared import SharedAccount
from everycall._budget.tickets import Ticket
from everycall._records.cache import Cache
from everycall._records.formats import format_cost, printable
from everycall._records.redaction import Redactor
from everycall._runtime import native
from everycall._runtime.endings import Ending
from everycall._runtime.guard import fault, log
from everycall._runtime.interceptors import Interception, Stage, Wait
from everycall._store.errors import StoreError

WARNING_SHARE = 0.8
_FIRST_LOOKS_EVERY_S = 0.05
_OTHERS_LOOK_EVERY_S = 0.5
_ONE_CALL = Claim(Amount(calls=1), Amount(calls=1))

# A server opens a block on the same key for each request, and one line for each would flood its log.
_logged: Cache[object, bool] = Cache(10_000)
_logged_lock = native.RLock()


class Limiter:
    stage = Stage.LIMITS

    def __init__(
        self,
        name: str,
        caps: Caps,
        costs: Costs,
        open_account: Callable[[OnSettled], LocalAccount | SharedAccount],
        *,
        allows_unsure: bool | None,
        max_wait_s: float,
    ) -> None:
        """`allows_unsure` is `None` where the user has no such setting, and then means no."""
        self._name, self.caps, self._costs = name, caps, costs
        self._allows_unsure, self._max_wait_s = allows_unsure, max_wait_s
        self.account = open_account(self._settled)
        self.refused = 0
        self._refusals = itertools.count(1)
        self._tickets: dict[Interception, Ticket] = {}
        self._line: dict[Ticket, None] = {}
        self._said: set[str] = set()

    def intercept(self, request: Interception) -> Wait | None:
        try:
            if request.is_under_way:
                self._admit_anyway(request)
                return None
            return self._decide(self._tickets.get(request) or self._new_ticket(request))
        except BudgetExceeded:
            raise
        except StoreError as error:
            trouble = f"Its store cannot say what is spent. {error}"
        except Exception as error:
            fault("applying a budget")
            trouble = f"everycall failed with {type(error).__name__}."
        if (ticket := self._tickets.get(request)) is not None:
            self._leave_line(ticket)
        self._unsure(trouble, next(iter(self.caps)))
        return None

    def _admit_anyway(self, request: Interception) -> None:
        request.listen()
        ticket = self._tickets[request] = Ticket(_ONE_CALL, is_async=request.is_async)
        self.account.admit(ticket, {})

    def _new_ticket(self, request: Interception) -> Ticket:
        if "usd" in self.caps and not self._costs.has_price(request.parsed):
            model = printable(Redactor().label(request.parsed.model or "unnamed")[:100])
            self._unsure(f"The model {model} has no price: give its rates with prices= or --prices.", "usd")
        try:
            claim = _ONE_CALL if self.caps.keys() == {"calls"} else self._costs.claim(request)
        except Unbounded as reason:
            unit: Unit = "usd" if "usd" in self.caps else "tokens"
            self._refuse(f"It is strict, and the request {reason}.", unit)
        request.listen()
        ticket = self._tickets[request] = Ticket(claim, is_async=request.is_async)
        return ticket

    def _decide(self, ticket: Ticket) -> Wait | None:
        decision = self.account.admit(ticket, self.caps)
        if decision is None:
            assert ticket.answer is not None
            wait = Wait(ticket.answer_due - native.monotonic())
            ticket.answer.add_done_callback(lambda _: wait.wake())
            return wait
        left_s = ticket.since + self._max_wait_s - native.monotonic()
        if isinstance(decision, WaitFor) and left_s > 0:
            ticket.wait_for(decision.attempts)
            self._line[ticket] = None
            look_in_s = _FIRST_LOOKS_EVERY_S if ticket is self._first_in_line() else _OTHERS_LOOK_EVERY_S
            ticket.wait = Wait(min(look_in_s, left_s))
            return ticket.wait
        self._leave_line(ticket)
        if isinstance(decision, Go):
            return None
        unit = decision.unit
        standing = f"{_worded(self.account.last_used().of(unit), unit)} of {self._cap(unit)} used"
        if isinstance(decision, WaitFor):
            waited = f"max_wait_seconds={self._max_wait_s:g}"
            self._refuse(f"It has {standing}, and calls in flight held the rest for {waited}.", unit)
        needs = ""
        if unit != "calls" and self.account.last_used().of(unit) < self.caps[unit]:
            needs = f", and the call needs {_worded(ticket.claim.least.of(unit), unit)}"
        self._refuse(f"It has {standing}{needs}.", unit)

    def ended(self, request: Interception, ending: Ending, error: BaseException | None) -> None:
        if (ticket := self._tickets.pop(request, None)) is None:
            return
        cost = ticket.claim.reserve if request.is_sent else NOTHING
        try:
            if request.is_sent:
                cost = self._costs.charge(request, ticket.claim, ending, error)
        finally:
            self._leave_line(ticket)
            ticket.close()
            self.account.settle(ticket, cost)

    def _settled(self, before: Amount, after: Amount) -> None:
        self._wake_first()
        for unit, cap in self.caps.items():
            if before.of(unit) < cap * WARNING_SHARE <= after.of(unit):
                used = _worded(after.of(unit), unit)
                log.warning("The budget %r has used %s of %s.", self._name, used, self._cap(unit))

    def _first_in_line(self) -> Ticket | None:
        return next(iter(self._line.copy()), None)

    def _wake_first(self) -> None:
        if self._line and (first := self._first_in_line()) and first.wait:
            first.wait.wake()

    def _leave_line(self, ticket: Ticket) -> None:
        ticket.stop_waiting()
        if self._line.pop(ticket, False) is None:
            self._wake_first()

    def _unsure(self, trouble: str, unit: Unit) -> None:
        if not self._allows_unsure:
            cure = "" if self._allows_unsure is None else ' With when_unsure="allow", such a call goes.'
            self._refuse(trouble + cure, unit)
        self._log_once(
            "unsure", f"The budget {self._name!r} lets through a call that it cannot check. {trouble}"
        )

    def _refuse(self, reason: str, unit: Unit) -> NoReturn:
        self.refused = max(next(self._refusals), self.refused)
        message = f"The budget {self._name!r} refused a call. {reason}"
        self._log_once("refused", f"{message} Later refusals are not logged.")
        raise BudgetExceeded(message, self._name, self.caps[unit], self.account.last_used().of(unit))

    def _log_once(self, topic: str, message: str) -> None:
        if isinstance(self.account, SharedAccount):
            with _logged_lock:
                is_new = not _logged.get(key := (self.account.current_id(), topic)) and _logged.put(key, True)
        else:
            is_new = topic not in self._said
            self._said.add(topic)
        if is_new:
            log.warning("%s", message)

    def _cap(self, unit: Unit) -> str:
        return _worded(self.caps[unit], unit) + ("" if unit == "usd" else f" {unit}")


def _worded(amount: float, unit: Unit) -> str:
    return format_cost(amount) if unit == "usd" else f"{amount:,.0f}"
