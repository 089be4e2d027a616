"""Keys and filters as SQL over a table of records, which is always called `t`.

A user's text enters the SQL only through `literal`.
"""

from everycall._records.jsontext import dumps
from everycall._store import liveness, rows, schema
from everycall._store.database import Connection, listed
from everycall._store.filters import ATTRIBUTE, PERIODS_S, Condition, Filter
from everycall._store.selecting import run_key

_COLUMNS = {
    "model": "coalesce(nullif(t.model, ''), t.response_model)",
    "provider": "t.provider",
    "aux": "t.aux_task",
    "session": "t.session_id",
    "leg": "t.leg",
    "caller": "t.caller",
    "run": "t.run",
}
_KEYS_OF_STEPS = ("session", "aux", "step", "run")


def literal(connection: Connection, text: str) -> str:
    """SQL for this text as the store holds it. It is spelt in hexadecimal, so nothing in it can be syntax."""
    data = rows.printable(text).encode()
    if connection.dialect == "sqlite":
        return f"CAST(x'{data.hex()}' AS TEXT)"
    return "E'" + "".join(f"\\x{byte:02x}" for byte in data) + "'"


def value(connection: Connection, key: str) -> str:
    """An attempt's value for any key but `step`, whose name is in another table.

    A run, a day and an hour are numbers. An attribute that is not a string is its JSON.
    """
    if key.startswith(ATTRIBUTE):
        return connection.json_member("t.attributes", literal(connection, key.removeprefix(ATTRIBUTE)))
    if key in PERIODS_S:
        periods = f"t.started_at / {PERIODS_S[key]}"
        return f"CAST({periods if connection.dialect == 'sqlite' else f'floor({periods})'} AS BIGINT)"
    if key == "outcome":
        live = listed({0, *liveness.live_writers(connection)})
        return (
            f"CASE WHEN t.outcome <> 'running' OR t.writer IN ({live}) THEN t.outcome ELSE 'interrupted' END"
        )
    if key == "caller" and not schema.present(connection, rows.ATTEMPTS.name, ["caller"]):
        return "CAST(NULL AS TEXT)"
    return _COLUMNS[key]


def period(chosen: Filter, column: str = "t.started_at") -> str:
    bounds = ((">=", chosen.since), ("<", chosen.until))
    return " AND ".join([f"{column} {sign} {at!r}" for sign, at in bounds if at is not None] or ["TRUE"])


def attempts(connection: Connection, chosen: Filter) -> str:
    """The condition that keeps the filter's attempts, in every run that has a copy of them."""
    return " AND ".join([period(chosen), *(_meets(connection, each) for each in chosen.where)])


def runs(connection: Connection, chosen: Filter) -> str:
    """The part of that condition which needs only the column `run`, and so fits any table."""
    named = [run_key(connection, run_id) for key, run_id in chosen.where if key == "run"]
    return " AND ".join([f"run = {run:d}" for run in named] or ["TRUE"])


def counted_once(chosen: Filter) -> str:
    """The condition that leaves out the second copy of an attempt, unless one run is asked about."""
    return "TRUE" if any(key == "run" for key, _ in chosen.where) else "NOT repeated"


def steps(connection: Connection, chosen: Filter) -> str:
    """The condition that keeps the steps which meet the filter themselves. No step has a model, for one."""
    if not fits_steps(chosen):
        return "FALSE"
    conditions = [
        f"t.name = {literal(connection, each.value)}" if each.key == "step" else _meets(connection, each)
        for each in chosen.where
    ]
    return " AND ".join([period(chosen), *conditions])


def fits_steps(chosen: Filter) -> bool:
    """Whether a step can meet the conditions. It may lack an attribute only because it inherits it."""
    return all(text and (key in _KEYS_OF_STEPS or key.startswith(ATTRIBUTE)) for key, text in chosen.where)


def _meets(connection: Connection, condition: Condition) -> str:
    key, text = condition
    wanted = literal(connection, text)
    if key == "run":
        return f"t.run = {run_key(connection, text):d}"
    if key == "step":
        named = f"(t.run, t.step_id) IN (SELECT run, id FROM stored_steps WHERE name = {wanted})"
        # The plus keeps SQLite from going through a run's attempts once for each of its steps.
        return named.replace("t.run", "+t.run", 1) if text else "t.step_id IS NULL"
    if not text:
        return f"coalesce({value(connection, key)}, '') = ''"
    exact = f"{value(connection, key)} = {wanted}"
    if key.startswith(ATTRIBUTE) and text.isascii() and dumps(text)[1:-1] == text.encode():
        # Looking for the bare text first spares most rows the parsing of their JSON.
        find = "instr" if connection.dialect == "sqlite" else "strpos"
        return f"{find}(t.attributes, {wanted}) > 0 AND {exact}"
    return exact
