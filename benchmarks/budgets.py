"""How far a cap of $0.10 leaks under concurrency, beside shekel's; what a budget adds to a call;
and how many requests eight workers waste on a leg that is down.

pip install shekel==1.2.0
python benchmarks/budgets.py [postgresql://...]

Every call costs one cent, by the provider's own count. Each library runs in a process of its own.
"""

import asyncio
import contextlib
import contextvars
import logging
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import overhead_work

import everycall

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.provider import Answer, Failure, Provider, Usage

CAP_USD = 0.10
CALL = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1000}
CENT = Answer(usage=Usage(input=8, output=998), delay=0.2)
ROUNDS = 15


def swallowing_loop(cap, url):
    create = openai.OpenAI(base_url=url, api_key="made-up").chat.completions.create
    with cap:
        for _ in range(30):
            with contextlib.suppress(Exception):
                create(**CALL)


def thread_pool(cap, url):
    """Each job is given the context, so that a cap which is kept in a ContextVar reaches it."""
    create = openai.OpenAI(base_url=url, api_key="made-up").chat.completions.create
    with cap, ThreadPoolExecutor(10) as pool:
        for _ in range(50):
            pool.submit(contextvars.copy_context().run, create, **CALL)


def hundred_tasks(cap, url):
    async def main():
        create = openai.AsyncOpenAI(base_url=url, api_key="made-up").chat.completions.create
        async with cap:
            await asyncio.gather(*(create(**CALL) for _ in range(100)), return_exceptions=True)

    asyncio.run(main())


CASES = (swallowing_loop, thread_pool, hundred_tasks)


def spend(library):
    if library == "shekel":
        import shekel
    for case in CASES:
        with Provider() as provider:
            provider.default = CENT
            case(
                shekel.budget(max_usd=CAP_USD) if library == "shekel" else everycall.budget(CAP_USD),
                f"{provider.url}/v1",
            )
        print(f"{library:<10} {case.__name__.replace('_', ' '):<16} spent ${provider.count / 100:.2f}")


def call_for_a_while(url, share, start):
    client = openai.OpenAI(base_url=url, api_key="made-up")
    legs = everycall.Leg(client, model="down"), everycall.Leg(client, model="well")
    llm = everycall.Fallback(*legs, name="main", share=share, cooldown_seconds=6, backoff_seconds=0.01)
    time.sleep(0.5 * start.wait())
    for _ in range(20):
        llm.call(lambda leg: leg.client.chat.completions.create(**CALL | {"model": leg.model}))
        time.sleep(0.1)
    start.wait()
    for _ in range(30):
        llm.call(lambda leg: leg.client.chat.completions.create(**CALL | {"model": leg.model}))
        time.sleep(0.1)


def cooldowns(store):
    """The workers start half a second apart, and go on past the end of the first one's cooldown."""
    for share in (None, store):
        start = multiprocessing.Barrier(8)
        with Provider() as provider:
            provider.default = lambda request: Failure(503) if request.model == "down" else Answer()
            arguments = f"{provider.url}/v1", share, start
            workers = [multiprocessing.Process(target=call_for_a_while, args=arguments) for _ in range(8)]
            [worker.start() for worker in workers]
            [worker.join() for worker in workers]
        wasted = sum(request.model == "down" for request in provider.requests)
        print(f"8 workers {'sharing' if share else 'on their own'} sent {wasted} requests to the dead leg")


def overhead(stores):
    calls = overhead_work.small()

    def each(scope):
        with scope:
            calls(20)
            cpu, wall = time.process_time(), time.perf_counter()
            calls(300)
            return (time.process_time() - cpu) / 300, (time.perf_counter() - wall) / 300

    for title, sharing in {
        "local": {},
        **{name: {"key": "k", "store": where} for name, where in stores.items()},
    }.items():
        rounds = [
            (each(contextlib.nullcontext()), each(everycall.budget(1e6, **sharing))) for _ in range(ROUNDS)
        ]
        share = statistics.median(ours[0] / bare[0] - 1 for bare, ours in rounds)
        delay = statistics.median(ours[1] - bare[1] for bare, ours in rounds)
        print(
            f"{title:<10} adds {share:.0%} to the CPU of a bare call, and {delay * 1000:.2f} ms to its time"
        )


if __name__ == "__main__":
    logging.disable()
    if sys.argv[1:] in (["everycall"], ["shekel"]):
        spend(sys.argv[1])
    else:
        for name in ("everycall", "shekel"):
            subprocess.run([sys.executable, __file__, name], check=True)
        with tempfile.TemporaryDirectory() as folder:
            cooldowns(f"{folder}/runs.db")
            overhead({"SQLite": f"{folder}/runs.db", **dict(zip(["PostgreSQL"], sys.argv[1:], strict=False))})
