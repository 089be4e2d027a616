"""The rules of retry, cooldown and fallback. Pure: time and jitter come in as arguments, facts go out.

A driver repeats `advance` until it starts a request, then ends that with `succeed`, `reject`, `fail`
or `cancel`.

- A call visits a leg at most once, and never gives up before it has made a request.
- It takes the first leg that is healthy or due a probe. With none left, it tries those that are down.
- A leg that is down gets one request from a call, and has at most one probe in flight.
- Only a failure opens or lengthens a cooldown, and only a success ends one. Neither counts if its request
  began in an earlier epoch: before the leg last went down, came back or was put on hold.
- A hold is a provider's Retry-After. No request starts under one, except the first request of a call
  that has nowhere else to go and cannot wait that long.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

MAX_HOLD_S = 3600.0

Health = Literal["healthy", "cooling", "probing"]
Mode = Literal["normal", "probe", "cooldown", "degraded"]
"""Why a call is on its leg: it is the first, it is due a probe, those before are cooling, or one failed."""
EventName = Literal[
    "request", "success", "cancel", "reject", "error", "retry", "abandon_stream_retry", "degrade", "recover"
]


class Verdict(NamedTuple):
    """What a failure calls for. A `classify` function returns one."""

    retry: bool
    """Try the same leg again, while it has attempts left."""
    next_leg: bool
    """Then move on to another leg."""
    cooldown: bool
    """And keep other calls off this leg for a while."""


class Failure(NamedTuple):
    verdict: Verdict
    error: str
    error_type: str
    status: int | None = None
    retry_after: float | None = None


REJECTED = Failure(Verdict(retry=False, next_leg=True, cooldown=False), "", "")


class Fact(NamedTuple):
    """The part of an event that the machine knows."""

    name: EventName
    leg: int
    fields: dict[str, Any]
    is_transition: bool = False


class LegState:
    __slots__ = (
        "announced",
        "barred_until",
        "cooldown_s",
        "down_since",
        "epoch",
        "held_until",
        "next_notice",
        "probe",
        "until",
        "wants_probe",
    )

    def __init__(self) -> None:
        self.down_since: float | None = None
        self.until = self.held_until = self.next_notice = float("-inf")
        self.cooldown_s = 0.0
        self.epoch = 0
        self.probe: Progress | None = None
        self.announced = False
        """Whether a move away from the present outage has been reported as a transition."""
        self.barred_until = float("-inf")
        """Where cooldowns are shared: until when the next probe is another process's to send."""
        self.wants_probe = False
        """Whether a call has passed this leg by for that reason alone."""

    @property
    def health(self) -> Health:
        return "healthy" if self.down_since is None else "cooling" if self.probe is None else "probing"

    def remaining(self, now: float) -> float:
        return 0.0 if self.down_since is None else min(max(self.until - now, 0.0), self.cooldown_s)

    def is_open(self, now: float) -> bool:
        """Healthy, or due a probe."""
        return self.down_since is None or (self.probe is None and now >= max(self.until, self.barred_until))


class Progress:
    """One call's progress. Only the machine changes it."""

    __slots__ = (
        "attempt",
        "epoch",
        "facts",
        "failure",
        "in_flight",
        "leg",
        "mode",
        "retrying",
        "started",
        "visited",
        "waited",
    )

    def __init__(self, facts: list[Fact] | None) -> None:
        self.facts = facts
        """Where facts are appended. With `None`, those that no log shows are not even made."""
        self.leg = self.attempt = self.epoch = 0
        self.visited: tuple[int, ...] = ()
        self.mode: Mode = "normal"
        self.started = 0.0
        self.in_flight = self.retrying = self.waited = False
        self.failure: Failure | None = None

    def note(self, name: EventName, leg: int, is_transition: bool = False, **fields: Any) -> None:
        if self.facts is None:
            self.facts = []
        self.facts.append(Fact(name, leg, fields, is_transition))


class Machine:
    """Not for use by two threads at once."""

    def __init__(
        self,
        names: Sequence[str],
        max_attempts: Sequence[int],
        *,
        cooldown_s: float,
        backoff_s: float,
        max_wait_s: float,
    ) -> None:
        self.legs = [LegState() for _ in names]
        self._names, self._max_attempts = names, max_attempts
        self._cooldown_s, self._backoff_s, self._max_wait_s = cooldown_s, backoff_s, max_wait_s

    def advance(self, progress: Progress, now: float) -> float | None:
        """Start the next request and return 0, or return seconds to wait first, or `None` to give up."""
        failure = progress.failure
        if failure is None and self.legs[0].down_since is None:
            progress.visited = (0,)
            return self._request(progress, now)
        if failure is not None:
            if progress.retrying and self._may_stay(progress, failure, now):
                return self._request(progress, now)
            progress.retrying = False
            if not failure.verdict.next_leg:
                return None
        leg = self._first_open(progress, now)
        if leg is None:
            leg = self._last_resort(progress, now)
            if leg is None:
                return None
            hold = self.legs[leg].held_until - now
            if 0 < hold <= self._max_wait_s and not progress.waited:
                progress.waited = True
                return hold
            if hold > 0 and failure is not None:
                return None
        self._move(progress, leg, now)
        return self._request(progress, now)

    def succeed(self, progress: Progress, now: float) -> None:
        self._end(progress, "success", now)
        self._recover(progress, now)

    def reject(self, progress: Progress, now: float) -> None:
        """The answer came whole and is no good. That shows the leg to be well, and the call moves on."""
        self._end(progress, "reject", now)
        self._recover(progress, now)
        progress.failure, progress.retrying = REJECTED, False

    def _recover(self, progress: Progress, now: float) -> None:
        state = self.legs[progress.leg]
        if state.down_since is not None and state.epoch == progress.epoch:
            progress.note("recover", progress.leg, down_s=now - state.down_since)
            state.down_since, state.until, state.held_until = None, now, now
            state.epoch += 1

    def cancel(self, progress: Progress, now: float) -> None:
        self._end(progress, "cancel", now)

    def fail(
        self, progress: Progress, failure: Failure, now: float, jitter: float, partial: bool = False
    ) -> float:
        """Return the seconds to wait before `advance`. `jitter` is in [0, 1].

        `partial` says that some of the answer has reached the caller, which rules out a retry.
        """
        leg, attempt, verdict = progress.leg, progress.attempt, failure.verdict
        state = self.legs[leg]
        self._release(progress)
        progress.failure = failure
        progress.note(
            "error",
            leg,
            attempt=attempt,
            duration_s=now - progress.started,
            error=failure.error,
            error_type=failure.error_type,
            status=failure.status,
        )
        if partial and (verdict.retry or verdict.next_leg):
            progress.note("abandon_stream_retry", leg, attempt=attempt, abandon_reason="content_delivered")
        asked = failure.retry_after or 0.0
        was_down = progress.mode == "probe" or (
            state.down_since is not None and state.epoch == progress.epoch
        )
        progress.retrying = (
            verdict.retry
            and not (partial or was_down)
            and attempt < self._max_attempts[leg]
            and asked <= self._max_wait_s
            and self._may_stay(progress, failure, now)
        )
        if progress.retrying:
            ceiling = min(self._backoff_s * 2.0 ** min(attempt - 1, 64), self._max_wait_s)
            delay = max(ceiling * (0.75 + 0.25 * jitter), asked)
            progress.note("retry", leg, attempt=attempt, delay_s=delay, error_type=failure.error_type)
            return delay
        if verdict.cooldown:
            self._cool(progress, failure, now)
        return 0.0

    def adopt(
        self, leg: int, down_since: float | None, until: float, held_until: float, cooldown_s: float
    ) -> None:
        """Take over what another process has found out about a leg."""
        state = self.legs[leg]
        if (state.down_since is None) != (down_since is None):
            state.epoch += 1
            state.announced = False
        state.down_since, state.until = down_since, until
        state.held_until, state.cooldown_s = held_until, cooldown_s

    def forget_probes(self) -> None:
        """For a forked child, in which the calls that were probing will never end."""
        for state in self.legs:
            state.probe = None

    def _request(self, progress: Progress, now: float) -> float:
        progress.attempt += 1
        progress.epoch = self.legs[progress.leg].epoch
        progress.started, progress.in_flight = now, True
        if progress.facts is not None:
            progress.note("request", progress.leg, attempt=progress.attempt, mode=progress.mode)
        return 0.0

    def _end(self, progress: Progress, name: EventName, now: float) -> None:
        self._release(progress)
        if progress.facts is not None:
            progress.note(name, progress.leg, attempt=progress.attempt, duration_s=now - progress.started)

    def _release(self, progress: Progress) -> None:
        progress.in_flight = False
        if self.legs[progress.leg].probe is progress:
            self.legs[progress.leg].probe = None

    def _may_stay(self, progress: Progress, failure: Failure, now: float) -> bool:
        """Whether to retry on a leg that other calls may have taken down meanwhile."""
        state = self.legs[progress.leg]
        if state.down_since is None:
            return True
        if now < state.held_until:
            return False
        return not failure.verdict.next_leg or self._first_open(progress, now) is None

    def _first_open(self, progress: Progress, now: float) -> int | None:
        for leg, state in enumerate(self.legs):
            if leg not in progress.visited and state.is_open(now):
                return leg
            state.wants_probe |= state.down_since is not None and state.until <= now < state.barred_until
        return None

    def _last_resort(self, progress: Progress, now: float) -> int | None:
        """The first leg that is not on hold, or else the one whose hold ends soonest."""
        left = (leg for leg in range(len(self.legs)) if leg not in progress.visited)
        return min(left, key=lambda leg: max(self.legs[leg].held_until, now), default=None)

    def _move(self, progress: Progress, leg: int, now: float) -> None:
        if progress.failure is not None or leg != 0:
            self._note_degrade(progress, leg, now)
        state = self.legs[leg]
        if state.down_since is not None and state.is_open(now):
            state.probe, progress.mode = progress, "probe"
        else:
            progress.mode = "cooldown" if progress.failure is None else "degraded"
        progress.leg, progress.attempt, progress.waited = leg, 0, False
        progress.visited += (leg,)

    def _note_degrade(self, progress: Progress, leg: int, now: float) -> None:
        failure, left = progress.failure, self.legs[progress.leg]
        if failure is None:
            reason = "cooldown"
        elif failure is REJECTED:
            reason = "rejected"
        else:
            reason = "exhausted" if failure.verdict.retry or failure.verdict.cooldown else "unsuitable"
        if failure is not None and not failure.verdict.cooldown:
            # No state changes, so nothing else would keep a run of such moves from flooding the log.
            is_transition = now >= left.next_notice
            if is_transition:
                left.next_notice = now + self._cooldown_s
        else:
            is_transition = left.down_since is not None and not left.announced
            left.announced = True
        progress.note(
            "degrade",
            leg,
            is_transition,
            reason=reason,
            degrade_from=self._names[progress.leg],
            degrade_to=self._names[leg],
            cooldown_seconds=0.0 if left.down_since is None else left.cooldown_s,
            cooldown_remaining_s=left.remaining(now),
            error="" if failure is None else failure.error,
        )

    def _cool(self, progress: Progress, failure: Failure, now: float) -> None:
        state = self.legs[progress.leg]
        asked = failure.retry_after or 0.0
        hold = min(asked, MAX_HOLD_S)
        if failure.verdict.retry and asked > self._max_wait_s:
            seconds = hold
        elif state.epoch == progress.epoch:
            seconds = max(self._cooldown_s, hold)
        elif hold and state.down_since is not None:
            seconds = hold
        else:
            return
        if hold or state.down_since is None:
            state.epoch += 1
        if state.down_since is None:
            state.down_since, state.announced = now, False
        if hold:
            state.held_until = max(state.held_until, now + hold)
        if now + seconds >= state.until:
            state.until, state.cooldown_s = now + seconds, seconds
