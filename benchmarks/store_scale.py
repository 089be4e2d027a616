"""How long every reading command, and the viewer, take on a store of a million attempts.

    python benchmarks/store_scale.py [--store PATH|URL]... [--attempts N] [--repeat N] [--only TEXT]

Without `--store`, it measures a new SQLite file and a private PostgreSQL server in turn. A store is built
through the real sink, unless it is there already. Half of the attempts are in runs of 100, and half in one
server's run, ten to a session; the newest run has 10,000. Each attempt adds a message of its own.
"""

import argparse
import json
import os
import re
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from msgspec.structs import replace

from everycall._records.attempts import Encoded
from everycall._store.database import chunks
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries
from everycall._store.sums import KEYS
from tests.store import samples
from tests.support.postgres import Server

EVERYCALL = [sys.executable, "-m", "everycall"]
SMALL_RUN = 100
LAST_RUN = 10_000
SENTENCE = "Please look into my parcel, which should have come last week, and tell me what will happen next."
COMMANDS = [
    "runs --help",
    "runs",
    "runs --search nothing",
    "runs --where attr:customer=customer-7",
    "show",
    "show --json",
    "show --attempt 5000 --curl",
    "export",
    "export --where session=session-70000",
    "explain",
    "diff {newest} {newest}",
    "report --output {folder}/report.html",
    *(f"costs --by {by}" for by in KEYS),
    "costs --by day --by model --since 2023-11-16T12:00",
    "costs --where session=session-70000",
    "costs --where attr:customer=customer-7",
    "costs --where model=model-1 --by aux",
    "costs --where outcome=ok",
    "costs --where step=turn --by step",
    "costs --by attr:customer",
    "search nothing",
    "search 'order 700003.'",
    "search 'Grüße 700003.'",
    "search parcel",
]


def message(number):
    content = f"Grüße {number}. It is about order {number}. {SENTENCE}"
    return json.dumps({"role": "user", "content": content}).encode()


def records(run_id, numbers):
    """Sessions of ten calls, each a turn with a growing history, and one call in ten retried."""
    typical = samples.attempt(0, run_id)
    history = ()
    for number in numbers:
        session, turn = divmod(number, 10)
        began = samples.EPOCH + number
        if not turn:
            yield samples.step(
                session, run_id, name="turn", kind="turn", started_at=began, ended_at=began + 10
            )
        history = (*history[:turn], message(number))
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
            encoded=Encoded(messages=history, attributes=b'{"customer":"customer-%d"}' % (session % 1000)),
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


def cpu_s(server):
    """Of this process's ended children, and of those of the database server, which has one a connection."""
    ours = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    if server is None:
        return ours
    time.sleep(0.2)  # The last of them is still exiting.
    fields = Path(f"/proc/{server}/stat").read_text().rpartition(")")[2].split()
    return ours + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def server_pid(where):
    """That of a PostgreSQL server on this machine, where the role may ask for it."""
    if where.startswith("postgresql:"):
        ((lock_file,),) = samples.sql(where, "SELECT pg_read_file('postmaster.pid')")
        return int(lock_file.split()[0])
    return None


def report(name, action, repeat, cpu=None):
    wall_s, before = [], cpu and cpu()
    for _ in range(repeat):
        began = time.perf_counter()
        action()
        wall_s.append(time.perf_counter() - began)
    used = f"{(cpu() - before) / repeat:.2f} s" if cpu else ""
    print(f"| {name} | {statistics.median(wall_s):.2f} s | {used} |", flush=True)


def time_commands(where, options, **names):
    cpu = partial(cpu_s, server_pid(where))
    for line in (line for line in COMMANDS if re.search(options.only, line)):
        command = [*EVERYCALL, *shlex.split(line.format(**names)), "--store", where]
        run = partial(subprocess.run, command, capture_output=True, check=True)
        report(f"`everycall {line}`", run, options.repeat, cpu)


def time_viewer(where, run_id, repeat):
    def get(*paths):
        return [opener.open(url + path).read() for path in paths]

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = [*EVERYCALL, "view", "--store", where, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\S+", server.stdout.readline())[0]
            assert json.loads(get("api/runs")[0])["runs"][0]["id"] == run_id
            report("the viewer's first page, as served", lambda: get("", "api/runs"), repeat)
            report("a search of its runs that finds nothing", lambda: get("api/runs?q=nothing"), repeat)
            report(f"its run of {LAST_RUN:,} attempts", lambda: get(f"api/run?id={run_id}"), repeat)
        finally:
            server.terminate()


def measure(where, options, folder):
    queries = None
    with suppress(StoreError):
        queries = open_queries(where)
    if queries is None:
        build(where, options.attempts)
        queries = open_queries(where)
    attempts = sum(totals.attempts for _, totals in queries.costs("leg"))
    size = f"{attempts:,} attempts in {queries.count_runs():,} runs"
    print(f"\n{queries.location}\n\n| {size} | median of {options.repeat} | CPU |\n|---|---|---|")
    newest = queries.resolve().id
    time_commands(where, options, newest=newest, folder=folder)
    if re.search(options.only, "viewer"):
        time_viewer(where, newest, options.repeat)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", action="append", help="kept afterwards; a server must be on this machine")
    parser.add_argument("--attempts", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", default="", help="a regular expression for the commands, or `viewer`")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for where in options.store or [f"{folder}/scale.db", stack.enter_context(Server()).url("postgres")]:
            measure(where, options, folder)


if __name__ == "__main__":
    main()
