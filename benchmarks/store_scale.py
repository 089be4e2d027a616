"""How long the commands and the viewer take on a store of a million attempts.

    python benchmarks/store_scale.py [--store PATH|URL] [--attempts N]

The store is built through the real sink, unless it is there already. Half of the attempts are in runs of
100, and half in one server's run, ten to a session; the newest run has 10,000.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from msgspec.structs import replace

from everycall._records.attempts import Encoded
from everycall._records.runs import Run
from everycall._store.database import chunks
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries
from everycall._store.sums import KEYS
from tests.store import samples

EVERYCALL = [sys.executable, "-m", "everycall"]
SMALL_RUN = 100
LAST_RUN = 10_000
MESSAGES = [samples.message(number, 200) for number in range(5000)]


def records(run_id, numbers):
    """Sessions of ten calls, each a turn with a growing history, and one call in ten retried."""
    typical = samples.attempt(0, run_id)
    for number in numbers:
        session, turn = divmod(number, 10)
        began = samples.EPOCH + number
        if not turn:
            yield samples.step(
                session, run_id, name="turn", kind="turn", started_at=began, ended_at=began + 10
            )
        first = session % 4990
        record = replace(
            typical,
            id=f"{number:024x}",
            call_id=f"{number - (turn == 5):024x}",
            retry_count=int(turn == 5),
            step_id=f"step-{session}",
            session_id=f"session-{session}",
            model=f"model-{session % 5}",
            aux_task="title" if turn == 9 else None,
            started_at=began,
            ended_at=began + 0.5,
            message_count=turn + 1,
            encoded=Encoded(messages=tuple(MESSAGES[first : first + turn + 1])),
        )
        yield replace(record, outcome="error", status=429, usage=None, cost_usd=None) if turn == 4 else record


def build(where, attempts):
    half = (attempts - LAST_RUN) // 2
    runs = [
        *chunks(range(half), SMALL_RUN),
        range(half, attempts - LAST_RUN),
        range(attempts - LAST_RUN, attempts),
    ]
    # A sink that stays open spares the others from removing and remaking the side files.
    with samples.writing(where, "idle"):
        for index, numbers in enumerate(runs):
            run_id = f"{index * 0x9E3779B97F4A7C15 % 2**64:016x}"
            times = {"started_at": samples.EPOCH + numbers[0], "ended_at": samples.EPOCH + numbers[-1] + 1}
            with samples.writing(where, run_id, name=f"job {index}", **times) as sink:
                for some in chunks(numbers, 4000):
                    sink.put(list(records(run_id, some)))
                    assert sink.flush(120)


def report(name, action):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    print(f"| {name} | {sorted(times)[1]:.2f} s |", flush=True)


def time_commands(where):
    for line in ("runs --help", "runs", "show", *(f"costs --by {by}" for by in KEYS)):
        command = [*EVERYCALL, *line.split(), "--store", where]
        report(
            f"`everycall {line}`", lambda c=command: subprocess.run(c, stdout=subprocess.DEVNULL, check=True)
        )


def time_viewer(where, run: Run):
    def get(*paths):
        return [opener.open(url + path).read() for path in paths]

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [*EVERYCALL, "view", "--store", where, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\S+", server.stdout.readline())[0]
            assert json.loads(get("api/runs")[0])["runs"][0]["id"] == run.id
            report("the viewer's first page, as served", lambda: get("", "api/runs"))
            report("a search of its runs that finds nothing", lambda: get("api/runs?q=nothing"))
            report(f"its run of {LAST_RUN:,} attempts", lambda: get(f"api/run?id={run.id}"))
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="kept afterwards; by default a temporary file")
    parser.add_argument("--attempts", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        where, queries = options.store or f"{folder}/scale.db", None
        with suppress(StoreError):
            queries = open_queries(where)
        if queries is None:
            build(where, options.attempts)
            queries = open_queries(where)
        attempts = sum(totals.attempts for _, totals in queries.costs("leg"))
        print(f"| {attempts:,} attempts in {queries.count_runs():,} runs | median of 3 |\n|---|---|")
        time_commands(where)
        time_viewer(where, queries.resolve())


if __name__ == "__main__":
    main()
