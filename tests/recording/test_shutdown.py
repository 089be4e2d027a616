"""A server that SIGTERM stops in good order reads `ok`, and one that it kills reads `interrupted`."""

import signal
import subprocess
import sys

import pytest

import everycall
from tests.support.programs import run_program

SERVER = """
import contextlib, sys, everycall, uvicorn

async def app(scope, receive, send):
    await receive()
    with everycall.attempt("m"):
        print("ready", flush=True)
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await send({"type": "lifespan.shutdown.complete"})

with everycall.record("runs.db", process=True) if sys.argv[1:] else contextlib.nullcontext():
    uvicorn.run(app, port=0, log_level="error")
"""


def outcome(folder):
    (run,) = everycall.open_store(folder / "runs.db").runs()
    return run.outcome, run.totals.attempts


@pytest.mark.parametrize(
    "command",
    [["app.py", "own"], ["-m", "everycall", "run", "--store", "runs.db", "app.py"]],
    ids=["record", "run"],
)
def test_uvicorn(command, tmp_path):
    """It still dies of the signal, as its supervisor expects."""
    pytest.importorskip("uvicorn")
    (tmp_path / "app.py").write_text(SERVER)
    with subprocess.Popen([sys.executable, *command], cwd=tmp_path, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        server.terminate()
    assert (server.returncode, outcome(tmp_path)) == (-signal.SIGTERM, ("ok", 1))


@pytest.mark.parametrize(("has_handler", "expected"), [(True, "ok"), (False, "interrupted")])
def test_only_a_program_that_handled_the_signal_has_stopped_in_good_order(has_handler, expected, tmp_path):
    source = f"""
        import os, signal, everycall

        def stop(number, frame):
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

        if {has_handler}:
            signal.signal(signal.SIGTERM, stop)
        with everycall.record("runs.db"):
            os.kill(os.getpid(), signal.SIGTERM)
    """
    assert run_program(source, cwd=tmp_path, check=False).returncode == -signal.SIGTERM
    assert outcome(tmp_path) == (expected, 0)
