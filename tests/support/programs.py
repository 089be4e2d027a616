"""Runs small real programs, and waits for things without timing them."""

import os
import subprocess
import sys
import textwrap
import time

HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


def run_program(source, *arguments, cwd, env=None, check=True):
    """Write `source` to a script in `cwd`, and run it."""
    script = cwd / "program.py"
    script.write_text(textwrap.dedent(source))
    command = [sys.executable, str(script), *map(str, arguments)]
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=150
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def eventually(condition, timeout=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
