"""The rows of shared cooldowns. Each function runs in a transaction; `_fallback.sharing` has the rules."""

from msgspec import Struct
from msgspec.structs import astuple

from everycall._store.database import Connection


class Cooldown(Struct):
    """One leg's row. Times are epoch seconds by the database's clock, which all processes agree on."""

    leg: str
    version: int = 0
    """Rises whenever the next four fields change."""
    down_since: float | None = None
    until: float = 0.0
    held_until: float = 0.0
    cooldown_s: float = 0.0
    prober: str | None = None
    """The instance that may send the next probe."""
    prober_since: float = 0.0
    prober_seen_at: float = 0.0
    wanted_by: str | None = None
    """An instance that had a call with which it could have probed."""
    handovers: int = 0
    """How often the right to probe has changed hands without being used."""


_COLUMNS = ("fallback", *Cooldown.__struct_fields__)
_CONFLICT = "(fallback, leg) DO UPDATE SET " + ", ".join(f"{c} = excluded.{c}" for c in _COLUMNS[2:])


def now(connection: Connection) -> float:
    return float(connection.rows(f"SELECT {connection.now}")[0][0])


def read(connection: Connection, fallback: str) -> dict[str, Cooldown]:
    sql = f"SELECT {', '.join(_COLUMNS[1:])} FROM stored_cooldowns WHERE fallback = ?"
    return {row[0]: Cooldown(*row) for row in connection.rows(sql, fallback)}


def lock(connection: Connection, fallback: str, first_leg: str) -> None:
    """Hold off the other writers of this fallback until the transaction ends."""
    keep = "(fallback, leg) DO UPDATE SET leg = excluded.leg"
    row = fallback, *astuple(Cooldown(first_leg))
    marks = ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO stored_cooldowns VALUES ({marks}) ON CONFLICT {keep}", *row)


def write(connection: Connection, fallback: str, rows: list[Cooldown]) -> None:
    connection.insert("stored_cooldowns", _COLUMNS, [(fallback, *astuple(row)) for row in rows], _CONFLICT)
