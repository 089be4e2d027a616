"""Markers, with which the viewer asks what has changed in a live run since it last looked.

A marker lists the revision that each of the run's writers had reached. They commit in any order, so one
number would not do. A browser sends it back, so only its digits reach SQL, and nonsense selects everything.
"""

import re
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from everycall._store.database import Connection
from everycall._store.liveness import live_writers

_STATE = re.compile(r"_([0-9]{1,18})-([0-9]{1,18})-([01])")
_MOST_CASES = 500


class _WriterState(NamedTuple):
    revision: int
    alive: int
    """1 or 0, as a marker spells it."""


def store_marker(connection: Connection) -> str:
    sql = "SELECT count(*), sum(revision), (SELECT epoch FROM everycall_store) FROM stored_writers"
    return xxh3_64_hexdigest(repr((connection.rows(sql), sorted(live_writers(connection)))).encode())


def run_marker(connection: Connection, run: int) -> str:
    ((epoch,),) = connection.rows("SELECT epoch FROM everycall_store")
    states = _states(connection, run).items()
    return str(epoch) + "".join(f"_{writer}-{revision}-{alive}" for writer, (revision, alive) in states)


def changed_since(connection: Connection, run: int, marker: str) -> str:
    """A condition on the run's records. A writer that has died or come back has changed them all."""
    then = {
        int(writer): _WriterState(int(revision), int(alive))
        for writer, revision, alive in _STATE.findall(marker)
    }
    cases = []
    for writer, (revision, alive) in _states(connection, run).items():
        was = then.get(writer)
        if was != (revision, alive):
            known = was.revision if was and was.alive == alive and was.revision < revision else -1
            cases.append(f"WHEN {writer} THEN t.revision > {known}")
    if len(cases) > _MOST_CASES:
        return "TRUE"
    return f"CASE t.writer {' '.join(cases)} ELSE FALSE END" if cases else "FALSE"


def _states(connection: Connection, run: int) -> dict[int, _WriterState]:
    live = live_writers(connection, run)
    found = connection.rows("SELECT seq, revision FROM stored_writers WHERE run = ? ORDER BY seq", run)
    return {writer: _WriterState(revision, int(writer in live)) for writer, revision in found}
