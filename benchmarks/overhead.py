"""The CPU that everycall and four tracing libraries add to the real openai SDK.

    uv run --isolated --no-dev --with-requirements benchmarks/peers.txt benchmarks/overhead.py

Each contender has a process of its own. In each round they take turns, in a shuffled order, at the same
work, and each is compared with the bare SDK of that round. The figure is process CPU, all threads and the
final flush included, with content on. everycall writes to SQLite on disk; the peers export to nowhere.
Exits 1 if a limit is missed.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

PEERS = {
    "opentelemetry": "opentelemetry-instrumentation-genai-openai",
    "langfuse": "langfuse",
    "openinference": "openinference-instrumentation-openai",
    "logfire": "logfire",
}
# Work: its title, calls a round, and the most that everycall may add, as a share of the cheapest peer.
WORKS = {
    "small": ("2 messages", 2000, 0.50),
    "history": ("100 messages, 100 KB, the last one new", 300, 0.35),
    "stream": ("a stream of 500 chunks", 30, 0.35),
    "small_async": ("2 messages, async client", 2000, None),
    "new_history": ("100 messages, 100 KB, all new", 200, None),
    "other_http": ("HTTP that is not a model call", 6000, None),
}


def take_turn(process, name, work, calls):
    print(work, calls, file=process.stdin, flush=True)
    spent = json.loads(process.stdout.readline())
    expected = 0 if work == "other_http" else calls
    # logfire makes two spans of a stream.
    if spent["recorded"] not in (None, expected, expected * 2 if name == "logfire" else None):
        sys.exit(f"{name} recorded {spent['recorded']} of {expected} calls of {work}")
    return spent


def added(rounds, name, clock="process"):
    return [each[name][clock] / each["bare"][clock] - 1 for each in rounds]


def report(work, rounds, peers):
    title, calls, limit = WORKS[work]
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
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--work", nargs="*", choices=WORKS, default=list(WORKS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    packages = ["openai", *map(PEERS.get, options.peers)]
    print(f"Python {sys.version.split()[0]},", ", ".join(f"{name} {version(name)}" for name in packages))
    shuffler, holds = random.Random(0), []
    command = [sys.executable, Path(__file__).with_name("overhead_contenders.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        names = ["bare", "everycall", *options.peers]
        processes = {name: stack.enter_context(subprocess.Popen([*command, name], **pipes)) for name in names}
        for work in options.work:
            peers = [] if work == "other_http" else options.peers
            names, rounds = ["bare", "everycall", *peers], []
            for number in range(options.rounds + 1):
                shuffler.shuffle(names)
                calls = WORKS[work][1] if number else WORKS[work][1] // 10
                rounds.append({name: take_turn(processes[name], name, work, calls) for name in names})
            holds.append(report(work, rounds[1:], peers))  # The first round warms up.
    sys.exit(not all(holds))


if __name__ == "__main__":
    main()
