"""What all the calls of one `Fallback` share: its legs, its machine and the user's hooks."""

import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from everycall._fallback.clients import log
from everycall._fallback.legs import Leg
from everycall._fallback.machine import Machine, Verdict
from everycall._fallback.own_observers import OwnObservers
from everycall._fallback.reports import Wording
from everycall._runtime.locks import fork_safe_lock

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
    ) -> None:
        self.name, self.legs, self.machine = name, legs, machine
        self.first_chunk_s, self.idle_s, self.restarts = first_chunk_s, idle_s, restarts
        self.observers = observers
        self.last_errors: list[Wording | None] = [None] * len(legs)
        self.models_asked = [""] * len(legs)
        """What the HTTP clients last asked each leg for, which labels a leg that names no model."""
        self._classify, self._is_content = classify, is_content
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

    def _complain(self, hook: str, trouble: str) -> None:
        if hook not in self._complaints:
            self._complaints.add(hook)
            log.warning(
                "%s: `%s` %s, so the built-in rule was used. This is logged once.", self.name, hook, trouble
            )


def _after_fork() -> None:
    for chain in _chains:
        chain.observers.forget_queues()
        chain.machine.forget_probes()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
