"""The soak: calls of every kind against a server that fails at random, and then the store against its log.

    python -m benchmarks.soak [--calls 1000000] [--minutes 30] [--seed 1] [--way proxy] [--folder DIR]

It fails if anything differs, is dropped or garbled, or if the program's or the proxy's memory is not level.
The server, the proxy and the proxy's clients are processes of their own. docs/reliability.md has the method.
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import get_args

import everycall
from benchmarks.soak import server
from benchmarks.soak.check import Comparison
from benchmarks.soak.plan import PRICES, Plan, Way
from benchmarks.soak.traffic import Traffic

MEMORY_JUDGED_FROM = 100_000
"""With fewer calls, the recording is still filling its caches and the 10,000 records that it keeps."""
MAX_GROWTH = 1.1

_processes = multiprocessing.get_context("spawn")


@contextmanager
def serving(plan, log_path):
    pipe, other_end = _processes.Pipe()
    process = _processes.Process(target=server.serve, args=(plan, log_path, other_end), daemon=True)
    process.start()
    other_end.close()
    yield f"http://127.0.0.1:{pipe.recv()}/v1"
    pipe.send("stop")
    process.join()


@contextmanager
def proxying(upstream, store, folder):
    (prices := folder / "prices.json").write_text(json.dumps(PRICES))
    options = ["--port", "0", "--store", store, "--prices", prices, "--upstream", f"openai={upstream}"]
    command = [sys.executable, "-m", "everycall", "proxy", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, process.stdout.readline().strip().partition("=")[2]
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate()


def resident_mib(pid):
    """Not the peak, which a spike at start-up could hold above any later growth."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 2**10
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 2**10


def is_level(readings):
    """Given the memory at each tenth of the calls. The first half is left for the bounded caches to fill."""
    later = readings[(len(readings) - 1) // 2 :]
    return not later or max(later) <= later[0] * MAX_GROWTH


def cpu_seconds():
    """Of this process, and of those that it has waited for."""
    return sum(os.times()[:4])


def make_calls(plan, options, folder):
    """Returns the `Traffic`, what the recording dropped, and each process's memory at each tenth."""
    store, memory, started = str(folder / "runs.db"), {"program": [], "proxy": []}, time.monotonic()

    def note_memory(calls):
        for readings, pid in zip(memory.values(), (os.getpid(), proxy_pid), strict=True):
            readings.append(round(resident_mib(pid), 1))
        now = ", ".join(f"{name} {readings[-1]} MiB" for name, readings in memory.items())
        print(f"{calls:,} calls in {time.monotonic() - started:.0f} s: {now}", file=sys.stderr)

    with (
        serving(plan, folder / "server.jsonl") as url,
        proxying(url, store, folder) as (proxy_pid, proxy_url),
        _processes.Pool(2) as outsiders,
        everycall.record(store, prices=PRICES) as run,
    ):
        traffic = Traffic(plan, options.calls, store, outsiders, proxy_url, note_memory)
        asyncio.run(traffic.run(url, options.threads, options.tasks, options.minutes * 60))
    return traffic, run.dropped, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument(
        "--minutes", type=float, default=600, help="then stop calling, and check what there is"
    )
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--tasks", type=int, default=16)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--way", choices=get_args(Way), help="make calls in this way only")
    parser.add_argument("--folder", type=Path, help="a new folder in which to keep the store and the log")
    options = parser.parse_args()
    logging.getLogger("everycall").addFilter(lambda record: "budget" not in record.getMessage())
    logging.getLogger("everycall.fallback").setLevel(logging.CRITICAL)

    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()), "soak")
        folder.mkdir(parents=True)
        os.environ["EVERYCALL_FAULT_LOG"] = str(faults := folder / "faults.log")
        plan, started = Plan(options.seed, options.way), time.monotonic()
        traffic, dropped, memory = make_calls(plan, options, folder)
        cpu_for_calls, comparison = cpu_seconds(), Comparison(plan, traffic.results.total())
        with everycall.open_store(folder / "runs.db") as store:
            comparison.compare_attempts(store, folder / "server.jsonl")
            comparison.compare_budgets(traffic.spends(), traffic.results["refused"])
            events = comparison.compare_events(store)
            dropped = max(dropped, sum(run.dropped for run in store.runs()))
        problems = comparison.differences + ([faults.read_text()] if faults.exists() else [])
        store_mib = round((folder / "runs.db").stat().st_size / 2**20)

    grown = [
        name for name, each in memory.items() if options.calls >= MEMORY_JUDGED_FROM and not is_level(each)
    ]
    report = {
        "calls": traffic.results,
        **comparison.counts,
        "events": events,
        "differences": len(problems),
        "dropped": dropped,
        "resident_mib": memory,
        "not_level": grown,
        "store_mib": store_mib,
        "seconds": round(time.monotonic() - started),
        "cpu_seconds": {"calls": round(cpu_for_calls, 1), "check": round(cpu_seconds() - cpu_for_calls, 1)},
    }
    print("{\n" + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in report.items()) + "\n}")
    print(*problems[:20], sep="\n", file=sys.stderr)
    return bool(problems or dropped or grown or traffic.results["garbled"])


if __name__ == "__main__":
    sys.exit(main())
