"""The CPU of a fault sweep's rerun, as a multiple of the same test's CPU when it is replayed with no sweep.

python benchmarks/fault_sweep.py
"""

import contextlib
import io
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.provider import Answer, Provider, ToolCall

ROUNDS = 3

SUITE = """
import openai, pytest

pytestmark = pytest.mark.replay
client = openai.OpenAI(base_url="PROVIDER/v1", api_key="unused")
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def ask(messages, **options):
    return client.chat.completions.create(model="gpt-5", messages=messages, tools=TOOLS, **options)


def test_one_call():
    assert ask([{"role": "user", "content": "Hi"}]).choices[0].message.content == "done"


def test_tool_loop():
    messages = [{"role": "user", "content": "Look around."}]
    while (message := ask(messages).choices[0].message).tool_calls:
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "A wall. " * 250}
        messages += [message.to_dict(), result]
    assert message.content == "done"


def test_stream():
    chunks = ask([{"role": "user", "content": "Hi"}], stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "done"
"""


class Stopwatch:
    """Notes the CPU from the start of each run of a test to the end of its teardown."""

    def __init__(self):
        self.runs = defaultdict(list)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self):
        self.began = time.process_time()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item):
        try:
            return (yield)
        finally:
            self.runs[item.name].append(time.process_time() - self.began)


def run(folder, *options):
    stopwatch = Stopwatch()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = pytest.main([folder, "--disable-plugin-autoload", "-p", "everycall", *options], [stopwatch])
    assert status == 0, output.getvalue()
    return stopwatch.runs


def main():
    replayed, reruns = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        Path(folder, "test_agent.py").write_text(SUITE.replace("PROVIDER", provider.url))
        provider.script("done", *[Answer(tool_calls=[ToolCall("look", {})])] * 4, "done", "done")
        run(folder, "--replay-mode=rewrite")
        for _ in range(ROUNDS):
            for name, seconds in run(folder, "--replay-mode=none").items():
                replayed[name] += seconds
            for name, seconds in run(folder, "--replay-mode=none", "--fault-sweep").items():
                reruns[name] += seconds[1:]
    print(f"{'test':16}{'replayed':>10}{'reruns':>8}{'mean':>8}{'90th':>8}")
    for name, seconds in reruns.items():
        own = statistics.median(replayed[name])
        mean, high = statistics.mean(seconds) / own, statistics.quantiles(seconds, n=10)[-1] / own
        print(f"{name:16}{own * 1000:8.1f}ms{len(seconds) // ROUNDS:8}{mean:7.2f}x{high:7.2f}x")


if __name__ == "__main__":
    main()
