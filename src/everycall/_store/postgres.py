"""A store in the schema `everycall` of a PostgreSQL database.

- The password goes to psycopg and nowhere else. Its errors are never chained: they keep the connection's
  parameters, and `raise ... from None` would only hide them.
- No setting, lock or prepared statement outlasts a transaction, so a pooler may sit between.
"""

import os
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Literal, TypeVar

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict

from everycall._runtime import native
from everycall._store import schema
from everycall._store.database import Access, Purpose, Row
from everycall._store.errors import Rejected, StoreError, Unreachable

T = TypeVar("T")

_DEFAULTS = {
    "connect_timeout": "5",
    "application_name": "everycall",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
}
_MIGRATION_LOCK = int.from_bytes(b"everycal")
_REWRITTEN_BYTES = 256 << 20
_LOCKS = {"write": "ROW SHARE", "exclusive": "EXCLUSIVE"}
_encode = msgspec.json.Encoder().encode


class Postgres:
    survives_fork = True

    def __init__(self, url: str) -> None:
        given: dict[str, Any] | None = None
        with suppress(psycopg.Error, UnicodeError):
            given = conninfo_to_dict(url)
        user, host, port, name = ((given or {}).get(key, "") for key in ("user", "host", "port", "dbname"))
        # An unescaped password spills into the other fields, which messages do show.
        spilled = re.search("[?=]", user) or "@" in host + name or not re.fullmatch("[0-9,]*", port)
        if given is None or spilled or "\0" in url:
            raise StoreError(
                "The PostgreSQL URL is malformed. Write postgresql://user:password@host:port/database, "
                "with characters such as @, / and % in the password percent-encoded."
            )
        self.location = f"postgresql://{user}{user and '@'}{host}{port and ':'}{port}/{name}"
        self._settings: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}

    def inspect(self) -> None:
        """Nothing can be known without connecting."""

    def connect(self, purpose: Purpose) -> "PostgresConnection":
        db = self.guarded(lambda: psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings))
        if (encoding := db.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            db.close()
            raise StoreError(
                f"The database {self.location} has the encoding {encoding}, which cannot hold all text. "
                "Use one made with ENCODING 'UTF8'."
            )
        return PostgresConnection(self, db, purpose)

    def guarded(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except (psycopg.Error, UnicodeError) as error:
            explained = self._explain(error)
        raise explained

    def _explain(self, error: Exception) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError | UnicodeError) or state[:2] == "54":
            # The server's own words would quote the value.
            return Rejected(f"The store {self.location} refused a value ({type(error).__name__}).")
        reason = " ".join(str(error).partition("\n")[0].split())
        for key, secret in self._settings.items():
            if secret and ("password" in key or "secret" in key):
                reason = reason.replace(secret, "***")
        if state in ("42P01", "42703"):
            return StoreError(
                f"The store {self.location} is damaged ({reason}). Restore the schema everycall from a "
                "backup, or drop it to start anew."
            )
        if state == "42501" and "owner" in reason:
            return Unreachable(
                f"The store {self.location} has an earlier format, and only the role that owns its tables "
                "can upgrade it. As that role, run `everycall run --store URL -- true` once."
            )
        refused = re.search("password|does not exist|pg_hba", reason) or state == "53100"
        return Unreachable(
            f"The store {self.location} cannot be used ({reason}). "
            "Check the server, the URL and the role's rights.",
            brief=isinstance(error, psycopg.OperationalError) and not refused,
        )


class PostgresConnection:
    dialect: Literal["sqlite", "postgres"] = "postgres"
    now = "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"

    def __init__(self, database: Postgres, db: psycopg.Connection[Row], purpose: Purpose) -> None:
        self._database = database
        self._db = db
        self._closing = native.Lock()
        self._inserts: dict[str, str] = {}
        # The idle limit frees the locks of a host that vanished in mid-transaction.
        self._settings = (
            "SET LOCAL search_path = everycall; SET LOCAL idle_in_transaction_session_timeout = '30s';"
            f"SET LOCAL lock_timeout = '{1 if purpose == 'record' else 60}s';"
            "SET LOCAL extra_float_digits = 3; SET LOCAL jit = off"
        )
        if purpose != "record":
            self._settings += "; SET LOCAL work_mem = '64MB'"  # Grouping by session would spill to disk.

    @contextmanager
    def _transaction(self, mode: str, lock: str) -> Iterator[None]:
        try:
            self.execute(f"BEGIN ISOLATION LEVEL {mode}; {self._settings}; {lock}")
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(StoreError):
                self.execute("ROLLBACK")
            raise

    def transaction(self, access: Access) -> AbstractContextManager[None]:
        if access == "read":
            return self._transaction("REPEATABLE READ READ ONLY", "")
        return self._transaction("READ COMMITTED", f"LOCK TABLE everycall_store IN {_LOCKS[access]} MODE")

    @contextmanager
    def migrating(self) -> Iterator[None]:
        with self._transaction("READ COMMITTED", f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"):
            if self.format():
                self.execute("LOCK TABLE everycall_store IN EXCLUSIVE MODE")
                # Every reader starts at this table. Holding them off here spares a deadlock over the others.
                self.execute("LOCK TABLE everycall_format IN ACCESS EXCLUSIVE MODE")
            elif not self.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'everycall'"):
                # Unlike IF NOT EXISTS, this lets a role with no rights over the database use a ready schema.
                self.execute("CREATE SCHEMA everycall")
            yield

    def _run(self, sql: str, parameters: Sequence[object]) -> psycopg.Cursor[Row]:
        query = (sql.replace("?", "%s") if parameters else sql).encode()
        return self._database.guarded(lambda: self._db.execute(query, parameters or None))

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return self._database.guarded(self._run(sql, parameters).fetchall)

    def execute(self, sql: str, *parameters: object) -> int:
        return self._run(sql, parameters).rowcount

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], conflict: str) -> int:
        # One JSON value costs this process a small part of what a parameter for each cell would.
        if not rows:
            return 0
        if table not in self._inserts:
            sql = (
                "SELECT attname::text, atttypid::regtype::text FROM pg_attribute WHERE attrelid = ?::regclass"
            )
            types: dict[str, str] = dict(self.rows(sql, table))
            cells = ", ".join(
                f"decode(r->>{index}, 'base64')" if kind == "bytea" else f"(r->>{index})::{kind}"
                for index, kind in enumerate(types.get(column, "text") for column in columns)
            )
            self._inserts[table] = (
                f"INSERT INTO {table} ({', '.join(columns)}) SELECT {cells}"
                f" FROM jsonb_array_elements(?::jsonb) AS r ON CONFLICT {conflict}"
            )
        return self.execute(self._inserts[table], self._database.guarded(lambda: _encode(rows).decode()))

    def json_member(self, column: str, name: str) -> str:
        # One escaped NUL or surrogate would fail the whole query. Escaped backslashes are put out of the way.
        escapes = rf"replace({column}, E'\\\\', E'\\u005c')"
        mended = rf"regexp_replace({escapes}, E'\\\\u(0000|d[89a-f]..)', E'\\\\ufffd', 'g')"
        text = rf"CASE WHEN strpos({column}, E'\\u') = 0 THEN {column} ELSE {mended} END"
        return f"(CAST({text} AS json) ->> {name})"

    def format(self) -> int:
        sql = "SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        present = {name for (name,) in self.rows(f"{sql} WHERE nspname = 'everycall'")}
        if not present:
            return 0
        if "everycall_format" not in present:
            raise StoreError(
                f"{self._database.location} is not an everycall store: its schema everycall holds another "
                "program's tables. They were left as they are. Name another database."
            )
        number = int(self.rows("SELECT coalesce(max(format), 0) FROM everycall.everycall_format")[0][0])
        if number <= len(schema.MIGRATIONS) and not (number and present.issuperset(schema.TABLES)):
            raise StoreError(
                f"The store {self._database.location} is damaged (a table is missing or emptied). "
                "Restore the schema everycall from a backup, or drop it to start anew."
            )
        return number

    def set_format(self, number: int) -> None:
        self.execute("CREATE TABLE IF NOT EXISTS everycall_format (format INTEGER PRIMARY KEY)")
        self.execute("INSERT INTO everycall_format VALUES (?)", number)

    def is_current(self) -> bool:
        return not self._db.closed

    def size(self) -> int:
        sql = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'"
        return int(self.rows(f"{sql} AND relnamespace = 'everycall'::regnamespace")[0][0])

    def reclaim(self) -> None:
        """Only a rewrite shrinks a table, and it holds writers off, so large ones just reuse their space."""
        for table in (f"everycall.{name}" for name in schema.PRUNED_TABLES):
            sql = "SELECT reltuples, pg_total_relation_size(oid) FROM pg_class WHERE oid = ?::regclass"
            self.execute(f"VACUUM ANALYZE {table}")
            ((count, size),) = self.rows(sql, table)
            sample = f"SELECT avg(pg_column_size(t)) FROM (SELECT * FROM {table} LIMIT 1000) t"
            if min(size, count * float(self.rows(sample)[0][0] or 0)) < _REWRITTEN_BYTES:
                self.execute(f"VACUUM (FULL, SKIP_LOCKED) {table}")

    def shrink(self) -> int:
        self.scrub()
        with self.transaction("read"):
            return self.size()

    def scrub(self) -> None:
        tables = [f"everycall.{name}" for name in schema.PRUNED_TABLES]
        # PostgreSQL only warns where it may not vacuum.
        sql = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = ?::regclass"
        if not all(self.rows(sql, table)[0][0] for table in tables):
            raise StoreError(
                f"Only the role that owns the tables of {self._database.location} can rewrite them, so they "
                "keep their size and the text of deleted records. Run the same command as that role."
            )
        for table in tables:
            self.execute(f"VACUUM (FULL, ANALYZE) {table}")

    def interrupt(self) -> None:
        # A cancel request would need an answer from the very server that is silent.
        with self._closing, suppress(OSError, psycopg.Error):
            with socket.socket(fileno=os.dup(self._db.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self._db.close()
