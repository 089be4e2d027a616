"""An account that processes share through a store.

- Only one thread a store touches the database, so a request waits for its answer as for any other attempt:
  without blocking an event loop, and for a bounded time.
- Each decision is one transaction, which locks the budget's row and applies the rules of `account`.
- A settlement is owed until it is stored, however long the store is down. It goes before any later decision.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec.structs import astuple

from everycall._budget.account import NOTHING, Account, Amount, Caps, Decision, Go, WaitFor
from everycall._budget.local import OnSettled
from everycall._budget.tickets import Ticket
from everycall._runtime import native
from everycall._runtime.guard import fault
from everycall._runtime.locks import at_fork
from everycall._runtime.threads import spawn
from everycall._store import budgets, liveness
from everycall._store.database import Connection, Database
from everycall._store.errors import StoreError, Unreachable
from everycall._store.link import Link

T = TypeVar("T")

Period = Literal["hour", "day", "month"]
PERIOD_FORMATS: dict[Period, str] = {"hour": " %Y-%m-%dT%H", "day": " %Y-%m-%d", "month": " %Y-%m"}

ANSWER_WAIT_S = 5.0
_ANSWER_WAIT_IN_OUTAGE_S = 0.25
_RETRY_S = 0.05
_TICK_S = 1.0
_IDLE_S = 5.0


class SharedAccount:
    def __init__(self, database: Database, key: str, period: Period | None, on_settled: OnSettled) -> None:
        self._database, self._key, self._period, self._on_settled = database, key, period, on_settled
        self._last_used = NOTHING

    def current_id(self) -> str:
        # The program's own clock, so that its tests can move to another day.
        period = time.strftime(PERIOD_FORMATS[self._period], time.gmtime(time.time())) if self._period else ""
        return budgets.budget_id(self._key, period)

    def last_used(self) -> Amount:
        return self._last_used

    def used(self) -> Amount:
        """Ask the store. If it does not answer in time, give what it last said."""
        budget = self.current_id()
        self._wait(lambda link: self._read(link, budget))
        return self._last_used

    def flush(self) -> bool:
        """Wait, boundedly, until what this process owes the store is in it."""
        return not _client(self._database).owed or self._wait(lambda _: None)

    def _wait(self, job: Callable[[Link], object]) -> bool:
        answer, due = _client(self._database).submit(job)
        answered = native.Latch()
        answer.add_done_callback(lambda _: answered.open())
        return answered.wait(due - native.monotonic()) and answer.exception() is None

    def _read(self, link: Link, budget: str) -> None:
        with link.transaction("read") as connection:
            self._last_used = _load(connection, budget).used

    def admit(self, ticket: Ticket, caps: Caps) -> Decision | None:
        """`None` until `ticket.answer` is done. Raises `StoreError` if the store gave no decision in time."""
        if ticket.answer is None:
            client, ticket.budget_id = _client(self._database), self.current_id()
            ticket.answer, ticket.answer_due = client.submit(lambda _: self._decide(client, ticket, caps))
        if ticket.answer.done():
            decision = ticket.answer.result()
            if not isinstance(decision, Go):
                ticket.answer, ticket.budget_id = None, ""
            return decision
        if native.monotonic() > ticket.answer_due:
            raise Unreachable(f"The store {self._database.location} did not answer in time.")
        return None

    def _decide(self, client: "_Client", ticket: Ticket, caps: Caps) -> Decision:
        budget, claim = ticket.budget_id, ticket.claim
        with client.link.transaction("write") as connection:
            budgets.lock(connection, budget)
            while True:
                account = _load(connection, budget)
                self._last_used = account.used
                if ticket.id in account.reserves:
                    decision: Decision = Go()
                    break
                decision = account.admit(ticket.id, claim, caps, ticket.can_wait_for)
                if not (isinstance(decision, WaitFor) and budgets.expire(connection, budget)):
                    break
            if isinstance(decision, Go):
                budgets.reserve(connection, budget, ticket.id, _counts(claim.reserve), _counts(claim.least))
        if isinstance(decision, Go):
            client.held[ticket.id] = budget
        return decision

    def settle(self, ticket: Ticket, cost: Amount) -> None:
        """This never waits. It also frees a reserve that the store has yet to grant."""
        if ticket.budget_id:
            _client(self._database).owe(_Settlement(ticket, cost, self._on_settled))


def _load(connection: Connection, budget: str) -> Account:
    spent, reserves = budgets.standing(connection, budget)
    return Account(Amount(*spent), {attempt: Amount(*counts) for attempt, counts in reserves.items()})


def _counts(amount: Amount) -> budgets.Counts:
    return budgets.Counts(*astuple(amount))


@dataclass
class _Settlement:
    ticket: Ticket
    cost: Amount
    on_settled: OnSettled
    has_row: bool = False


class _Job(NamedTuple):
    run: Callable[[Link], Any]
    answer: Future[Any]
    due: float


class _Client:
    """This process's thread for one store. It ends when it has nothing to keep up."""

    def __init__(self, database: Database) -> None:
        self.link = Link(database)
        self.held: dict[str, str] = {}
        """The budget of each reserve that this process holds."""
        self.owed: deque[_Settlement] = deque()
        self._jobs: native.SimpleQueue[_Job | None] = native.SimpleQueue()
        self._running = native.Lock()
        self._renewed = 0.0
        self._failing_since: float | None = None

    def submit(self, run: Callable[[Link], T]) -> tuple[Future[T], float]:
        """Give the job's future, and the time at which to stop waiting for it."""
        now = native.monotonic()
        in_outage = self._failing_since is not None and now - self._failing_since > ANSWER_WAIT_S
        self._failing_since = self._failing_since or now  # Until an answer comes, since none may.
        job = _Job(run, Future(), now + (_ANSWER_WAIT_IN_OUTAGE_S if in_outage else ANSWER_WAIT_S))
        self._jobs.put(job)
        if not self._start():
            self._work(until_idle=False)
        return job.answer, job.due

    def owe(self, settlement: _Settlement) -> None:
        self.owed.append(settlement)
        self._jobs.put(None)
        if not self._start():
            self._running.release()

    def _start(self) -> bool:
        """False if no thread can start, as when Python exits. The caller then holds `_running`."""
        if self._running.acquire(blocking=False):
            try:
                spawn("budget", self._work)
            except RuntimeError:
                return False
        return True

    def _work(self, until_idle: bool = True) -> None:
        busy_at = native.monotonic()
        while True:
            try:
                self._do(self._jobs.get(timeout=_TICK_S if until_idle else 0))
                busy_at = native.monotonic()
                continue
            except native.Empty:
                if until_idle and (self.held or self.owed or native.monotonic() < busy_at + _IDLE_S):
                    self._do(None)
                    continue
            self.link.close()
            self._running.release()
            # A job may have come after our last look, and found the thread still running.
            if self._jobs.empty() or not self._running.acquire(blocking=False):
                return

    def _do(self, job: _Job | None) -> None:
        trouble: Exception = Unreachable(f"The store {self.link.database.location} did not answer in time.")
        # A job that is overdue must not run: its ticket may have been settled.
        while job is None or native.monotonic() < job.due:
            try:
                self._pay()
                self._renew()
                if job is not None:
                    result = job.run(self.link)
                    self._failing_since = None
                    job.answer.set_result(result)
                return
            except StoreError as error:
                trouble = error.with_traceback(None)
            except Exception as error:
                fault("keeping a shared budget")
                trouble = StoreError(f"everycall failed with {type(error).__name__}.")
            if job is None or not getattr(trouble, "brief", False):
                break
            native.sleep(_RETRY_S)
        if job is not None:
            job.answer.set_exception(trouble)

    def _pay(self) -> None:
        while self.owed:
            owed = self.owed[0]
            ticket, budget = owed.ticket, owed.ticket.budget_id
            if ticket.answer is not None and not ticket.answer.done():
                return  # Its decision is next in line, or nearly, and must come first.
            if ticket.id not in self.held and not owed.has_row and owed.cost != NOTHING:
                # It went while the store was down. With a row, a settlement that is repeated counts once.
                with self.link.transaction("write") as connection:
                    budgets.lock(connection, budget)
                    budgets.reserve(connection, budget, ticket.id, _counts(owed.cost), _counts(owed.cost))
                owed.has_row = True
            with self.link.transaction("write") as connection:
                budgets.lock(connection, budget)
                budgets.settle(connection, budget, ticket.id, _counts(owed.cost))
                spent = Amount(*budgets.spent(connection, budget))
            self.owed.popleft()
            self.held.pop(ticket.id, None)
            owed.on_settled(spent - owed.cost, spent)

    def _renew(self) -> None:
        if not self.held:
            self._renewed = native.monotonic()
        elif native.monotonic() > self._renewed + liveness.HEARTBEAT_S:
            by_budget = defaultdict(list)
            for attempt, budget in self.held.items():
                by_budget[budget].append(attempt)
            for budget, attempts in by_budget.items():
                with self.link.transaction("write") as connection:
                    budgets.lock(connection, budget)
                    budgets.renew(connection, budget, attempts)
            self._renewed = native.monotonic()


_clients: dict[str, _Client] = {}


def _client(database: Database) -> _Client:
    return _clients.get(database.location) or _clients.setdefault(database.location, _Client(database))


at_fork(after_in_child=_clients.clear)
