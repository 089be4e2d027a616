"""How agent coverage grows with a project's files, its prompts and a run's attempts.

    python benchmarks/coverage_scale.py [--files N]

Times are CPU seconds. The inventory is shown beside the time that Python needs only to parse the same
files. Matching is linear if the time an attempt stays level as prompts and attempts both grow.
"""

import argparse
import ast
import gc
import json
import random
import tempfile
import time
from pathlib import Path

from everycall._coverage.measure import Meter
from everycall._coverage.settings import Settings
from everycall._records.attempts import Attempt, Encoded

WORDS = [f"word{number}" for number in range(300)]
ORDINARY = '''
def handle_{n}(request, retries=3):
    """Ordinary code, of which most of a project consists."""
    for each in range(retries):
        reply = send(request.url, json={{"id": each, "body": request.body}}, timeout=2.5 * each)
        if reply.status == 200:
            return [item["name"].strip() for item in reply.json()["items"] if item]
    raise RuntimeError(f"gave up on {{request.url}} after {{retries}} tries")

'''
AGENT = '''
from typing import Literal
from pydantic import BaseModel
from agents import Agent, function_tool
from shop.part0.module0 import Base

ROLE_PROMPT = "You are agent {n}, and you help {{customer}} with their order."

class Verdict{n}(Base):
    intent: Literal["refund", "sales"]

@function_tool
def lookup_{n}(order: str, full: bool) -> str:
    """Find an order."""

agent = Agent(name="a", instructions=ROLE_PROMPT, tools=[lookup_{n}], output_type=Verdict{n})
'''


def inventory(files: int, one_agent_in: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        texts = []
        for n in range(files):
            text = "".join(ORDINARY.format(n=each) for each in range(12))
            if n == 0:
                text += "class Base:\n    urgent: bool\n"
            elif n % one_agent_in == 0:
                text += AGENT.format(n=n)
            path = Path(folder, "shop", f"part{n // 50}", f"module{n}.py")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            texts.append(text)
        gc.collect()
        started = time.process_time()
        for text in texts:
            ast.parse(text)
        parsed = time.process_time()
        items = Meter(Settings(Path(folder)), []).report().items
        seconds = time.process_time() - parsed
    lines = sum(text.count("\n") for text in texts)
    ratio = seconds / (parsed - started)
    print(f"{files:>7,} {lines:>9,} {len(items):>7,} {seconds:>8.2f} {ratio:>15.1f}x")


def matching(prompts: int, attempts: int) -> None:
    """Every prompt opens alike and draws on one small vocabulary, and no two requests share a message."""
    pick = random.Random(1).choices
    texts = [
        f"You are a helpful assistant. {' '.join(pick(WORDS, k=40))} {{topic}} {' '.join(pick(WORDS, k=20))}."
        for _ in range(prompts)
    ]
    records = []
    for n in range(attempts):
        contents = [
            texts[n % (prompts // 2)].format(topic=n),
            *(" ".join(pick(WORDS, k=60)) for _ in range(3)),
        ]
        messages = tuple(json.dumps({"role": "user", "content": each}).encode() for each in contents)
        identity = {"id": str(n), "run_id": "run", "call_id": str(n), "started_at": 0.0}
        records.append(Attempt(**identity, outcome="ok", status=200, text="Done.", encoded=Encoded(messages)))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text("".join(f"PROMPT_{n} = {text!r}\n" for n, text in enumerate(texts)))
        meter = Meter(Settings(Path(folder)), [])
        gc.collect()
        started = time.process_time()
        meter.read(records)
        seconds = time.process_time() - started
        assert meter.report().tally == (prompts // 2, prompts)
    print(f"{prompts:>7,} {attempts:>9,} {seconds:>8.2f} {1e6 * seconds / attempts:>15.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=2000)
    files = parser.parse_args().files
    print("  files     lines   items  seconds  of parsing alone")
    for count, one_agent_in in ((files // 4, 10), (files, 10), (files, 1)):
        inventory(count, one_agent_in)
    print("\nprompts  attempts  seconds   us an attempt")
    for prompts, attempts in ((50, 1000), (124, 2500), (250, 5000), (50, 10_000), (500, 10_000)):
        matching(prompts, attempts)


if __name__ == "__main__":
    main()
