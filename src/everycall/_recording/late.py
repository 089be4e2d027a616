"""Counting a reply once in a recording, however often it is fetched. For the recording's worker alone.

The store does the same by itself, across runs and processes: see `_store/late.py`. This is for the records in
memory and for observers. An observer has been told of the queued request long before its reply comes, and
gets one end for each start, so it is told of the fetched reply as a further attempt, with the usage and cost
that it has not had yet.
"""

from typing import NamedTuple, TypeVar

from msgspec.structs import astuple, replace

from everycall._records.attempts import SPEND_SOURCES, Attempt, Encoded, Usage
from everycall._records.cache import Cache
from everycall._records.late import merged, reported_tokens, without_content
from everycall._wire.apis import background

N = TypeVar("N", int, float)

_MAX_ANSWERED = 10_000
_MAX_RESULTS = 400_000
_MAX_OPEN = 10_000


class Merge(NamedTuple):
    """Two records that are one attempt. Both have been counted, and either may have lost its content."""

    asker: Attempt
    fetched: Attempt


class LateReplies:
    def __init__(self) -> None:
        self._answered: Cache[int, bool] = Cache(_MAX_ANSWERED)
        """The hashed ids of replies that came whole to their own requests."""
        self._results: Cache[int, bool] = Cache(_MAX_RESULTS)
        """Those of the results of batches."""
        self._open: Cache[str, Attempt] = Cache(_MAX_OPEN)
        """By id, the record that counts for a reply of which more may be heard, without its content."""

    def asker_of(self, response_id: str | None) -> Attempt | None:
        """The attempt that asked for this reply and did not get it whole."""
        standing = self._open.get(response_id or "")
        return standing if standing and standing.late_reply != "fetched" else None

    def is_new_result(self, response_id: str | None) -> bool:
        """Note a result of a batch, and say whether this is the first time."""
        is_new = not self._results.get(key := hash(response_id))
        if is_new:
            self._results.put(key, True)
        return is_new

    def is_news(self, fetched: Attempt) -> bool:
        """Whether a background response says more than has been counted."""
        if (standing := self._open.get(fetched.response_id or "")) is None:
            return not self._answered.get(hash(fetched.response_id))
        is_first_end = standing.late_reply is None and standing.usage is None
        return is_first_end or reported_tokens(fetched) > reported_tokens(standing)

    def add(self, attempt: Attempt) -> tuple[Attempt, Merge | None]:
        """Note an ended attempt, or a background response that is news.

        Returns the record as observers are to have it, and what it is to be merged with.
        """
        key = attempt.response_id
        if key is None or attempt.api not in background.APIS:
            return attempt, None
        standing = self._open.get(key)
        if standing is not None and attempt.late_reply:
            merge = Merge(standing, attempt)
        elif standing is not None and standing.late_reply == "fetched" and attempt.source in SPEND_SOURCES:
            merge = Merge(attempt, standing)
        else:
            if _is_final(attempt):
                self._open.pop(key)
                self._answered.put(hash(key), True)
            else:
                self._open.put(key, _slim(attempt))
            return attempt, None
        self._open.put(key, _slim(merged(*merge)))
        return _less(attempt, standing), merge


def _is_final(attempt: Attempt) -> bool:
    """Whether no fetch can add to it. Nor may one bill a reply that was replayed."""
    if attempt.source not in SPEND_SOURCES:
        return True
    is_whole = attempt.outcome == "ok" and attempt.provider_finish_reason not in background.UNFINISHED
    return is_whole and attempt.usage is not None and attempt.late_reply is None


def _slim(attempt: Attempt) -> Attempt:
    return replace(without_content(attempt), system_prompt=None, encoded=Encoded())


def _less(attempt: Attempt, told: Attempt) -> Attempt:
    """The attempt without the usage and cost of one that observers have had."""
    if attempt.usage is None or told.usage is None:
        return attempt
    usage = Usage(*map(_beyond, astuple(attempt.usage), astuple(told.usage)))
    return replace(attempt, usage=usage, cost_usd=_beyond(attempt.cost_usd, told.cost_usd))


def _beyond(amount: N | None, told: N | None) -> N | None:
    return amount if amount is None or told is None else amount - min(amount, told)
