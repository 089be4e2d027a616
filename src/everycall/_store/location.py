"""From what the user wrote to a database. A mistyped URL may hold a password, so none is echoed."""

import os
import re
from contextlib import suppress

from everycall._store.database import Database
from everycall._store.errors import StoreError, Unreachable
from everycall._store.sqlite import SQLite

Where = str | os.PathLike[str]

DEFAULT_STORE = ".everycall/runs.db"
STORE_VARIABLE = "EVERYCALL_STORE"
"""These are the commands'. `record()` has no store unless it is given one."""

_CURE = "Give the path of a SQLite file, or a URL such as postgresql://user:password@host/database."


def locate(where: Where) -> Database:
    if not isinstance(where, str | os.PathLike):
        raise StoreError(f"A store cannot be given as {type(where).__name__}. {_CURE}")
    text = os.fsdecode(where)
    if url := re.match(r"\s*([A-Za-z][\w+.-]+)://(.*)", text, re.DOTALL):
        if url[1].lower() not in ("postgresql", "postgres"):
            raise StoreError(f"everycall has no store of the kind {url[1]}://. {_CURE}")
        return _postgres(f"postgresql://{url[2].rstrip()}")
    if re.match(r"postgres(ql)?:|jdbc:", text) or re.search(r"(^|\s)(password|dbname)\s*=", text):
        raise StoreError(f"The store looks like a database address, but is not a URL. {_CURE}")
    if not text.strip() or text == ":memory:" or "\0" in text:
        raise StoreError(f"{text!r} does not name a file. {_CURE}")
    path = os.path.realpath(os.path.expanduser(text))
    if text.endswith(("/", os.sep)) or (os.path.exists(path) and not os.path.isfile(path)):
        example = os.path.join(text, "runs.db") if os.path.isdir(path) else "runs.db"
        raise StoreError(f"The store {path} is a folder or a device. Name a file, such as {example}.")
    return SQLite(path)


def checked(where: Where) -> Database:
    """Raise `StoreError` for a store that can never work, and nothing for one that is only unreachable."""
    database = locate(where)
    with suppress(Unreachable):
        database.inspect()
    return database


def _postgres(url: str) -> Database:
    try:
        from everycall._store.postgres import Postgres
    except ImportError as error:
        raise StoreError(
            f"A PostgreSQL store needs psycopg 3 ({error}). Install it: pip install 'everycall[postgres]'"
        ) from None
    return Postgres(url)
