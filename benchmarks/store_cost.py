"""What the store alone costs: CPU and space for each attempt, and the delay before a record is on disk.

python benchmarks/store_cost.py [--store URL]
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import sysconfig
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from everycall._store.database import chunks
from tests.store import samples

BATCH = 50


def cpu_us(where, attempts, with_starts=False, batch_size=BATCH):
    """Process CPU for each attempt, from opening the sink to closing it."""
    batches = list(chunks(attempts, batch_size))
    if with_starts:
        batches = [part for batch in batches for part in ([*map(samples.started, batch)], batch)]
    began = time.process_time()
    with samples.writing(where, os.urandom(8).hex()) as sink:
        for batch in batches:
            sink.put(batch)
            assert sink.flush(60)
    assert sink.dropped == 0
    return (time.process_time() - began) / len(attempts) * 1e6


def delays_ms(where):
    """From `put` to commit, while another thread never lets go of the GIL of its own accord."""
    delays, done = [], threading.Event()

    def spin():
        while not done.is_set():
            pass

    spinner = threading.Thread(target=spin)
    with samples.writing(where, os.urandom(8).hex()) as sink:
        spinner.start()
        for number in range(40):
            batch = [samples.attempt(number * BATCH + index) for index in range(BATCH)]
            began = time.perf_counter()
            sink.put([*batch, samples.step(number), samples.event("request")])
            sink.flush(60)
            delays.append((time.perf_counter() - began) * 1000)
        done.set()
    spinner.join()
    return statistics.median(delays), max(delays)


def new_histories(calls):
    """Each has 100 messages of Python's own library that no other has, but for a number."""
    code = "".join(
        path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    )
    pages = itertools.cycle(code[at : at + 1000] for at in range(0, len(code), 1000))
    for number in range(calls):
        messages = [{"role": "user", "content": f"{number} {next(pages)}"} for _ in range(100)]
        yield samples.attempt(number, messages=[json.dumps(each).encode() for each in messages])


def unique_bytes(attempts):
    return sum(map(len, {message for each in attempts for message in each.encoded.messages}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="a PostgreSQL URL to write to, in place of temporary SQLite files")
    url = parser.parse_args().store
    small = [samples.attempt(number) for number in range(10_000)]
    same = [samples.attempt(number, messages=small[0].encoded.messages) for number in range(10_000)]
    with_ids = [samples.attempt(n, response_id=f"chatcmpl-{os.urandom(14).hex()}") for n in range(10_000)]
    shapes = [
        ("2 messages, always the same", same, False),
        ("2 messages, the last one new", small, False),
        ("the same, start and end stored apart", small, True),
        ("2 messages, the last one new, and a response id", with_ids, False),
        ("100 messages of 1 KB, the last one new", list(samples.varied_ending(5000)), False),
        ("100 messages of 1 KB of code, all new", list(new_histories(300)), False),
        ("a sliding window of 200 messages of 1 KB", list(samples.sliding_window(5000)), False),
        ("a conversation of 500 calls, each adding 1 KB", list(samples.conversation(500)), False),
        ("a conversation of 5,000 calls", list(samples.conversation(5000)), False),
    ]
    print(f"| batches of {BATCH} | CPU an attempt | bytes an attempt | to its new messages |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, attempts, with_starts) in enumerate(shapes):
            paths = [Path(folder, f"{number}-{round}.db") for round in range(5)]
            cpu = statistics.median(cpu_us(url or path, attempts, with_starts) for path in paths)
            size = 0 if url else paths[0].stat().st_size
            unique = unique_bytes(attempts)
            ratio = f"{size / unique:.2f}" if unique > 500 * len(attempts) else ""
            space = "|" if url else f"{size / len(attempts):,.0f} | {ratio}"
            print(f"| {name} | {cpu:.0f} µs | {space} |")
        alone = [cpu_us(url or Path(folder, "alone.db"), small[:1]) for _ in range(20)]
        print(f"\nOpening, writing one attempt and closing: {statistics.median(alone) / 1000:.1f} ms of CPU")
        print(f"A batch of one: {cpu_us(url or Path(folder, 'ones.db'), small[:1000], batch_size=1):.0f} µs")
        median, worst = delays_ms(url or Path(folder, "delay.db"))
        print(f"Put to commit beside a busy thread: median {median:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()
