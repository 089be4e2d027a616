"""One request under one budget, and which requests it can safely wait for.

A stream stays in flight until its owner has read it. Waiting for it is a deadlock if that owner is the waiter
itself, is a task of a loop that the waiter blocks, or is in turn waiting only for such attempts. All the
budgets of the process share these tables, since nested ones can wait for each other.
"""

from concurrent.futures import Future

from everycall._budget.account import Claim, Decision
from everycall._runtime import native
from everycall._runtime.ids import new_id
from everycall._runtime.interceptors import Wait
from everycall._runtime.locks import at_fork
from everycall._runtime.owners import current_owner

_tickets: dict[str, "Ticket"] = {}
_waiters: dict[object, "Ticket"] = {}
"""By the task or greenlet that waits, and also by its thread where the wait blocks that."""


class Ticket:
    def __init__(self, claim: Claim, *, is_async: bool) -> None:
        self.id, self.claim, self.owner = new_id(), claim, current_owner()
        self.since = native.monotonic()
        self.wait: Wait | None = None
        self.budget_id = ""
        """For a shared budget: the row that it may have a reserve on, which is that of one period."""
        self.answer: Future[Decision] | None = None
        """For a shared budget: the store's decision, while the ticket waits for it."""
        self.answer_due = 0.0
        self.awaited: tuple[str, ...] = ()
        self._blocks = (self.owner.caller,) if is_async else (self.owner.caller, self.owner.thread)
        _tickets[self.id] = self

    def wait_for(self, attempts: tuple[str, ...]) -> None:
        self.awaited = attempts
        _waiters.update(dict.fromkeys(self._blocks, self))

    def stop_waiting(self) -> None:
        for key in self._blocks if self.awaited else ():
            if _waiters.get(key) is self:
                _waiters.pop(key, None)
        self.awaited = ()

    def close(self) -> None:
        self.stop_waiting()
        _tickets.pop(self.id, None)

    def can_wait_for(self, attempt: str) -> bool:
        """Whether that attempt could end while this one waits. One of another process always could."""
        due, seen = [attempt], {attempt}
        while due:
            if (other := _tickets.get(due.pop())) is None:
                return True
            caller, thread, is_task = other.owner
            if (
                caller in self._blocks
                or thread in self._blocks
                or (thread == self.owner.thread and not is_task)
            ):
                continue
            if (waiter := _waiters.get(caller) or _waiters.get(thread)) is None:
                return True
            further = [each for each in waiter.awaited if each not in seen]
            due += further
            seen.update(further)
        return False


def _forget_parents() -> None:
    _tickets.clear()
    _waiters.clear()


at_fork(after_in_child=_forget_parents)
