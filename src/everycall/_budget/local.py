"""An account in this process's memory."""

import os
from collections import deque
from collections.abc import Callable

from everycall._budget.account import NOTHING, Account, Amount, Caps, Decision
from everycall._budget.tickets import Ticket
from everycall._runtime import native

OnSettled = Callable[[Amount, Amount], None]
"""Is given what was spent before a settlement, and after it."""


class LocalAccount:
    def __init__(self, on_settled: OnSettled) -> None:
        self._on_settled = on_settled
        self._start(NOTHING)

    def _start(self, spent: Amount) -> None:
        self._account = Account(spent)
        self._lock, self._pid = native.Lock(), os.getpid()
        self._ended: deque[tuple[str, Amount]] = deque()

    def used(self) -> Amount:
        return self._account.used

    last_used = used

    def admit(self, ticket: Ticket, caps: Caps) -> Decision:
        if self._pid != os.getpid():
            # What is in flight will end in the parent. A forked child goes on with a copy of the rest.
            self._start(self._account.used)
        try:
            with self._lock:
                return self._account.admit(ticket.id, ticket.claim, caps, ticket.can_wait_for)
        finally:
            self._settle_ended()

    def settle(self, ticket: Ticket, cost: Amount) -> None:
        """This never waits: a dropped stream's finaliser may call it while its own thread has the lock."""
        self._ended.append((ticket.id, cost))
        self._settle_ended()

    def _settle_ended(self) -> None:
        while self._ended and self._lock.acquire(blocking=False):
            try:
                before = self._account.spent
                while self._ended:
                    self._account.settle(*self._ended.popleft())
                after = self._account.spent
            finally:
                self._lock.release()
            self._on_settled(before, after)

    def flush(self) -> bool:
        return True
