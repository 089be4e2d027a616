"""Rows as readers see them: with their run's id, and `interrupted` where their writer has died."""

from typing import Literal

from everycall._records.attempts import Attempt
from everycall._store import liveness, rows, schema
from everycall._store.database import Connection
from everycall._store.hashes import split
from everycall._store.rows import Fields, Table
from everycall._store.unpacking import Unpacker


def run_key(connection: Connection, run_id: str) -> int:
    """The number that rows know the run by; 0, which no row has, for an unknown run."""
    if not isinstance(run_id, str):
        raise TypeError(f"run_id must be a string, such as run.id, not {type(run_id).__name__}.")
    found = connection.rows("SELECT seq FROM stored_runs WHERE id = ?", rows.printable(run_id))
    return int(found[0][0]) if found else 0


def select(
    connection: Connection,
    table: Table,
    where: str,
    *parameters: object,
    limit: int | None = None,
    order: Literal["ASC", "DESC"] = "ASC",
) -> list[Fields]:
    """Rows of the table, which `where` calls `t`, each with its `seq`. With a limit, in start order."""
    columns = ("seq", *schema.present(connection, table.name, table.columns))
    sql = (
        f"SELECT t.{', t.'.join(columns)}, (SELECT id FROM stored_runs r WHERE r.seq = t.run)"
        f" FROM {table.name} t WHERE {where}"
    )
    if limit is not None:
        sql += f" ORDER BY t.{table.time} {order}, t.seq {order} LIMIT {limit:d}"
    found = [rows.fields_of((*columns, "run_id"), row) for row in connection.rows(sql, *parameters)]
    if running := [fields for fields in found if fields.get("outcome") == "running"]:
        live = liveness.live_writers(connection)
        for fields in running:
            if fields["writer"] not in live:
                fields["outcome"] = "interrupted"
    return found


def with_content(connection: Connection, found: list[Fields], unpacker: Unpacker) -> list[Attempt]:
    """The attempts of these rows of `rows.ATTEMPTS`, with their messages and other parts read in."""
    lists = {fields.get(column) for fields in found for column in rows.PART_COLUMNS}
    unpacker.load(connection, split(b"".join(filter(None, lists))))
    return [rows.attempt_from(fields, unpacker) for fields in found]


def unended(connection: Connection, where: str) -> list[Attempt]:
    """Outlines of the attempts that have not ended, which the running sums therefore lack."""
    found = select(connection, rows.OUTLINES, f"t.outcome = 'running' AND {where}")
    return [rows.attempt_from(fields) for fields in found]
