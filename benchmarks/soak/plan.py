"""What each call is, and what becomes of its requests. All follows from the seed and the call's number.

Calls come in jobs, each made by one thread or task in one step, and jobs come in blocks of one kind.
"""

from functools import cache
from typing import Literal, NamedTuple

from xxhash import xxh3_64_intdigest

JOB_CALLS, BLOCK_JOBS = 10, 4
LEGS = {"big": "primary", "small": "fallback"}
PRICES = {"big": {"input": 2.0, "output": 10.0}, "small": {"input": 0.4, "output": 2.0}}
MAX_TOKENS = 100
JOB_CAP_USD = 0.003
"""About two thirds of what a job would spend."""

Way = Literal["bare", "legs", "proxy", "sdk", "sdk-legs", "sdk-beneath", "sdk-watched", "sdk-doomed"]
Fate = Literal["ok", "slow", "status", "drop", "hang", "cut", "reset", "error"]


class Kind(NamedTuple):
    way: Way
    """`bare` is http.client or aiohttp with a retry loop, and `legs` the same under a `Fallback`. `proxy` is
    http.client in another process. `sdk` is the openai SDK with its own retries; the others put a `Fallback`
    above or beneath it. Watched streams have a deadline that they never reach, and doomed ones always do."""
    streams: bool = False
    has_history: bool = False
    budget: Literal["local", "shared"] | None = None

    @property
    def has_legs(self):
        return self.way not in ("bare", "proxy", "sdk")


# In thousandths.
KINDS = {
    Kind("bare"): 500,
    Kind("bare", streams=True): 240,
    Kind("bare", has_history=True): 30,
    Kind("bare", budget="local"): 40,
    Kind("bare", streams=True, budget="shared"): 5,
    Kind("legs"): 70,
    Kind("legs", streams=True, budget="local"): 20,
    Kind("proxy"): 35,
    Kind("proxy", streams=True): 20,
    Kind("proxy", streams=True, has_history=True): 5,
    Kind("sdk"): 5,
    Kind("sdk-legs", budget="shared"): 5,
    Kind("sdk-legs", streams=True): 10,
    Kind("sdk-beneath"): 4,
    Kind("sdk-beneath", streams=True): 5,
    Kind("sdk-watched", streams=True): 5,
    Kind("sdk-doomed", streams=True): 1,
}
# In hundredths.
FATES = {"ok": 86, "slow": 2, "status": 5, "drop": 1, "hang": 1, "cut": 2, "reset": 1, "error": 2}
_FATES = [fate for fate, share in FATES.items() for _ in range(share)]


@cache
def _schedule(only_way):
    """Each kind once, and then each as many times as its share."""
    kinds = [kind for kind in KINDS if only_way in (None, kind.way)]
    return kinds, [kind for kind in kinds for _ in range(KINDS[kind])]


class Plan(NamedTuple):
    seed: int
    only_way: Way | None = None

    def draw(self, count, *about):
        return xxh3_64_intdigest(repr(about).encode(), self.seed) % count

    def kind(self, call):
        """The first blocks are one of each kind, so that a short run has them all."""
        block, (kinds, weighted) = call // (JOB_CALLS * BLOCK_JOBS), _schedule(self.only_way)
        return kinds[block] if block < len(kinds) else weighted[self.draw(len(weighted), block)]

    def budget_name(self, call):
        """A local budget is one job's. A shared one is that of a block's jobs, which run at once."""
        job, budget = call // JOB_CALLS, self.kind(call).budget
        return budget and f"{budget} {job if budget == 'local' else job // BLOCK_JOBS}"

    def fate(self, call, attempt) -> Fate:
        kind, fate = self.kind(call), _FATES[self.draw(len(_FATES), call, attempt)]
        if kind.way == "sdk-doomed":
            return "hang"
        # A budget estimates a broken reply. Half of them meet none, so that their spend is known exactly.
        if kind.budget and fate not in ("ok", "slow") and self.draw(2, self.budget_name(call)):
            return "status"
        # Only these ways can give one request a short timeout, so that a slow machine changes no result.
        return "drop" if fate == "hang" and kind.way not in ("sdk-legs", "sdk-watched") else fate


def cap_usd(budget_name):
    return JOB_CAP_USD * (BLOCK_JOBS if budget_name.startswith("shared") else 1)


def cost_usd(model, input_tokens, output_tokens):
    return (PRICES[model]["input"] * input_tokens + PRICES[model]["output"] * output_tokens) / 1e6


def session_of(call):
    return f"session-{call // JOB_CALLS % 50}"


def words_of(call, model):
    return [f"{model} ", "answers ", f"call {call}"]
