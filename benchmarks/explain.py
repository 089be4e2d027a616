"""How long `explain`, `diff` and the summary of `run` take on a stored run of 10,000 attempts.

    python benchmarks/explain.py [--attempts N] [--turns N]

The run is conversations of `--turns` calls, ten at a time, each of which adds a tool call and its result. In
one conversation of ten, a clock in the system prompt breaks the cache. Times are CPU seconds, and are also
given as a multiple of only reading the attempts from the store.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import click
from click.testing import CliRunner
from msgspec.structs import replace

from everycall import Usage
from everycall._cli import main as everycall
from everycall._cli import run_summary
from everycall._store.queries import open_queries
from tests.analysis.traffic import POLICY, Anthropic, Traffic, chat
from tests.store.samples import writing

AT_ONCE = 10


def tool_round(conversation, turn):
    call_id = f"{conversation}-{turn}"
    call = {"type": "tool_use", "id": call_id, "name": "read", "input": {"path": f"{turn}.py"}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": f"{call_id} " + "line\n" * 80}
    messages = {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}
    return tuple(json.dumps(message).encode() for message in messages)


def attempts(count, turns):
    settings = {"cache_control": {"type": "ephemeral"}}
    typical = Traffic(Anthropic()).call(chat(1), 6000, tools=["read", "write"], settings=settings)
    histories = {}
    for number in range(count):
        wave, within = divmod(number, AT_ONCE * turns)
        turn, lane = divmod(within, AT_ONCE)
        task = json.dumps({"role": "user", "content": f"Task {wave}-{lane}"}).encode()
        histories[lane] = histories[lane] + tool_round((wave, lane), turn) if turn else (task,)
        tokens = 6000 + 120 * turn
        read = tokens - 120 if turn and lane else 0
        yield replace(
            typical,
            id=f"a{number}",
            run_id="big",
            call_id=f"c{number}",
            started_at=typical.started_at + number,
            ended_at=typical.ended_at + number,
            system_prompt=POLICY if lane else f"It is {number}. {POLICY}",
            usage=Usage(tokens, 20, read, tokens - read),
            cost_usd=(read * 0.3 + (tokens - read) * 3.75 + 20 * 15) / 1e6,
            request_bytes=4 * tokens,
            encoded=replace(typical.encoded, messages=histories[lane]),
        )


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--attempts", type=int, default=10_000)
    parser.add_argument("--turns", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/runs.db"
        with writing(store, "big") as sink:
            records = attempts(options.attempts, options.turns)
            while batch := list(islice(records, 200)):
                sink.put(batch)
                assert sink.flush(120)

        def read():
            with open_queries(store) as queries:
                return sum(1 for _ in queries.attempts("big"))

        def command(*words):
            return CliRunner().invoke(everycall, [*words, "--store", store], catch_exceptions=False).output

        def summary():
            with click.Context(click.Command("run")):
                return run_summary.report(store, "big", 0)

        reading_s, count = timed(read)
        print(f"{'reading':8} {reading_s:6.2f} s  {count:,} attempts in conversations of {options.turns:,}")
        for name, work, expected in [
            ("summary", summary, "everycall explain"),
            ("explain", lambda: command("explain"), "system_changed"),
            ("diff", lambda: command("diff", "big", "big"), "No difference"),
        ]:
            seconds, output = timed(work)
            assert expected in output, output
            print(f"{name:8} {seconds:6.2f} s  {seconds / reading_s:.1f}x")


if __name__ == "__main__":
    main()
