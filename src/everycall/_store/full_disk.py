"""Lets a prune work on a SQLite store that has filled its disk.

SQLite needs room for its log even to delete. So the store is copied to another disk, pruned there, and put
back smaller. Writers and readers are locked out meanwhile. The store is not touched until the pruned copy
is complete on disk, and the copy is not removed until it is back in place.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from everycall._records.formats import format_bytes
from everycall._store import sqlite_files as files
from everycall._store.errors import StoreError, Unreachable

ROOM_BYTES = 32 << 20
"""About what a prune needs in order to work in place."""
_LOCK_WAIT_S = 5.0


def is_full(path: str) -> bool:
    return os.path.isfile(path) and shutil.disk_usage(path).free < ROOM_BYTES


@contextmanager
def copied_elsewhere(path: str) -> Iterator[str]:
    """Give the path of a copy of the store. If the block ends well, the copy takes the store's place."""
    real = os.path.realpath(path)
    with ExitStack() as locks:
        locks.enter_context(files.folder_lock(path, _LOCK_WAIT_S))
        try:
            original = locks.enter_context(closing(sqlite3.connect(real, timeout=_LOCK_WAIT_S)))
            # This mode needs no -shm file, and keeps its lock until the connection closes.
            original.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version")
            folder = tempfile.mkdtemp(prefix="everycall-prune-", dir=_roomy_folder(real))
        except (sqlite3.Error, OSError) as error:
            raise _stuck(path, str(error)) from None
        copy = os.path.join(folder, os.path.basename(real))
        try:
            with closing(sqlite3.connect(copy)) as target:
                original.backup(target)
            yield copy
            if files.size(copy) > size(real):
                raise _stuck(path, "it would be no smaller")
        except BaseException as error:
            shutil.rmtree(folder)
            raise _stuck(path, str(error)) if isinstance(error, sqlite3.Error) else error from None
        _put_back(copy, real, original)
        shutil.rmtree(folder)


def size(path: str) -> int:
    return files.size(path) + files.size(path + "-wal")


def _roomy_folder(path: str) -> str:
    needed = size(path) + ROOM_BYTES
    # Unlike `tempfile.gettempdir`, this passes over a folder that has some room but not enough.
    for folder in (os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp", "/dev/shm"):
        with suppress(OSError):
            if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > needed:
                return folder
    raise OSError(f"no temporary folder has {format_bytes(needed)} free for a copy")


def _put_back(copy: str, path: str, original: sqlite3.Connection) -> None:
    status, arriving = os.stat(path), path + "-pruned"
    try:
        os.unlink(path)
        files.remove_side_files(path)
        original.close()  # Only now is the space free.
        with open(copy, "rb") as source, open(os.open(arriving, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as to:
            shutil.copyfileobj(source, to)
            to.truncate()
            os.fsync(to.fileno())
        with suppress(PermissionError, AttributeError):  # Windows has no owners to set.
            os.chown(arriving, status.st_uid, status.st_gid)
        os.chmod(arriving, status.st_mode)
        os.replace(arriving, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(arriving)
        why = str(error) or type(error).__name__
        raise StoreError(f"The pruned store could not be put back ({why}). Move {copy} to {path}.") from None


def _stuck(path: str, reason: str) -> Unreachable:
    return Unreachable(
        f"The disk of the store {path} is full, and it could not be pruned elsewhere ({reason}). It was left "
        f"as it is. Free {format_bytes(ROOM_BYTES)} on that disk, or set TMPDIR to a folder on another."
    )
