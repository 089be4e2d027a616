"""A store in one SQLite file, in WAL mode. A file is looked at before it is ever opened for writing."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal

from everycall._runtime import native
from everycall._store import schema
from everycall._store import sqlite_files as files
from everycall._store.database import Access, Purpose, Row, chunks, marks
from everycall._store.errors import Rejected, StoreError, Unreachable

APPLICATION_ID = int.from_bytes(b"evcl")

_LOCK_WAIT_S = {"record": 0.25, "read": 10.0, "prune": 30.0}
_CHECKED_WHOLE_BYTES = 2 << 20
_MOST_PARAMETERS = 32_766
_PADDING = 64
_SCRUB_WAIT_MS = 10_000
_PAGES_A_VACUUM = 2000
_GAP_S = 0.06
"""Between a prune's transactions. SQLite has no queue for its lock: writers poll, up to 0.05 s apart."""
_REFUSED_VALUE = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR)


class SQLite:
    survives_fork = False

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(
                f"A store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a newer build of Python, or a PostgreSQL store."
            )
        self.location = path

    def inspect(self) -> None:
        path = self.location
        if not files.size(path):
            return
        if files.size(path) == 1:  # SQLite takes such a file for an empty one.
            raise _foreign(path, "it is not a SQLite database")
        if not files.in_use(path):
            # Only an immutable connection makes no side files. It takes no locks either, so its verdict
            # stands only if no writer came by meanwhile.
            before = self._stamp()
            try:
                return self._inspect("immutable=1", whole=files.size(path) <= _CHECKED_WHOLE_BYTES)
            except StoreError:
                if not files.in_use(path) and self._stamp() == before:
                    raise
        self._inspect("mode=ro", whole=False)

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = os.stat(self.location)
            return status.st_mtime_ns, status.st_size
        return None

    def _inspect(self, options: str, *, whole: bool) -> None:
        with closing(SQLiteConnection(self.location, options, "record")) as connection:
            with connection.transaction("read"):
                if not schema.known_format(connection, self.location):
                    return
                for table in schema.TABLES:
                    connection.rows(f"SELECT 1 FROM {table} LIMIT 1")
                if whole and (verdict := connection.rows("PRAGMA quick_check(1)")[0][0]) != "ok":
                    raise _damaged(self.location, verdict.splitlines()[-1])

    def connect(self, purpose: Purpose) -> "SQLiteConnection":
        path = self.location
        try:
            if purpose == "record":
                return self._connect_to_record()
            os.stat(path)
        except OSError as error:
            if purpose != "record" and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise schema.missing(path) from None
            raise _unreachable(path, str(error)) from None
        if purpose == "prune" or (os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)):
            # Unlike a read-only connection, this one removes the side files if it is the last to close.
            return SQLiteConnection(path, "mode=rw", purpose)
        return SQLiteConnection(path, "mode=ro" if files.in_use(path) else "immutable=1", purpose)

    def _connect_to_record(self) -> "SQLiteConnection":
        path = self.location
        files.make_folder(path)
        with files.folder_lock(path, _LOCK_WAIT_S["record"]):
            files.create(path)
            connection = SQLiteConnection(path, "mode=rw", "record")
            try:
                connection.prepare_to_record()
            except BaseException:
                connection.close()
                raise
        return connection


class SQLiteConnection:
    dialect: Literal["sqlite", "postgres"] = "sqlite"
    now = "((julianday('now') - 2440587.5) * 86400)"

    def __init__(self, path: str, options: str, purpose: Purpose) -> None:
        self._path = path
        self._purpose = purpose
        self._file = files.identity(path)
        self._wal: files.Identity = None
        with self._explaining():
            self._db = sqlite3.connect(
                f"{Path(path).as_uri()}?{options}",
                uri=True,
                timeout=_LOCK_WAIT_S[purpose],
                isolation_level=None,
                check_same_thread=False,
                cached_statements=24,  # Those of large batches are large.
            )
        # Builds differ. This wipes deleted text at no cost in writes; a prune cuts off the free pages.
        with suppress(StoreError):
            self.rows("PRAGMA secure_delete = FAST")
        if purpose != "record":
            from everycall._store import rows  # `everycall run` checks a store without it, and starts sooner.

            self._db.create_function("attribute", 2, lru_cache(4096)(rows.attribute), deterministic=True)
            self._db.create_function("regexp", 2, _regexp, deterministic=True)

    def prepare_to_record(self) -> None:
        if not self.rows("PRAGMA page_count")[0][0]:
            # Larger pages take fewer system calls for long content, and make each small commit write more.
            self._script("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL")
        # NORMAL loses nothing when the process dies, and only the last moments when the power does.
        self._script(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
            "PRAGMA wal_autocheckpoint = 1500; PRAGMA journal_size_limit = 16777216; PRAGMA user_version"
        )
        self._wal = files.identity(self._path + "-wal")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return _foreign(self._path, "it is not a SQLite database, or its header is damaged")
        if code in _DAMAGED:
            return _damaged(self._path, str(error))
        if code in _BUSY:
            return Unreachable(f"The store {self._path} is locked by another program.", brief=True)
        if not code or code in _REFUSED_VALUE:
            return Rejected(f"The store {self._path} refused a value ({type(error).__name__}).")
        return _unreachable(self._path, str(error))

    @contextmanager
    def transaction(self, access: Access) -> Iterator[None]:
        self.execute("BEGIN" if access == "read" else "BEGIN IMMEDIATE")
        try:
            yield
            self.execute("ROLLBACK" if access == "read" else "COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                self._db.rollback()
            raise
        if self._purpose == "prune" and access != "read":
            native.sleep(_GAP_S)

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        with self._explaining():
            return self._db.execute(sql, parameters).fetchall()

    def execute(self, sql: str, *parameters: object) -> int:
        with self._explaining():
            return self._db.execute(sql, parameters).rowcount

    def _script(self, sql: str) -> None:
        with self._explaining():
            self._db.executescript(sql)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], conflict: str) -> int:
        # Each statement gives up the GIL, which a busy application takes 5 ms to give back, so there are few.
        # OR FAIL spares a journal for each statement; after a failure the whole transaction is rolled back.
        changed = 0
        for chunk in chunks(rows, min(512, _MOST_PARAMETERS // len(columns) // _PADDING * _PADDING)):
            selection, values = _selection(chunk)
            insert = f"INSERT OR FAIL INTO {table} ({', '.join(columns)})"
            changed += self.execute(f"{insert} {selection} ON CONFLICT {conflict}", *values)
        return changed

    def json_member(self, column: str, name: str) -> str:
        # SQLite's own JSON functions round long numbers, and cannot name every member.
        return f"attribute({column}, {name})"

    def format(self) -> int:
        owner, number = self.rows("PRAGMA application_id")[0][0], self.rows("PRAGMA user_version")[0][0]
        if owner == APPLICATION_ID and number > 0:
            return int(number)
        if owner or number or self.rows("SELECT 1 FROM sqlite_master LIMIT 1"):
            raise _foreign(self._path, "it is another program's SQLite database")
        return 0

    def migrating(self) -> AbstractContextManager[None]:
        return self.transaction("exclusive")

    def set_format(self, number: int) -> None:
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {number}")

    def is_current(self) -> bool:
        return files.identity(self._path) == self._file and files.identity(self._path + "-wal") == self._wal

    def size(self) -> int:
        return files.size(self._path) + files.size(self._path + "-wal")

    def reclaim(self) -> None:
        for _ in range(0, self.rows("PRAGMA freelist_count")[0][0], _PAGES_A_VACUUM):
            self._script(f"PRAGMA incremental_vacuum({_PAGES_A_VACUUM})")
            native.sleep(_GAP_S)
        # This checkpoint holds writers off while it waits for readers, so it does not wait long.
        self._script("PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> int:
        self.reclaim()
        return int(self.rows("PRAGMA page_count")[0][0] * self.rows("PRAGMA page_size")[0][0])

    def scrub(self) -> None:
        # Wiping a deleted row misses the copies that were left behind when its page was split.
        self._script(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}; VACUUM")
        if self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise Unreachable(
                f"The records are deleted, but the files of {self._path} still hold their text, because "
                "another program is reading it. Run the same command again when that has ended.",
                brief=True,
            )

    def interrupt(self) -> None:
        with suppress(sqlite3.Error):
            self._db.interrupt()

    def close(self) -> None:
        if self._wal and files.identity(self._path) != self._file:
            with suppress(StoreError, OSError), files.folder_lock(self._path, _LOCK_WAIT_S["record"]):
                if files.identity(self._path + "-wal") == self._wal:
                    # If the file was only moved, this makes it whole.
                    with suppress(StoreError):
                        self._script("PRAGMA wal_checkpoint(PASSIVE)")
                    files.remove_side_files(self._path)
        self._db.close()


def _regexp(pattern: str, text: str | None) -> bool:
    return text is not None and re.search(pattern, text) is not None


def _selection(rows: Sequence[Row]) -> tuple[str, list[object]]:
    """A SELECT that gives `rows`, and its parameters. Most columns are the same in every row of a batch,
    and those are bound once."""
    if len(rows) == 1:
        # One text for all single rows, so that a quiet program compiles it only once.
        return f"SELECT {marks(rows[0])} WHERE TRUE", list(rows[0])
    terms, values, varying = [], [], []
    for column in zip(*rows, strict=True):
        if column[0] != column[-1] or column.count(column[0]) < len(rows):
            varying.append(column)
            terms.append(f"column{len(varying)}")
        elif column[0] is None:
            terms.append("NULL")
        else:
            values.append(column[0])
            terms.append("?")
    values += chain.from_iterable(zip(*varying, strict=True))
    # Compiling costs as much as running, so the rows are padded to a length that recurs.
    step = min(1 << (len(rows) - 1).bit_length(), _PADDING)
    padding = -len(rows) % step
    values += [0] * (padding * len(varying)) + [len(rows)]
    each_row = f"({marks(varying) or 'NULL'})"
    table = ", ".join([each_row] * (len(rows) + padding))
    return f"SELECT {', '.join(terms)} FROM (VALUES {table}) WHERE TRUE LIMIT ?", values


def _foreign(path: str, reason: str) -> StoreError:
    return StoreError(f"{path} is not an everycall store: {reason}. It was left as it is. Name another file.")


def _damaged(path: str, reason: str) -> StoreError:
    return StoreError(
        f"The store {path} is damaged ({reason}). Move it aside to start a new one; "
        "the sqlite3 shell's .recover command may save its records."
    )


def _unreachable(path: str, reason: str) -> Unreachable:
    return Unreachable(f"The store {path} cannot be used ({reason}). Check permissions and free space.")
