"""Which run an attempt counts toward, when nested recordings put it in one store twice.

They are always in one process, so no query is needed: the first sink to be given the attempt claims it.
"""

from weakref import WeakValueDictionary

from everycall._records.attempts import Attempt

_REMEMBERED = 5_000


class Claims:
    """The latest attempts given to the sinks of one store."""

    def __init__(self) -> None:
        self.sinks = 0
        """How many have been opened since the last time that none was open."""
        self._newer: dict[tuple[str, float], str] = {}
        self._older: dict[tuple[str, float], str] = {}

    def is_repeat(self, attempt: Attempt, run_id: str) -> int:
        key = attempt.id, attempt.started_at
        owner = self._older.get(key) or self._newer.setdefault(key, run_id)
        if len(self._newer) > _REMEMBERED:
            self._older, self._newer = self._newer, {}
        return 0 if owner == run_id else 1


_by_location: WeakValueDictionary[str, Claims] = WeakValueDictionary()


def claims_for(location: str) -> Claims:
    claims = _by_location.setdefault(location, Claims())
    claims.sinks += 1
    return claims
