"""Real programs that write to a store, for the tests and for the long forms in benchmarks/."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

from everycall import open_store

PRELUDE = """
import os, sys, time, everycall
store, arguments = sys.argv[1], sys.argv[2:]

def call(text):
    with everycall.attempt(model="model", provider="local") as attempt:
        attempt.report(usage={"input_tokens": 3, "output_tokens": 1}, text=text)
"""

MEMBER = """
name, calls, pause = arguments[0], int(arguments[1]), float(arguments[2])
print("ready", flush=True)
sys.stdin.readline()
with everycall.record(store, name=name) as run:
    for number in range(calls):
        call(f"{name} {number}")
        if number % 10 == 0:
            time.sleep(pause)
    sys.stdin.read()
    while not run.flush():
        pass
sys.exit(run.dropped)
"""

VICTIM = """
with everycall.record(store, name=arguments[0]), everycall.step("work"):
    with everycall.attempt(model="in flight", provider="local"):
        for number in range(10**9):
            call(str(number))
            print(time.monotonic(), flush=True)
            time.sleep(0.002)
"""


@contextmanager
def running(source, store, *arguments, **options):
    command = [sys.executable, "-c", PRELUDE + source, *map(str, (store, *arguments))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def crowd(store, calls, pause=0.0, meanwhile=lambda: None):
    """Eight processes make `calls` each, all at once. Return how many are missing, and how many doubled."""
    with ExitStack() as stack:
        members = [stack.enter_context(running(MEMBER, store, name, calls, pause)) for name in "abcdefgh"]
        assert [member.stdout.readline() for member in members] == ["ready\n"] * 8
        for member in members:
            print(file=member.stdin, flush=True)
        meanwhile()
        for member in members:
            member.stdin.close()
        assert [member.wait() for member in members] == [0] * 8
    expected = Counter(f"{name} {number}" for name in "abcdefgh" for number in range(calls))
    found = Counter(attempt.text for attempt in open_store(store).attempts())
    assert sum(run.totals.attempts for run in open_store(store).runs()) == found.total()
    return (expected - found).total(), (found - expected).total()


def kill_round(store, name, after):
    """Kill a busy program `after` seconds into its work. Return the age of the oldest call that was lost."""
    with running(VICTIM, store, name) as victim:
        first = victim.stdout.readline()
        time.sleep(after)
        victim.kill()
        killed = time.monotonic()
        ends = [float(line) for line in (first, *victim.stdout) if line.endswith("\n")]
    reader = open_store(store)
    (run,) = (run for run in reader.runs() if run.name == name)
    attempts = list(reader.attempts(run.id))
    finished = [attempt.text for attempt in attempts if attempt.outcome == "ok"]
    assert finished == [str(number) for number in range(len(finished))]
    assert {record.outcome for record in (run, *attempts, *reader.steps(run.id))} <= {"ok", "interrupted"}
    assert (run.outcome, run.totals.attempts) == ("interrupted", len(attempts))
    return killed - ends[len(finished)] if len(finished) < len(ends) else 0.0
