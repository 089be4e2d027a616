"""Answers the requests of one rerun from the first run, but for one call, which meets a fault.

- No request passes. One that the first run has no answer for is a miss.
- The fault meets the call's first attempt and each retry that the SDK makes by itself. If the program then
  sends the call again, it gets the recorded answer. A `lasting` fault ends only for another model or host.
- Until the fault, a rerun is on the first run's path. So whatever its requests say differently, such as a
  date or a random id, is learnt to vary, and is ignored from then on.
"""

from collections import Counter
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from everycall._pytest.sweep.calls import Call, KeptReply, Prompt, prompt_of
from everycall._pytest.sweep.sleeps import BackOffs
from everycall._runtime import native
from everycall._runtime.callers import calling_line, sdk_frame
from everycall._runtime.interceptors import FakeReply, Interception
from everycall.testing._faults import Fault, fault_reply
from everycall.testing._misses import fake_miss

_SPARE_REQUESTS = 50
_REQUESTS_A_CALL = 5


class Stopped(BaseException):
    """Ends a rerun that has run away. It is no `Exception`, so that the program's retries let it through."""


class Case(NamedTuple):
    call: Call
    fault: Fault
    lasting: bool = False


class _Faulted(NamedTuple):
    """The latest attempt that met the fault."""

    prompt: Prompt
    destination: tuple[str | None, str | None]
    """Its base URL and model."""
    sdk_call: FrameType | None


class CasePlayer:
    """With no `case`, it only repeats the first run. `fixtures_calls` are answered, and never faulted."""

    def __init__(
        self, calls: Sequence[Call], fixtures_calls: Sequence[Call], case: Case | None, back_offs: BackOffs
    ) -> None:
        self._calls, self._fixtures_calls = calls, fixtures_calls
        self._case, self._back_offs = case, back_offs
        self._faulted: _Faulted | None = None
        self._played: Counter[tuple[Call, str | None]] = Counter()
        self._finished: set[Call] = set()
        self._requests = 0
        self._lock = native.Lock()
        self.most_requests = _SPARE_REQUESTS + _REQUESTS_A_CALL * len(calls)
        self.was_resent = False
        """Whether the program itself sent the faulted call again to the same model and host."""
        self.has_missed = False
        self.missed_at: str | None = None
        """The caller of the first request that had no answer."""

    @property
    def has_faulted(self) -> bool:
        return self._faulted is not None

    @property
    def kept_calling(self) -> bool:
        return self._requests > self.most_requests

    def intercept(self, request: Interception) -> FakeReply:
        parsed, case = request.parsed, self._case
        this = _Faulted(prompt_of(request), (parsed.base_url, parsed.model), sdk_frame())
        with self._lock:
            if case and this.sdk_call is not None and this == self._faulted:
                return self._fail(case, request, this)
            self._count_request()
            call = self._find(this.prompt, parsed.model)
            if case and call is case.call and self._meets_fault(case, this):
                return self._fail(case, request, this)
            if call is None and self.kept_calling:
                call = self._calls[-1]
            reply = call and self._next_reply(call, parsed.model).for_request(request)
            return reply or self._miss(request)

    def _count_request(self) -> None:
        self._requests += 1
        excess = self._requests - self.most_requests
        # A bare `except:` swallows the first stop. Such a loop is given answers for a while, to let it end.
        if excess == 1 or excess > _SPARE_REQUESTS:
            raise Stopped

    def _meets_fault(self, case: Case, this: _Faulted) -> bool:
        if self._faulted is None:
            return True
        is_resent = this.destination == self._faulted.destination and case.call not in self._finished
        self.was_resent = self.was_resent or is_resent
        return is_resent and case.lasting and not self.kept_calling

    def _fail(self, case: Case, request: Interception, this: _Faulted) -> FakeReply:
        self._faulted = this
        self._back_offs.expect_one()
        return fault_reply(case.fault, request.parsed, case.call.last_reply.parsed)

    def _find(self, prompt: Prompt, model: str | None) -> Call | None:
        """The call that says the same. Of several, the first that is still to come for this model."""

        def rank(call: Call) -> tuple[bool, ...]:
            return call.prompt != prompt, call in self._finished, model not in call.replies

        alike = (call for call in (*self._calls, *self._fixtures_calls) if call.differences(prompt) == set())
        found = min(alike, key=rank, default=None)
        if not self.has_faulted and (found is None or found in self._finished):
            return self._learn(prompt) or found
        return found

    def _learn(self, prompt: Prompt) -> Call | None:
        """Take the request for the nearest call that its line has yet to make."""
        caller = calling_line()
        waiting = {
            call: differences
            for call in (*self._calls, *self._fixtures_calls)
            if call.caller == caller
            and call not in self._finished
            and (differences := call.differences(prompt))
        }
        nearest = min(waiting, key=lambda call: len(waiting[call]), default=None)
        if nearest is not None:
            nearest.varying |= waiting[nearest]
        return nearest

    def _next_reply(self, call: Call, model: str | None) -> KeptReply:
        """A call that failed in the first run fails in the same way, unless the fault took its place."""
        is_faulted = self._case is not None and call is self._case.call
        waiting = [] if is_faulted else call.replies.get(model, [])[self._played[call, model] :]
        self._played[call, model] += 1
        reply = waiting[0] if waiting else call.last_reply
        if reply is call.last_reply:
            self._finished.add(call)
        return reply

    def _miss(self, request: Interception) -> FakeReply:
        again, self.has_missed = self.has_missed, True
        self.missed_at = self.missed_at or calling_line()
        return fake_miss("The test's first run has no answer for this request.", request, again=again)
