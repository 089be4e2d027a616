"""The CPU that everycall and four tracing libraries add to the real openai SDK.

    uv run --isolated --no-dev --with-requirements benchmarks/peers.txt benchmarks/overhead.py

Each contender has a process of its own. In each round they take ten turns, in a shuffled order, at the same
work, and each is compared with the bare SDK of that round. A shared machine's speed changes from second to
second and from CPU to CPU, so turns are short and all run on one CPU. Two processes of one program can differ
by several percent for as long as they live, so each round starts new ones. The figure is process CPU, all
threads and the final flush included, with content on. everycall writes to a new SQLite file each round; the
peers export to nowhere. Exits 1 if a limit is missed.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

PEERS = {
    "opentelemetry": "opentelemetry-instrumentation-genai-openai",
    "langfuse": "langfuse",
    "openinference": "openinference-instrumentation-openai",
    "logfire": "logfire",
}
TURNS = 10
# Work: its title, calls a round, and the most that everycall may add, as a share of the cheapest peer.
WORKS = {
    "small": ("2 messages", 5000, 0.35),
    "history": ("100 messages, 100 KB, the last one new", 800, 0.20),
    "stream": ("a stream of 500 chunks", 250, 0.30),
    "small_async": ("2 messages, async client", 5000, 0.35),
    "new_history": ("100 messages of real code, all new", 400, 1.0),
    "other_http": ("HTTP that is not a model call", 20_000, None),
}


@contextmanager
def contenders(names):
    program = [sys.executable, Path(__file__).with_name("overhead_contenders.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        yield {name: stack.enter_context(subprocess.Popen([*program, name], **pipes)) for name in names}


def command(process, line=""):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


def one_round(processes, work, turns, calls, shuffler):
    names = list(processes)
    for name in names:
        command(processes[name], f"{work} {turns} {calls}")
    for _ in range(turns):
        shuffler.shuffle(names)
        for name in names:
            command(processes[name])
    results = {name: json.loads(command(processes[name])) for name in names}
    expected = 0 if work == "other_http" else turns * calls
    for name, result in results.items():
        # logfire makes two spans of a stream.
        if result["recorded"] not in (None, expected, expected * 2 if name == "logfire" else None):
            sys.exit(f"{name} recorded {result['recorded']} of {expected} calls of {work}")
    return results


def added(rounds, name, clock="process"):
    return [each[name][clock] / each["bare"][clock] - 1 for each in rounds]


def report(work, rounds, calls, peers):
    title, _, limit = WORKS[work]
    bare = statistics.median(each["bare"]["process"] for each in rounds) / calls
    print(f"\n{title}: the bare client takes {bare * 1e6:,.0f} µs; {len(rounds)} rounds of {calls:,}")
    for name in ("everycall", *peers):
        low, median, high = statistics.quantiles(added(rounds, name), n=4)
        print(f"  {name:<14} adds {median:>7.1%}   (quartiles {low:.1%} to {high:.1%})")
    if not peers:
        return True
    cheapest = min(peers, key=lambda name: statistics.median(added(rounds, name)))
    whole, caller = (
        statistics.median(added(rounds, "everycall", clock)) / statistics.median(added(rounds, cheapest))
        for clock in ("process", "thread")
    )
    verdict = "" if limit is None else f"; limit {limit:.2f} {'holds' if whole <= limit else 'MISSED'}"
    print(f"  share of {cheapest}'s: {whole:.2f}, on the calling thread alone {caller:.2f}{verdict}")
    return limit is None or whole <= limit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--fraction", type=float, default=1.0, help="make this share of the calls")
    parser.add_argument("--work", nargs="*", choices=WORKS, default=list(WORKS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--unpinned", action="store_true", help="let the contenders use every CPU")
    options = parser.parse_args()
    if not options.unpinned and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    packages = ["openai", *map(PEERS.get, options.peers)]
    print(f"Python {sys.version.split()[0]},", ", ".join(f"{name} {version(name)}" for name in packages))
    shuffler, rounds = random.Random(0), {work: [] for work in options.work}
    peers = {work: [] if work == "other_http" else options.peers for work in options.work}
    turn = {work: max(1, round(WORKS[work][1] * options.fraction / TURNS)) for work in options.work}
    for number in range(1, options.rounds + 1):
        print(f"round {number} of {options.rounds}", file=sys.stderr)
        with contenders(["bare", "everycall", *options.peers]) as processes:
            for work in options.work:
                taking_part = {name: processes[name] for name in ("bare", "everycall", *peers[work])}
                one_round(taking_part, work, 1, turn[work], shuffler)  # To warm up.
                rounds[work].append(one_round(taking_part, work, TURNS, turn[work], shuffler))
    holds = [report(work, rounds[work], turn[work] * TURNS, peers[work]) for work in options.work]
    sys.exit(not all(holds))


if __name__ == "__main__":
    main()
