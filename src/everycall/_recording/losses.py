"""How a child process tells the owner of its run about losses that it could not count in the store.

The owner makes a temporary folder. A child leaves an empty file there, with the count in its name, since
a full disk may still take that. Other empty files there say that a server has shut down in good order,
and that a Python could not join.
"""

import os
from contextlib import suppress

_SHUT_DOWN = "0-shut-down"
_NOT_JOINED = "0-not-joined"  # bootstrap/sitecustomize.py makes this one.
"""These count as reports of no losses."""


def make_folder() -> str | None:
    """`None` if this machine has no place for it."""
    import tempfile

    with suppress(OSError):
        return tempfile.mkdtemp(prefix="everycall-losses-")
    return None


def report(folder: str | None, count: int) -> None:
    if folder and count > 0:
        # The folder is gone if the child has outlived the owner.
        with suppress(OSError), open(os.path.join(folder, f"{count}-{os.urandom(8).hex()}"), "x"):
            pass


def report_shutdown(folder: str | None, *, in_good_order: bool) -> None:
    """Say how this process is ending. The last one to say so speaks for the run."""
    if folder:
        with suppress(OSError):
            if in_good_order:
                open(os.path.join(folder, _SHUT_DOWN), "w").close()
            else:
                os.unlink(os.path.join(folder, _SHUT_DOWN))


def has_shut_down(folder: str | None) -> bool:
    """Ask this before `collect`."""
    return folder is not None and os.path.exists(os.path.join(folder, _SHUT_DOWN))


def has_unjoined(folder: str | None) -> bool:
    """Ask this before `collect`."""
    return folder is not None and os.path.exists(os.path.join(folder, _NOT_JOINED))


def collect(folder: str | None) -> int:
    """Remove the folder, and return the sum of the counts reported."""
    lost = 0
    if folder:
        with suppress(OSError, ValueError):
            for name in os.listdir(folder):
                lost += int(name.partition("-")[0])
                os.unlink(os.path.join(folder, name))
            os.rmdir(folder)
    return lost
