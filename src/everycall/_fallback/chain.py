"""What all the calls of one `Fallback` share: its legs, its machine and the user's hooks."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from everycall._fallback.clients import log
from everycall._fallback.errors import RejectedReply
from everycall._fallback.legs import Leg
from everycall._fallback.machine import LegState, Machine, Verdict
from everycall._fallback.own_observers import OwnObservers
from everycall._fallback.reports import Wording
from everycall._runtime.locks import at_fork, fork_safe_lock

if TYPE_CHECKING:
    from everycall._fallback.sharing import Sharing

lock = fork_safe_lock()
"""Held for each move of any machine, and never across I/O or the user's code. It is re-entrant, since
the collector may close a stream in the middle of a move."""

_chains: "weakref.WeakSet[Chain]" = weakref.WeakSet()


class Chain:
    def __init__(
        self,
        name: str,
        legs: Sequence[Leg[Any]],
        machine: Machine,
        *,
        first_chunk_s: float | None,
        idle_s: float | None,
        restarts: bool,
        observers: OwnObservers,
        classify: Callable[[Exception], Verdict | None] | None,
        is_content: Callable[[Any], object] | None,
        accept: Callable[[Any], object] | None,
    ) -> None:
        self.name, self.legs, self.machine = name, legs, machine
        self.first_chunk_s, self.idle_s, self.restarts = first_chunk_s, idle_s, restarts
        self.observers = observers
        self.last_errors: list[Wording | None] = [None] * len(legs)
        self.models_asked = [""] * len(legs)
        """What the HTTP clients last asked each leg for, which labels a leg that names no model."""
        self.sharing: Sharing | None = None
        self._classify, self._is_content, self._accept = classify, is_content, accept
        self._complaints: set[str] = set()
        with lock:
            _chains.add(self)

    def classify(self, error: Exception) -> Verdict | None:
        if self._classify is None:
            return None
        try:
            verdict: object = self._classify(error)
        except Exception as trouble:
            self._complain("classify", f"raised {type(trouble).__name__}")
            return None
        if verdict is None or isinstance(verdict, Verdict):
            return verdict
        self._complain("classify", f"returned a {type(verdict).__name__}, not a Verdict or None")
        return None

    def is_content(self, chunk: object, by_shape: bool) -> bool:
        if self._is_content is None:
            return by_shape
        try:
            return bool(self._is_content(chunk))
        except Exception as trouble:
            self._complain("is_content", f"raised {type(trouble).__name__}")
            return by_shape

    def check_accepted(self, reply: object) -> None:
        """Raise `RejectedReply` unless the user's check returns true for the answer."""
        if self._accept is None:
            return
        try:
            if self._accept(reply):
                return
        except Exception as trouble:
            self._complain("accept", f"raised {type(trouble).__name__}", "the answer was turned down")
            raise RejectedReply(reply) from trouble
        raise RejectedReply(reply)

    def _complain(self, hook: str, trouble: str, result: str = "the built-in rule was used") -> None:
        if hook not in self._complaints:
            self._complaints.add(hook)
            log.warning("%s: `%s` %s, so %s. This is logged once.", self.name, hook, trouble, result)


@contextmanager
def healthy_legs() -> Iterator[None]:
    """For a test's rerun: every `Fallback` starts the block with no leg cooling, and ends it as before."""
    with lock:
        earlier = [(chain.machine, chain.machine.legs) for chain in _chains]
        for machine, legs in earlier:
            machine.legs = [LegState() for _ in legs]
    try:
        yield
    finally:
        with lock:
            for machine, legs in earlier:
                machine.legs = legs


def _after_fork() -> None:
    for chain in _chains:
        chain.observers.forget_queues()
        chain.machine.forget_probes()


at_fork(after_in_child=_after_fork)
