"""Makes docs/images/viewer.png: records a support agent against a scripted loopback provider, then views it.

python benchmarks/viewer_screenshot.py [--store FILE] [--output FILE]
"""

import argparse
import json
import logging
import sys
import tempfile
import threading
import time
from pathlib import Path

import anthropic
import openai

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

import everycall  # noqa: E402
from tests.support.provider import Answer, Failure, Provider, ToolCall, Usage  # noqa: E402
from tests.view.browsing import chromium, viewing  # noqa: E402

SYSTEM = "You are the support agent of a bicycle shop. Look an order up before you answer."
RESULTS = {
    "find_order": {"order": "A-1042", "item": "Gravel wheel set", "paid_usd": 389},
    "track_parcel": {"status": "delivered", "note": "box dented"},
    "refund_order": {"refund": "R-77", "amount_usd": 389},
    "check_stock": {"in_stock": 3},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in RESULTS
]


def asks(tools, tokens, delay):
    calls = [ToolCall(name, {"order": "A-1042"}) for name in tools]
    return Answer(tool_calls=calls, usage=Usage(*tokens), delay=delay, gap=0.04)


def says(text, tokens, delay, **faults):
    return Answer(text, usage=Usage(*tokens), delay=delay, gap=0.035, **faults)


class Agent:
    def __init__(self, url, side_url):
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="demo")
        legs = everycall.Leg(client, model="gpt-5"), everycall.Leg(client, model="gpt-5-mini")
        self.llm = everycall.Fallback(*legs, cooldown_seconds=2.5, backoff_seconds=0.8, on_partial="restart")
        self.side = anthropic.Anthropic(base_url=side_url, api_key="demo")
        self.messages = [{"role": "system", "content": SYSTEM}]

    def side_task(self, task, prompt):
        with everycall.aux(task):
            messages = [{"role": "user", "content": prompt}]
            self.side.messages.create(model="claude-haiku-4-5", max_tokens=200, messages=messages)

    def ask(self, leg):
        return leg.client.chat.completions.create(
            model=leg.model,
            messages=self.messages,
            tools=TOOLS,
            stream=True,
            stream_options={"include_usage": True},
        )

    def reply(self):
        text, calls = "", {}
        for chunk in self.llm.stream(self.ask):
            if isinstance(chunk, everycall.Restart):
                text, calls = "", {}
            elif chunk.choices:
                text += chunk.choices[0].delta.content or ""
                for part in chunk.choices[0].delta.tool_calls or ():
                    function = {"name": part.function.name, "arguments": ""}
                    call = calls.setdefault(
                        part.index, {"id": part.id, "type": "function", "function": function}
                    )
                    call["function"]["arguments"] += part.function.arguments or ""
        self.messages.append(
            {"role": "assistant", "content": text} | ({"tool_calls": [*calls.values()]} if calls else {})
        )
        return list(calls.values())

    def turn(self, question, *, title=False):
        with everycall.turn(session_id="chat-7f3a", platform="web"):
            self.messages.append({"role": "user", "content": question})
            titling = threading.Thread(target=self.side_task, args=("title", f"Give a title to: {question}"))
            if title:
                titling.start()
            while calls := self.reply():
                for call in calls:
                    name = call["function"]["name"]
                    with everycall.step(name, kind="tool"):
                        if name == "refund_order":
                            self.side_task("approval", "May order A-1042 be refunded in full?")
                        time.sleep(0.25)
                    self.messages.append(
                        {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(RESULTS[name])}
                    )
            if title:
                titling.join()


def record(store):
    with Provider() as main, Provider() as side:
        main.script(
            asks(["find_order", "track_parcel"], (2210, 164), 0.6),
            says("It was delivered on Tuesday, and the carrier noted a dented box.", (2480, 96, 2176), 0.45),
            Failure(429, code="rate_limit_exceeded", message="Rate limit reached for gpt-5.", delay=0.2),
            Failure(503, message="The server is overloaded. Try again later.", delay=0.45),
            asks(["refund_order"], (2630, 141), 0.4),
            says(
                "Done. I have refunded $389 for the wheel set, and you need not send it back.",
                (2815, 88, 2560),
                0.3,
            ),
            asks(["check_stock"], (2950, 120, 2432), 0.5),
            says(
                "Yes, we have three in stock, and one can leave our workshop today.",
                (3080, 70),
                0.4,
                cut_after=9,
            ),
            says("Yes, three are in stock. Shall I send one today?", (3080, 74, 2944), 0.4),
        )
        side.script(says("Damaged wheel set", (310, 9), 0.7), says("Approved.", (840, 31), 0.55))
        agent = Agent(main.url, side.url)
        with everycall.record(store, name="support_agent.py") as run:
            agent.turn("Where is my order A-1042?", title=True)
            agent.turn("The front rim is bent. Can I have my money back?")
            time.sleep(0.6)
            agent.turn("Thanks. Do you have another set?")
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="keep the run in this store")
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "images" / "viewer.png")
    arguments = parser.parse_args()
    logging.getLogger("everycall.fallback").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        store = arguments.store or Path(folder, "runs.db")
        run = record(store)
        shown = next(attempt for attempt in run.attempts if attempt.leg == "fallback")
        with viewing(store) as url, chromium() as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 890}, device_scale_factor=1.25)
            page.goto(f"{url}#run={shown.run_id}&attempt={shown.id}")
            page.locator(".message").first.wait_for()
            page.screenshot(path=arguments.output)
    print(f"{arguments.output}: {arguments.output.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
