"""The short form of benchmarks/soak, and proof that its comparison can fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import everycall
from benchmarks.soak.__main__ import is_level
from benchmarks.soak.check import Comparison
from benchmarks.soak.plan import BLOCK_JOBS, JOB_CALLS, KINDS, Plan
from benchmarks.soak.traffic import Spend

CALLS = len(KINDS) * BLOCK_JOBS * JOB_CALLS
PLAN = Plan(seed=1)


def compared(folder, entries):
    (log := folder / "changed.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    comparison = Comparison(PLAN, CALLS)
    with everycall.open_store(folder / "runs.db") as store:
        comparison.compare_attempts(store, log)
    return comparison


def check_that_differences_are_found(folder, refused_calls):
    first, *others = entries = list(map(json.loads, (folder / "server.jsonl").read_text().splitlines()))
    refused = next(call for call in range(CALLS) if all(entry["call"] != call for entry in entries))
    for changed, difference in [
        (others, "not served: "),
        ([first | {"usage": [0, 0]}, *others], "usage: "),
        ([first | {"messages_digest": 1}, *others], "messages_digest: "),
        ([first, *entries], ("twice: ", "not recorded: ")),
        ([*entries, first | {"call": refused, "attempt": 0}], "not recorded: "),
    ]:
        [found] = compared(folder, changed).differences
        assert found.startswith(difference)

    comparison, name = compared(folder, entries), PLAN.budget_name(refused)
    its_own = [entry for entry in entries if PLAN.budget_name(entry["call"]) == name]
    too_little = Spend(sum(entry["micro_usd"] or 0 for entry in its_own) / 1e6 - 1e-6, len(its_own))
    comparison.compare_budgets({name: too_little}, refused_calls + 1)
    assert any(each.startswith(f"the budget {name!r}") for each in comparison.differences)
    assert "calls were refused" in comparison.differences[-1]


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark reads memory through /proc or ps")
def test_the_store_equals_the_servers_log(tmp_path):
    """For calls of every kind under random failures, no record is lost or wrong and no answer is garbled."""
    command = [sys.executable, "-m", "benchmarks.soak", f"--calls={CALLS}", f"--folder={tmp_path / 'soak'}"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert sum(report["calls"].values()) == CALLS
    assert all(report[name] for name in ("refused", "by proxy", "with a history", "budgets known exactly"))
    assert {"retry", "degrade", "recover", "abandon_stream_retry"} <= set(report["events"])
    check_that_differences_are_found(tmp_path / "soak", report["refused"])


def test_memory_that_keeps_growing_is_not_level():
    assert is_level([80, 85, 90, 95, 100, 104, 100, 104, 100, 104])
    assert not is_level(list(range(100, 130, 3)))
