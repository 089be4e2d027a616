"""How a child process tells the owner of its run about losses that it could not count in the store.

The owner makes a temporary folder. A child leaves an empty file there, with the count in its name, since
a full disk may still take that.
"""

import os
from contextlib import suppress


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
