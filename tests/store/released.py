"""What everycall 0.1.0 left behind, and that release itself as a running program.

formats/0.1.0/ holds one run of its `agent.py` against the scripted provider, as that release wrote it: both
stores (the PostgreSQL one through pg_dump), their `export`, the `costs` and `coverage` JSON, and a replay
file. Never edit those files.
"""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.store.samples import connect

FOLDER = Path(__file__).parent / "formats/0.1.0"
COMMIT = "613aafb"


def restore(where):
    """Put the released store there, and return the lines that the release exported from it."""
    kind = "postgres" if isinstance(where, str) else "sqlite"
    if kind == "sqlite":
        shutil.copyfile(FOLDER / "store.sqlite", where)
    else:
        with connect(where) as connection:
            connection.execute((FOLDER / "store.postgres.sql").read_text("utf-8"))
    return [json.loads(line) for line in (FOLDER / f"export.{kind}.jsonl").read_bytes().splitlines()]


def as_then(now, then):
    """`now` without the keys, at any depth, that were added since `then`."""
    if isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then}
    if isinstance(then, list):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def unpack_source(folder):
    """Return a `PYTHONPATH` under which `import everycall` is the release."""
    command = ["git", "archive", COMMIT, "src"]
    try:
        archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs the repository's history, back to {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return str(folder / "src")
