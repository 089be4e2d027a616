"""A connection for state that processes share through a store, such as budgets and cooldowns."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from everycall._runtime import native
from everycall._runtime.locks import at_fork
from everycall._store import schema
from everycall._store.database import Access, Connection, Database

_FORK_WAIT_S = 2.0
_links: "weakref.WeakSet[Link]" = weakref.WeakSet()
_paused: list["Link"] = []
_inherited: list[Connection] = []
"""A parent's connections, which a forked child must neither use nor close."""


class Link:
    """Connects when it is used, and again after any failure. It blocks, so use it on a thread of ours."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.lock = native.RLock()
        self.connection: Connection | None = None
        _links.add(self)

    @contextmanager
    def transaction(self, access: Access) -> Iterator[Connection]:
        with self.lock:
            try:
                if self.connection is None or not self.connection.is_current():
                    self.close()
                    self.database.inspect()
                    self.connection = self.database.connect("record")
                    schema.migrate(self.connection, self.database.location)
                with self.connection.transaction(access):
                    yield self.connection
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        with self.lock:
            connection, self.connection = self.connection, None
            if connection is not None:
                connection.close()


def _before_fork() -> None:
    for link in list(_links):
        if not link.database.survives_fork and link.lock.acquire(timeout=_FORK_WAIT_S):
            _paused.append(link)
            link.close()


def _after_fork_in_parent() -> None:
    while _paused:
        _paused.pop().lock.release()


def _after_fork_in_child() -> None:
    _paused.clear()
    for link in _links:
        _inherited.extend(filter(None, [link.connection]))
        link.lock, link.connection = native.RLock(), None


at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
