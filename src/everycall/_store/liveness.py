"""Whether a writer is still there. A killed process stores nothing, so readers work it out.

On Linux, a reader that shares the writer's process table asks the kernel, and the answer is exact.
Any other reader goes by the writer's heartbeat. No verdict is stored, so a wrong one passes.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from everycall._store.database import Connection
from everycall._store.rows import printable

HEARTBEAT_S = 4.0
LEASE_S = 20.0


class LiveWriter(NamedTuple):
    run: int
    joined: bool
    """False for the process that owns the run and will end it."""


def machine() -> str:
    """Equal for two processes only if an id means the same process to both."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return printable(socket.gethostname())


def birth(pid: int) -> str | None:
    """When the process started, in clock ticks; "" for a zombie; `None` if /proc does not say."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return "" if fields[0] in (b"Z", b"X") else fields[19].decode()
    except (OSError, IndexError):
        return None


def live_writers(connection: Connection, run: int | None = None) -> dict[int, LiveWriter]:
    """The writers that are still at work on this run, or on any, by their number."""
    here = machine()
    sql = f"SELECT seq, run, joined, machine, pid, born, {connection.now} - seen_at FROM stored_writers"
    found = connection.rows(f"{sql} WHERE NOT closed" + ("" if run is None else f" AND run = {run:d}"))
    return {
        writer: LiveWriter(its_run, bool(joined))
        for writer, its_run, joined, where, pid, born, silent_s in found
        if is_alive(where == here, pid, born, silent_s)
    }


def is_alive(is_here: bool, pid: int, born: str | None, silent_s: float) -> bool:
    if not is_here:
        return silent_s < LEASE_S
    if born and (now_born := birth(pid)) is not None:
        return now_born == born
    if sys.platform != "win32":  # There, any signal ends the process.
        try:
            with suppress(PermissionError):
                os.kill(pid, 0)
        except ProcessLookupError:
            return False
    return silent_s < LEASE_S
