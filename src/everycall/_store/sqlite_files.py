"""The three files of a SQLite store: the database, its `-wal` and its `-shm`.

- Closing any descriptor of a file drops every POSIX lock that the process has on it, SQLite's included.
  So only SQLite opens these files, except to create one, under a lock that every writer takes to connect.
- Side files are found by name. Those of a deleted or replaced database would corrupt its successor, so
  they are removed, under the same lock.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from everycall._runtime import native
from everycall._store.errors import Unreachable

if sys.platform != "win32":
    import fcntl

Identity = tuple[int, int] | None


def identity(path: str) -> Identity:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def in_use(path: str) -> bool:
    """Whether part of the database may lie in a side file."""
    return os.path.exists(path + "-wal") or os.path.exists(path + "-journal")


def make_folder(path: str) -> None:
    """Make the store's folder. Our own tells git to ignore it, as prompts do not belong in a repository."""
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    if os.path.basename(folder) == ".everycall":
        with suppress(OSError), open(os.path.join(folder, ".gitignore"), "x") as ignore:
            ignore.write("*\n")


def create(path: str) -> None:
    """Leave a file that only its owner can read. SQLite gives the side files the same mode."""
    if not os.path.exists(path):
        remove_side_files(path)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    elif not size(path):
        with suppress(PermissionError):
            os.chmod(path, os.stat(path).st_mode & 0o600)


def remove_side_files(path: str) -> None:
    for suffix in ("-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


@contextmanager
def folder_lock(path: str, timeout: float) -> Iterator[None]:
    """Lock the file's folder, where that can be done. Windows needs none: open files cannot be deleted."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            deadline = native.monotonic() + timeout
            with suppress(OSError):
                folder = os.open(os.path.dirname(path), os.O_RDONLY)
                stack.callback(os.close, folder)
                while True:
                    with suppress(BlockingIOError):
                        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    if native.monotonic() > deadline:
                        raise Unreachable(f"The folder of the store {path} is locked.", brief=True)
                    native.sleep(0.002)
                # Closing would not unlock it while a forked child holds a copy of the descriptor.
                stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)
        yield
