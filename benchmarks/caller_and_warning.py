"""What `caller` and the warning add to a call, timed on their own, as a share of a bare 2-message call.

python benchmarks/caller_and_warning.py
"""

import asyncio
import socket
import statistics
import time
from contextlib import nullcontext
from unittest import mock

import overhead_work

import everycall
from everycall._recording.lookout import Lookout
from everycall._recording.privacy import Privacy
from everycall._runtime.context import PrivacyRules
from everycall._taps import capture

ROUNDS, CALLS = 9, 300


def cpu_each(operation, count):
    started = time.thread_time()
    for _ in range(count):
        operation()
    return (time.thread_time() - started) / count


def finding_the_caller(calls):
    """Timed inside real calls, since most of the cost is the first look at each of the SDK's frames."""
    spent, find = [], capture.calling_line

    def timed():
        started = time.perf_counter()
        line = find()
        spent.append(time.perf_counter() - started)
        return line

    # Without the user's frames in between, the search goes through the whole SDK, as it really does.
    timed.__code__ = timed.__code__.replace(co_filename=capture.__file__)
    with everycall.record(), mock.patch.object(capture, "calling_line", timed):
        calls(CALLS)
    return statistics.median(spent)


def on_the_worker():
    lookout, privacy = Lookout(), Privacy(PrivacyRules())

    def work():
        lookout.note_attempt("https://api.openai.com/v1")
        privacy.name("agent/plan.py:12 ask")

    return cpu_each(work, 5000)


def added_by_a_recording(timing):
    def within(scope):
        with scope():
            return timing()

    return within(everycall.record) - within(nullcontext)


def a_connection():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def connect():
            with socket.create_connection(server.getsockname()):
                server.accept()[0].close()

        return cpu_each(connect, 200)


def a_task():
    async def tasks(count):
        started = time.thread_time()
        for _ in range(count):
            await asyncio.create_task(asyncio.sleep(0))
        return (time.thread_time() - started) / count

    return asyncio.run(tasks(1000))


if __name__ == "__main__":
    calls = overhead_work.small()
    calls(100)
    for title, timing in {
        "each call": lambda: finding_the_caller(calls) + on_the_worker(),
        "each asyncio task": lambda: added_by_a_recording(a_task),
        "each connection of an untapped client": lambda: added_by_a_recording(a_connection),
    }.items():
        rounds = [(timing(), cpu_each(lambda: calls(1), CALLS)) for _ in range(ROUNDS)]
        spent = statistics.median(ours for ours, _ in rounds)
        share = statistics.median(ours / bare for ours, bare in rounds)
        print(f"{title:<40}{spent * 1e6:>7.1f} µs{share:>8.1%} of a bare call")
