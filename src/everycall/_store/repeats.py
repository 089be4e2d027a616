"""Which run an attempt counts toward, when nested recordings put it in one store twice.

They are always in one process, so no query is needed: the first sink to be given the attempt claims it.
"""

from weakref import WeakValueDictionary

from everycall._records.attempts import Attempt
from everycall._records.cache import Cache


class Claims:
    """The latest attempts given to the sinks of one store."""

    def __init__(self) -> None:
        self.sinks = 0
        """How many have been opened since the last time that none was open."""
        self._owners: Cache[tuple[str, float], str] = Cache(25_000)

    def is_repeat(self, attempt: Attempt, run_id: str) -> bool:
        return self.sinks > 1 and self._owners.setdefault((attempt.id, attempt.started_at), run_id) != run_id


_by_location: WeakValueDictionary[str, Claims] = WeakValueDictionary()


def claims_for(location: str) -> Claims:
    claims = _by_location.setdefault(location, Claims())
    claims.sinks += 1
    return claims
