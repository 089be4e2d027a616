"""Tells which format a store has, and migrates it. The formats themselves are in `formats`.

Writers migrate, all steps in one transaction under a lock. Readers never do, so they must read every earlier
format; tests/store/formats/ holds a store of each.
"""

import re
from collections.abc import Sequence

from everycall._store.database import Connection
from everycall._store.errors import Missing, StoreError
from everycall._store.formats import FORMAT_1, FORMAT_2, FORMAT_3

MIGRATIONS = [FORMAT_1, FORMAT_2, FORMAT_3]
"""Entry n takes a store from format n to n + 1. A statement ends with a semicolon at the end of a line."""

_KEEP_WRITERS_GOING = {FORMAT_2, FORMAT_3}
"""The migrations after which the rows of the format before are still right.

They begin no epoch. A writer checks the format only when it connects or meets a new epoch, so the processes
of an earlier release that are running go on recording, as they must while a service is being redeployed.
"""

_PRIVATE_COLUMNS = {"response_hash", "system_parts"}
_VIEW = re.compile(r"CREATE VIEW (\w+) AS\n(.*?)(\nFROM (\w+) (\w).*?);", re.DOTALL)

TABLES = re.findall(r"CREATE TABLE (\w+)", FORMAT_1)
"""The tables that a store of any format has."""
PRUNED_TABLES = [*(name for name in TABLES if name.startswith("stored_")), "stored_bundles"]
"""Those whose space a prune frees."""

_TYPES = {
    "sqlite": {
        "serial": "INTEGER PRIMARY KEY",
        "serial_never_reused": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "real": "REAL",
        "blob": "BLOB",
        "clustered": " WITHOUT ROWID",
    },
    "postgres": {
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "serial_never_reused": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "real": "DOUBLE PRECISION",
        "blob": "BYTEA",
        "clustered": "",
    },
}


def known_format(connection: Connection, location: str) -> int:
    """The store's format, or 0 where there is nothing yet. Raises unless this release knows it."""
    number = connection.format()
    if number > len(MIGRATIONS):
        raise StoreError(
            f"The store {location} has format {number}, from a newer everycall; this one knows formats "
            f"up to {len(MIGRATIONS)}. Upgrade everycall, or use another store."
        )
    return number


def present(connection: Connection, table: str, columns: Sequence[str]) -> Sequence[str]:
    """Those of the table's columns that this store has. A reader leaves the others at their defaults."""
    absent = _added_columns(table, MIGRATIONS[connection.format() :])
    return [column for column in columns if column not in absent]


def _added_columns(table: str, migrations: list[str]) -> list[str]:
    return re.findall(rf"ALTER TABLE {table} ADD COLUMN (\w+)", "".join(migrations))


def migrate(connection: Connection, location: str) -> None:
    with connection.transaction("read"):
        if known_format(connection, location) == len(MIGRATIONS):
            return
    with connection.migrating():
        # Another process may have migrated while we waited for the lock.
        if due := MIGRATIONS[known_format(connection, location) :]:
            for migration in due:
                for statement in migration.format_map(_TYPES[connection.dialect]).split(";\n")[:-1]:
                    connection.execute(statement)
            _extend_views(connection)
            if connection.dialect == "postgres":
                _copy_grants(connection, re.findall(r"CREATE TABLE (\w+)", "".join(due)))
            connection.set_format(len(MIGRATIONS))
            if not _KEEP_WRITERS_GOING.issuperset(due):
                begin_epoch(connection)


def _copy_grants(connection: Connection, new_tables: list[str]) -> None:
    """Let the user's other PostgreSQL roles do with the new tables what they may do with the attempts."""
    grants = connection.rows(
        "SELECT privilege_type, CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
        " FROM pg_class, aclexplode(relacl) WHERE oid = 'stored_attempts'::regclass"
    )
    for privilege, quoted_role in grants if new_tables else ():
        connection.execute(f"GRANT {privilege} ON {', '.join(new_tables)} TO {quoted_role}")


def _extend_views(connection: Connection) -> None:
    """Give each view the columns that its table has gained since format 1, after its own."""
    for view, selection, source, table, alias in _VIEW.findall(FORMAT_1):
        added = [f", {alias}.{c}" for c in _added_columns(table, MIGRATIONS) if c not in _PRIVATE_COLUMNS]
        if not added:
            continue
        definition = f"VIEW {view} AS\n{selection}{''.join(added)}{source}"
        if connection.dialect == "postgres":
            # Replacing a view, unlike dropping it, keeps its grants and the user's views on top of it.
            connection.execute(f"CREATE OR REPLACE {definition}")
        else:
            connection.execute(f"DROP VIEW IF EXISTS {view}")
            connection.execute(f"CREATE {definition}")


def begin_epoch(connection: Connection) -> int:
    """Call in a transaction that excludes writers."""
    return int(connection.rows("UPDATE everycall_store SET epoch = epoch + 1 RETURNING epoch")[0][0])


def missing(location: str) -> Missing:
    return Missing(
        f"There is no store at {location}. Record something first, with `everycall run` or "
        "everycall.record(store=...), or name another store."
    )
