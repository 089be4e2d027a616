"""A prune is the cure for a full disk, so it must work on one."""

import os
import shutil
import subprocess
import sys

import pytest

from everycall import StoreError, open_store
from everycall._store import full_disk, pruning
from tests.store.samples import EPOCH, attempt, connect, message, write, writing

FILL = """
import contextlib, sys, time
from tests.store.samples import attempt, message, write, writing

path, later = sys.argv[1], time.time() + 3600
write(path, [attempt(0, "new", started_at=later)], "new", started_at=later, ended_at=later)
with writing(path, "old") as sink:
    for number in range(int(sys.argv[2])):
        sink.put([attempt(number, "old", [message(number, 100_000)])])
        sink.flush(30)
with open(path + ".log", "wb", buffering=0) as log, contextlib.suppress(OSError):
    while log.write(bytes(4096)):
        pass
"""
PRUNE = """
import os, sys, time
from everycall import open_store
from everycall._store.pruning import prune
from tests.store.samples import attempt, sql, write

path = sys.argv[1]
pruned = prune(path, time.time() + 60)
assert pruned.runs == 1 and pruned.bytes_after < 400_000 < pruned.bytes_before, pruned
write(path, [attempt(1, "next")], "next")
assert [(a.run_id, len(a.messages)) for a in open_store(path).attempts()] == [("next", 2), ("new", 2)]
assert sql(path, "PRAGMA integrity_check") == [("ok",)] and os.stat(path).st_mode & 0o777 == 0o600
"""


@pytest.mark.parametrize("calls", [10, 60], ids=["filled by a log", "filled by the store"])
def test_a_prune_frees_a_disk_with_no_byte_left(tmp_path, calls):
    """What is new stays, the store takes records again, and no copy is left behind."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "mount", "-t", "tmpfs", "tmpfs", tmp_path]):
        pytest.skip("a small disk cannot be mounted here")
    for name in ("disk", "elsewhere"):
        (tmp_path / name).mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs "$1"; "$0" -c "$2" "$1/db" "$3" && "$0" -c "$4" "$1/db"'
    command = [*unshare, "sh", "-c", script, sys.executable, tmp_path / "disk", FILL, str(calls), PRUNE]
    environment = os.environ | {"TMPDIR": str(tmp_path / "elsewhere")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not os.listdir(tmp_path / "elsewhere")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_writer_carries_on_in_the_store_that_is_put_back(path, elsewhere):
    """It lets go of a store that fails, waits while the copy is pruned, and loses nothing."""
    write(path, [attempt(0, "old", [message(0, 500_000)])], "old")
    with writing(path) as sink:
        sink.put([attempt(1)])
        assert sink.flush(30)
        sink.before_fork()
        with full_disk.copied_elsewhere(str(path)) as copy:
            sink.after_fork()
            sink.put([attempt(2)])
            assert pruning.prune(copy, EPOCH + 100).runs == 1
    assert (list(open_store(path).attempts()), sink.dropped) == ([attempt(1), attempt(2)], 0)


def test_a_store_that_is_open_elsewhere_is_left_alone(path, elsewhere, monkeypatch):
    """Its user would go on with a file that is no longer the store."""
    monkeypatch.setattr(full_disk, "_LOCK_WAIT_S", 0.05)
    write(path, [attempt(1)])
    with connect(path) as other:
        other.execute("SELECT * FROM runs").fetchall()
        with pytest.raises(StoreError, match=r"locked.*left as it is"), full_disk.copied_elsewhere(str(path)):
            pass
    assert list(open_store(path).attempts()) == [attempt(1)] and not os.listdir(elsewhere)


def test_a_copy_that_cannot_be_put_back_is_kept(path, elsewhere, monkeypatch):
    """As when another program takes the space first. The error says where the records are."""
    write(path, [attempt(1)])

    def no_space(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", no_space)
    with pytest.raises(StoreError, match="Move") as raised, full_disk.copied_elsewhere(str(path)) as copy:
        pass
    assert copy in str(raised.value) and list(open_store(copy).attempts()) == [attempt(1)]
