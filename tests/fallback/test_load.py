"""The short, seeded form of benchmarks/load.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "load.py"


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark reads memory through /proc or ps")
def test_the_store_equals_the_servers_log():
    """Under random failures, from threads and tasks, no record is lost or wrong and no answer is garbled."""
    command = [sys.executable, SCRIPT, "--calls", "400", "--workers", "4"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=170)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert sum(report["calls"].values()) == 400 < report["requests"]
    assert {"retry", "degrade", "recover", "abandon_stream_retry"} <= set(report["events"])
