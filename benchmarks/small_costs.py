"""The CPU of everycall's small operations, each as a share of one bare 2-message call in the same run.

python benchmarks/small_costs.py
"""

import contextlib
import statistics
import tempfile
import time

import overhead_work

import everycall

ROUNDS = 9


def cpu_each(operation, count, scope=contextlib.nullcontext):
    started = time.process_time()
    with scope():
        for _ in range(count):
            operation()
    return (time.process_time() - started) / count


def one_step():
    with everycall.step("s"):
        pass


def empty_scope(store=None):
    with everycall.record(store):
        pass


def operations(store):
    fallback = everycall.Fallback(everycall.Leg(model="a"), everycall.Leg(model="b"))

    def healthy():
        fallback.call(lambda leg: leg.model)

    def stored():
        return everycall.record(store)

    timings = {
        "a step, no recording": lambda: cpu_each(one_step, 20_000),
        "a step, recorded to SQLite": lambda: cpu_each(one_step, 5000, stored),
        "Fallback.call, healthy, no recording": lambda: cpu_each(healthy, 10_000),
        "Fallback.call, healthy, recorded to SQLite": lambda: cpu_each(healthy, 3000, stored),
        "an empty scope": lambda: cpu_each(empty_scope, 200),
        "an empty scope inside another": lambda: cpu_each(empty_scope, 500, everycall.record),
        "an empty scope with SQLite": lambda: cpu_each(lambda: empty_scope(store), 30),
    }
    calls = overhead_work.small()
    empty_scope(store)
    calls(100)
    for title, timing in timings.items():
        rounds = [(timing(), cpu_each(lambda: calls(1), 300)) for _ in range(ROUNDS)]
        spent = statistics.median(ours for ours, _ in rounds)
        share = statistics.median(ours / bare for ours, bare in rounds)
        print(f"{title:<44}{spent * 1e6:>9,.1f} µs{share:>8.3f} of a bare call")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        operations(f"{folder}/runs.db")
