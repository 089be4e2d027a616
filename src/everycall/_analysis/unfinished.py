"""Replies that were paid for and never completed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from everycall._analysis.charges import Charge, ids_of, known_sum, where
from everycall._analysis.results import Finding
from everycall._records.attempts import Attempt
from everycall._records.formats import format_cost


class _Ending(NamedTuple):
    what: str
    cure: str


_CUT = _Ending("A reply broke off", "Its error says why; a longer timeout may let it end.")
_DROPPED = _Ending("The program stopped reading a reply", "Read it to its end, or ask for a shorter one.")
_AT_LIMIT = _Ending("A reply was stopped by its output limit", "Raise the limit, or ask for less.")


def find(charges: Iterable[Charge]) -> Iterator[Finding]:
    by_ending: defaultdict[_Ending, list[Charge]] = defaultdict(list)
    for charge in charges:
        if ending := _ending(charge.attempt):
            by_ending[ending].append(charge)
    if not by_ending:
        return
    paid = [charge for group in by_ending.values() for charge in group]
    sentences = [f"{ending.what} ({where(group)}). {ending.cure}" for ending, group in by_ending.items()]
    if guess := sum(each.attempt.estimated_cost_usd or 0 for each in paid):
        sentences.append(
            f"Those that reported no usage cost about {format_cost(guess)}, which is not counted."
        )
    yield Finding(
        kind="unfinished",
        attempt_ids=ids_of(paid),
        cost_usd=known_sum(each.attempt.cost_usd for each in paid),
        message=" ".join(sentences),
    )


def _ending(attempt: Attempt) -> _Ending | None:
    if attempt.cost_usd == 0:
        return None
    if attempt.outcome != "ok":
        return _CUT if attempt.outcome == "error" else _DROPPED
    # A limit of one token or none is meant to be reached: it reads a label, or warms the cache.
    return _AT_LIMIT if attempt.finish_reason == "length" and attempt.max_tokens not in (0, 1) else None
