"""One call on its way through the machine, for any driver.

Use it as a context manager: leaving ends the request in flight, however the driver was stopped, so each
`request` gets exactly one ending and a probe that is stopped lets another begin.
"""

import random
from typing import Any, Self

from everycall._fallback import error_facts, reports, table
from everycall._fallback.chain import Chain, lock
from everycall._fallback.clients import log
from everycall._fallback.clock import monotonic
from everycall._fallback.errors import RejectedReply, raise_for
from everycall._fallback.gate import Gate, Restart
from everycall._fallback.legs import Leg, model_label
from everycall._fallback.machine import Fact, Failure, Progress
from everycall._fallback.reports import Wording
from everycall._records.events import EVENT_TYPES
from everycall._runtime import native
from everycall._runtime.context import Context
from everycall._runtime.guard import fault
from everycall._runtime.interceptors import Refusal
from everycall._runtime.pending import CallLink, FallbackCall
from everycall._wire.judges import StreamJudge, failure_in_object
from everycall._wire.parsed import Request

# Leaves the user's seeded sequence alone, and differs between forked workers.
_jitter = random.SystemRandom().random


class _PinnedCall(FallbackCall):
    """A call as one request sees it. Past its deadline, that request may be sent after the next leg's."""

    __slots__ = ("_shared",)

    def __init__(self, shared: FallbackCall) -> None:
        self._shared, self.id, self.leg = shared, shared.id, shared.leg

    def join(self, clock: float) -> CallLink:
        return self._shared.join(clock)._replace(leg=self.leg)


class ActiveCall:
    leg: Leg[Any]
    """The leg of the request in flight."""

    def __init__(
        self, chain: Chain, context: Context, streaming: bool, request: Request | None = None
    ) -> None:
        """`request` is given by the HTTP clients, since the other drivers see only an SDK's objects."""
        self._chain, self._streaming, self._request = chain, streaming, request
        self._model = request and request.model
        # Bytes have no way to tell their reader of a restart.
        self._restarts = chain.restarts and request is None
        self._call = FallbackCall()
        self.context = context.with_call(self._call)
        """Where the leg's function and its stream run, so that their attempts join this call."""
        self._listeners = context.listeners()
        self._is_heard = bool(self._listeners) or not chain.observers.is_empty
        self._progress = Progress([] if self._is_heard else None)
        self._delay = 0.0
        self._error: Exception | None = None
        self._failures: dict[int, Wording] = {}
        self._gate: Gate | None = None
        self._is_over = self._has_delivered = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # The error's traceback holds the driver's frame, which holds this.
        self._error = None
        if not self._progress.in_flight:
            return
        if self._gate is not None and self._gate.judge.is_answered:
            self.succeed()
        else:
            with lock:
                self._chain.machine.cancel(self._progress, monotonic())
            self._report()

    def advance(self) -> float:
        """Start a request and return 0, or return seconds to wait first. Raises when the call has failed."""
        progress = self._progress
        wait: float | None = self._delay
        if self._is_over:
            wait = None
        elif not wait:
            with lock:
                wait = self._chain.machine.advance(progress, monotonic())
        if wait is None:
            raise self._final_error()
        self._delay = 0.0
        if not wait:
            self._error = None
            self.leg = self._chain.legs[progress.leg]
            self._call.leg = self.leg.name
            if self._model:
                self._chain.models_asked[progress.leg] = self._model
            if progress.facts:
                self._report()
        return wait

    def open_gate(self) -> Gate:
        chain = self._chain
        restart = Restart(self.leg.name) if self._has_delivered else None
        self._gate = Gate(
            chain.first_chunk_s, chain.idle_s, StreamJudge(self._request), chain.is_content, restart
        )
        if self._gate.has_deadline:
            self.context = self.context.with_call(_PinnedCall(self._call))
        return self._gate

    def succeed(self) -> None:
        with lock:
            self._chain.machine.succeed(self._progress, monotonic())
        if self._progress.facts:
            self._report()

    def check_reply(self, reply: object) -> None:
        """Raise if a whole reply is empty, holds an error, or is turned down by the user's `accept`."""
        try:
            failure = failure_in_object(reply)
        except Exception:
            fault("reading a reply")
        else:
            raise_for(failure)
        self._chain.check_accepted(reply)

    def _reject(self, error: RejectedReply) -> None:
        self._error, self._failures[self._progress.leg] = (
            error,
            Wording("an answer that was not accepted", ""),
        )
        with lock:
            self._chain.machine.reject(self._progress, monotonic())
        self._report()

    def fail(self, error: Exception) -> None:
        chain, progress = self._chain, self._progress
        if isinstance(error, RejectedReply):
            self._reject(error)
            return
        failure, wording = self._judge(error)
        partial = self._gate is not None and self._gate.is_open
        self._error, self._failures[progress.leg], self._gate = error, wording, None
        self._has_delivered = self._has_delivered or partial
        self._is_over = partial and not self._restarts
        jitter = _jitter()
        with lock:
            self._delay = chain.machine.fail(progress, failure, monotonic(), jitter, partial)
            if any(failure.verdict):
                chain.last_errors[progress.leg] = wording
        self._report()

    def _judge(self, error: Exception) -> tuple[Failure, Wording]:
        verdict, known = table.FINAL, error_facts.ErrorFacts()
        wording = Wording(type(error).__name__, "")
        try:
            found = error_facts.read(error)
            verdict, known = table.verdict(found), found or known
            content = reports.keeps_content(self.context.listeners())
            wording = reports.wording_of(error, known.status, self._chain.legs, content)
        except Exception:
            fault("classifying a failure")
        # Not even the user's own classifier may send a refused request again.
        verdict = table.FINAL if isinstance(error, Refusal) else self._chain.classify(error) or verdict
        text = wording.message or wording.kind
        failure = Failure(verdict, text, type(error).__name__, known.status, known.retry_after)
        return failure, wording

    def _final_error(self) -> Exception:
        error = self._error
        assert error is not None, "the machine gives up only after a failure"
        try:
            for leg, wording in self._failures.items():
                note = f"{self._chain.name}: leg {self._chain.legs[leg].name} had failed with {wording}"
                # One exception object may be raised by call after call.
                if leg != self._progress.leg and note not in getattr(error, "__notes__", ()):
                    error.add_note(note)
        except (AttributeError, TypeError):
            pass  # A frozen exception takes no notes.
        return error

    def _report(self) -> None:
        if self._chain.sharing is not None:
            self._chain.sharing.wake()
        facts, self._progress.facts = self._progress.facts, [] if self._is_heard else None
        try:
            for fact in facts or ():
                self._tell(fact)
        except Exception:
            fault("reporting a fallback event")

    def _tell(self, fact: Fact) -> None:
        chain = self._chain
        leg = chain.legs[fact.leg]
        model = self._model if self._model and leg.model is None else model_label(leg)
        if self._is_heard:
            step = self.context.active_step()
            runs = [listener.run_id for listener in self._listeners if listener.is_open]
            event = EVENT_TYPES[fact.name](
                name=fact.name,
                leg=leg.name,
                model=model,
                fallback=chain.name,
                call_id=self._call.id,
                run_id=runs[-1] if runs else None,
                step_id=None if step is None else step.id,
                streaming=self._streaming,
                at=native.time(),
                **fact.fields,
            )
            told = [listener for listener in self._listeners if listener.start(event, 0, self._listeners)]
            if not chain.observers.is_empty:
                chain.observers.tell(event, told)
        level = reports.level_of(fact)
        if level is not None and log.isEnabledFor(level):
            latest = next(reversed(self._failures.values()), None)
            reports.write(level, fact, chain.name, leg.name, model, latest)
