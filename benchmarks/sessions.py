"""Agents that take turns in one process, each resending a long history of real source code.

    python benchmarks/sessions.py    # Linux; about 2 minutes

Each session starts with a history of 2 KB messages from the standard library, and adds two with each call.
The first round, in which everything is new, is not in the CPU figure. Every case runs in a process of its
own, writes to a new SQLite file, and is checked to be complete. Exits 1 if a limit is missed.

- CPU is what a call costs the whole process under `record()`, less what it costs without.
- The longest wait is the most CPU that everycall's threads used between two wakes of a thread that sleeps
  for 1 ms, first round included. It is an upper bound, since SQLite works without the GIL. All threads share
  one core, so that ours cannot run on while other programs keep the sleeper from its own.
- Memory is the growth of the process's peak resident size.
"""

import argparse
import gc
import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
from overhead_work import REPLY

import everycall

MESSAGE_CHARACTERS = 2000
MOST_CPU_RATIO, LONGEST_WAIT_MS = 2.0, 20.0
UNREAD_BYTES = 32 * 2**20
"""No model answers here, so the program stops after sending this much to let the worker catch up."""


class Sessions:
    def __init__(self, count, size):
        files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self._source = "".join(file.read_text(errors="ignore") for file in files)
        self._random, self._size, self._turn = random.Random(0), size, 0
        self._histories = [[self._message() for _ in range(size // MESSAGE_CHARACTERS)] for _ in range(count)]
        headers = {"content-type": "application/json"}
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=REPLY, headers=headers))
        self._client = httpx2.Client(transport=transport, headers=headers)

    def _message(self):
        at = self._random.randrange(len(self._source) - MESSAGE_CHARACTERS)
        text = f"{self._random.random()} {self._source[at : at + MESSAGE_CHARACTERS]}"
        return json.dumps({"role": "user", "content": text}).encode()

    def call(self, count, catch_up=lambda: None):
        """The oldest two messages give way to two new ones, so that every case keeps its size."""
        for number in range(1, count + 1):
            history = self._histories[self._turn % len(self._histories)]
            history[:] = [*history[2:], self._message(), self._message()]
            self._turn += 1
            body = b'{"model":"gpt-4o-mini","messages":[%b]}' % b",".join(history)
            request = self._client.build_request(
                "POST", "http://127.0.0.1:1/v1/chat/completions", content=body
            )
            # A reply and its stream refer to each other, which would keep each body until a collection.
            self._client.send(request).request = None
            if number % (UNREAD_BYTES // self._size) == 0:
                catch_up()
        catch_up()


@contextmanager
def watching_for_stalls():
    """Gives a list of the CPU seconds that other threads than this and the sleeper used in each sleep."""
    stalls, done = [], threading.Event()
    programs_clock = time.pthread_getcpuclockid(threading.get_ident())

    def others():
        return time.process_time() - time.clock_gettime(programs_clock) - time.thread_time()

    def watch():
        while not done.is_set():
            began = others()
            time.sleep(0.001)
            stalls.append(others() - began)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield stalls
    finally:
        done.set()
        watcher.join()


def cpu_a_call(sessions, calls, *catch_up):
    began = time.process_time()
    sessions.call(calls, *catch_up)
    return (time.process_time() - began) / calls


def peak_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(count, size, calls):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sessions = Sessions(count, size)
    with everycall.record():  # Imports the price list.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        bare_mb = peak_mb()
    gc.collect()  # The full collection that those imports make due would land on any thread.
    with tempfile.TemporaryDirectory() as folder:
        with everycall.record(f"{folder}/runs.db") as run:
            with watching_for_stalls() as stalls:
                sessions.call(count + calls, run.flush)
            recorded = cpu_a_call(sessions, calls, run.flush)
        with closing(sqlite3.connect(f"{folder}/runs.db")) as db:
            ((stored,),) = db.execute("SELECT count(*) FROM attempts WHERE outcome = 'ok'")
    memory_mb, stalls = peak_mb() - bare_mb, sorted(stalls)
    return {
        "cpu_ms": (recorded - cpu_a_call(sessions, calls)) * 1000,
        "wait_ms": stalls[-1] * 1000,
        "usual_wait_ms": stalls[len(stalls) * 999 // 1000] * 1000,
        "memory_mb": memory_mb,
        "lost": count + 2 * calls - stored,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", type=int, nargs="+", default=[1, 20, 200])
    parser.add_argument("--kb", type=int, nargs="+", default=[200, 2000], help="the size of a history")
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--case", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        return print(json.dumps(measure(*options.case, options.calls)))
    print(" history  sessions  CPU a call  to the first  wait: 99.9%  longest  memory  lost")
    missed = False
    for kb in options.kb:
        first = None
        for count in options.sessions:
            words = ["--calls", options.calls, "--case", count, kb * 1000]
            case = json.loads(subprocess.check_output([sys.executable, __file__, *map(str, words)]))
            first = first or case
            ratio = case["cpu_ms"] / first["cpu_ms"]
            missed |= ratio > MOST_CPU_RATIO or case["wait_ms"] > LONGEST_WAIT_MS or case["lost"] != 0
            print(
                f"{kb:>5,} KB {count:>9} {case['cpu_ms']:>8.2f} ms {ratio:>13.2f}"
                f" {case['usual_wait_ms']:>9.1f} ms {case['wait_ms']:>5.1f} ms"
                f" {case['memory_mb']:>4.0f} MB {case['lost']:>5}"
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
