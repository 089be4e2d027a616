"""The machine's invariants, under any interleaving of calls."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from everycall._fallback.machine import MAX_HOLD_S, Failure, Machine, Progress, Verdict
from everycall._fallback.table import FINAL, TRANSIENT, UNSUITABLE, UNUSABLE
from everycall._records.events import EVENT_TYPES, FallbackEvent

MAX_WAIT = 8
VERDICTS = st.sampled_from([TRANSIENT, TRANSIENT, TRANSIENT, UNUSABLE, UNSUITABLE, FINAL]) | st.builds(
    Verdict, st.booleans(), st.booleans(), st.booleans()
)
PICK = st.integers(0, 7)


class Calls(RuleBasedStateMachine):
    """Keeps its own books from the facts alone, and holds the machine to them."""

    @initialize(
        attempts=st.lists(st.integers(1, 3), min_size=2, max_size=4), cooldown=st.sampled_from([0, 5, 60])
    )
    def start(self, attempts, cooldown):
        names = [f"leg{number}" for number in range(len(attempts))]
        self.machine = Machine(names, attempts, cooldown_s=cooldown, backoff_s=0.5, max_wait_s=MAX_WAIT)
        self.attempts, self.now = attempts, 0.0
        self.requests, self.flying, self.waiting = {}, {}, []
        self.holds = [0.0] * len(attempts)

    def take_facts(self, progress):
        facts, progress.facts = progress.facts, []
        for fact in facts:
            fields = set(EVENT_TYPES[fact.name].__struct_fields__) - set(FallbackEvent.__struct_fields__)
            assert set(fact.fields) == fields
            if fact.name == "request":
                assert progress not in self.flying
                self.flying[progress] = fact
                self.requests[progress].append(fact.leg)
                assert (
                    fact.fields["attempt"]
                    == self.requests[progress].count(fact.leg)
                    <= self.attempts[fact.leg]
                )
            elif fact.name in ("success", "error", "cancel"):
                request = self.flying.pop(progress)
                assert (request.leg, request.fields["attempt"]) == (fact.leg, fact.fields["attempt"])
        return facts

    def advance(self, progress):
        open_legs = [leg for leg, state in enumerate(self.machine.legs) if state.is_open(self.now)]
        earlier = list(self.requests[progress])
        wait = self.machine.advance(progress, self.now)
        self.take_facts(progress)
        assert (progress in self.flying) == (wait == 0)
        if wait is None:
            assert earlier, "a call failed without a request"
        elif wait:
            assert wait <= MAX_WAIT
            self.waiting.append(progress)
        else:
            leg = self.flying[progress].leg
            assert leg not in earlier or leg == earlier[-1]
            assert self.now >= self.holds[leg] or not (earlier or open_legs), "Retry-After was undercut"
            if leg not in open_legs and leg not in earlier:
                assert set(open_legs) <= set(earlier), "a cooling leg was tried ahead of a healthy one"

    def pick(self, number):
        return list(self.flying)[number % len(self.flying)]

    @rule(calls=st.integers(1, 3))
    def call(self, calls):
        for _ in range(calls):
            self.requests[progress := Progress([])] = []
            self.advance(progress)

    @rule(seconds=st.sampled_from([0.1, 2, 6, 61, 4000]))
    def time_passes(self, seconds):
        self.now += seconds

    @precondition(lambda self: self.waiting)
    @rule(number=PICK)
    def wake(self, number):
        self.advance(self.waiting.pop(number % len(self.waiting)))

    @precondition(lambda self: self.flying)
    @rule(number=PICK, cancelled=st.booleans())
    def end(self, number, cancelled):
        progress = self.pick(number)
        before = [(state.down_since, state.until) for state in self.machine.legs]
        (self.machine.cancel if cancelled else self.machine.succeed)(progress, self.now)
        if "recover" in [fact.name for fact in self.take_facts(progress)]:
            assert not cancelled and before[progress.leg][0] <= progress.started
            self.holds[progress.leg] = 0.0
        else:
            assert before == [(state.down_since, state.until) for state in self.machine.legs]

    @precondition(lambda self: self.flying)
    @rule(
        number=PICK,
        verdict=VERDICTS,
        asked=st.sampled_from([None, None, None, 0.0, 2.0, 20.0, 1e9]),
        jitter=st.floats(0, 1),
        partial=st.sampled_from([False, False, True]),
    )
    def fail(self, number, verdict, asked, jitter, partial):
        progress = self.pick(number)
        before = [state.remaining(self.now) for state in self.machine.legs]
        delay = self.machine.fail(
            progress, Failure(verdict, "no", "No", 500, asked), self.now, jitter, partial
        )
        retries = "retry" in [fact.name for fact in self.take_facts(progress)]
        after = [state.remaining(self.now) for state in self.machine.legs]
        assert all(new >= old - 1e-6 for old, new in zip(before, after, strict=True))
        assert verdict.cooldown or after == before
        if retries:
            assert not partial and (asked or 0) <= delay <= MAX_WAIT
            assert self.requests[progress].count(progress.leg) < self.attempts[progress.leg]
            self.waiting.append(progress)
            return
        assert delay == 0
        if verdict.retry and verdict.cooldown and (asked or 0) > MAX_WAIT:
            self.holds[progress.leg] = max(self.holds[progress.leg], self.now + min(asked, MAX_HOLD_S))
        self.advance(progress)

    @rule(asked=st.sampled_from([None, 2.0, 20.0]))
    def every_leg_fails(self, asked):
        self.requests[progress := Progress([])] = []
        self.advance(progress)
        while progress in self.flying:
            self.fail(len(self.flying) - 1, TRANSIENT, asked, 0.5, partial=True)

    @invariant()
    def at_most_one_probe_a_leg(self):
        probes = [fact.leg for fact in self.flying.values() if fact.fields["mode"] == "probe"]
        assert len(probes) == len(set(probes))
        for leg, state in enumerate(self.machine.legs):
            assert state.health != "probing" or leg in probes


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=120, stateful_step_count=60)

DOWN = Failure(TRANSIENT, "down", "Down")


def machine(attempts=1, legs=2):
    return Machine("abc"[:legs], [attempts] * legs, cooldown_s=60, backoff_s=0.5, max_wait_s=MAX_WAIT)


def begin(rules, now):
    progress = Progress([])
    assert rules.advance(progress, now) == 0
    return progress


def test_backoff_doubles_within_its_jitter_up_to_the_cap():
    """Waits run from three quarters of the doubled step to the whole, and none follows the last attempt."""
    for jitter, share in ((0, 0.75), (1, 1)):
        rules = machine(attempts=7)
        progress, delays = begin(rules, 0), []
        while progress.leg == 0:
            delays.append(rules.fail(progress, DOWN, 0, jitter))
            rules.advance(progress, 0)
        assert delays == [share * step for step in (0.5, 1, 2, 4, 8, 8, 0)]


def test_late_results_change_nothing():
    """A request that began before a cooldown neither ends it, lengthens it, nor opens the next."""
    rules = machine()
    first, late_success, late_failure, very_late = (begin(rules, 0) for _ in range(4))
    rules.fail(first, DOWN, 1, 0)
    rules.succeed(late_success, 2)
    rules.fail(late_failure, DOWN, 30, 0)
    assert (rules.legs[0].health, rules.legs[0].remaining(31)) == ("cooling", 30)
    rules.succeed(begin(rules, 61), 62)
    rules.fail(very_late, DOWN, 63, 0)
    assert rules.legs[0].health == "healthy"


def test_a_call_in_backoff_leaves_a_leg_that_went_down():
    """It spends no further attempt on the leg while another is well."""
    rules = machine(attempts=2)
    sleeper, other = begin(rules, 0), begin(rules, 0)
    assert rules.fail(sleeper, DOWN, 0, 0) > 0
    rules.fail(other, Failure(UNUSABLE, "no key", "NoKey"), 0, 0)
    rules.advance(sleeper, 1)
    assert (sleeper.leg, sleeper.mode) == (1, "degraded")


def test_a_last_resort_respects_retry_after():
    """A short hold is waited out. A long one is broken only by a call that has made no request."""
    rules = machine()
    progress = begin(rules, 0)
    for asked in (100, 171):
        rules.fail(progress, DOWN._replace(retry_after=asked), 0, 0)
        rules.advance(progress, 0)
    assert rules.advance(Progress([]), 95) == 5
    early = begin(rules, 10)
    assert early.leg == 0
    rules.fail(early, DOWN, 10, 0)
    assert rules.advance(early, 10) is None
