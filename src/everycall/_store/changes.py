"""Markers, for following a live run: the revision that each of its writers had reached.

Writers commit in any order, so one number would not do. A marker may come back from a browser, so only
the digits in it reach SQL, and one that makes no sense selects everything.
"""

import re

from xxhash import xxh3_64_hexdigest

from everycall._store.database import Connection
from everycall._store.liveness import live_writers

_STATE = re.compile(r"_([0-9]{1,18})-([0-9]{1,18})-([01])")
_MOST_CASES = 500


def store_marker(connection: Connection) -> str:
    sql = "SELECT count(*), sum(revision), (SELECT epoch FROM everycall_store) FROM stored_writers"
    return xxh3_64_hexdigest(repr((connection.rows(sql), sorted(live_writers(connection)))).encode())


def run_marker(connection: Connection, run: int) -> str:
    ((epoch,),) = connection.rows("SELECT epoch FROM everycall_store")
    states = _states(connection, run).items()
    return str(epoch) + "".join(f"_{writer}-{revision}-{alive}" for writer, (revision, alive) in states)


def changed_since(connection: Connection, run: int, marker: str) -> str:
    """A condition on the run's records. A writer that has died or come back has changed them all."""
    then = {int(writer): (int(revision), int(alive)) for writer, revision, alive in _STATE.findall(marker)}
    cases = []
    for writer, (revision, alive) in _states(connection, run).items():
        was = then.get(writer)
        if was != (revision, alive):
            known = was[0] if was and was[1] == alive and was[0] < revision else -1
            cases.append(f"WHEN {writer} THEN t.revision > {known}")
    if len(cases) > _MOST_CASES:
        return "TRUE"
    return f"CASE t.writer {' '.join(cases)} ELSE FALSE END" if cases else "FALSE"


def _states(connection: Connection, run: int) -> dict[int, tuple[int, int]]:
    live = live_writers(connection, run)
    found = connection.rows("SELECT seq, revision FROM stored_writers WHERE run = ? ORDER BY seq", run)
    return {writer: (revision, int(writer in live)) for writer, revision in found}
