"""Calls through Fallback, from threads and tasks, against a server that fails, stalls and cuts at random.

    python benchmarks/load.py [--calls 100000] [--workers 8] [--seed 1] [--keep 10000]

Afterwards the store must equal the server's log, field by field, and from a tenth of the calls to the last
resident memory must be flat. The server is a process of its own, so that the memory is the client's.
Each request's fate follows from the seed and its prompt, so only a request that is meant to hang gets a
short timeout, and a slow machine changes no result.
"""

import argparse
import asyncio
import itertools
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import everycall
from everycall import Fallback, Leg, Restart
from tests.support.provider import Answer, Drop, Failure, Provider, Usage

LEGS = {"big": "primary", "small": "fallback"}
# "watched" streams have a deadline that they never reach; "doomed" ones hang on every leg until theirs.
WAYS = {"plain": 40, "stream": 20, "watched": 10, "http": 15, "http-stream": 14, "doomed": 1}
FATES = {"ok": 78, "slow": 3, "status": 7, "drop": 2, "hang": 1, "cut": 3, "reset": 3, "error": 3}
MEMORY_JUDGED_FROM = 100_000
MAX_GROWTH = 1.1


def draw(weights, *seed):
    return random.Random(repr(seed)).choices(list(weights), list(weights.values()))[0]


def fate_of(seed, call, way, attempt):
    fate = "hang" if way == "doomed" else draw(FATES, seed, call, attempt)
    # Beneath an SDK, one request of a call cannot be given a timeout of its own.
    return "drop" if fate == "hang" and way.startswith("http") else fate


def words_of(call, model):
    return [f"{model} ", "answers ", f"call {call}"]


def serve(seed, log_path):
    """Print the address, and serve until stdin closes."""
    counts, lock = defaultdict(itertools.count), threading.Lock()

    def answer(request):
        prompt = request.json["messages"][0]["content"]
        call, way, *numbered = prompt.split()
        attempt = int(numbered[0]) if numbered else next(counts[call])
        reply, result = plan(seed, int(call), way, attempt, request)
        entry = {
            "call": int(call),
            "retry_count": attempt,
            "leg": LEGS[request.model],
            "model": request.model,
            "streaming": request.streaming,
            "prompt": prompt,
            "request_bytes": len(request.body),
            **result,
        }
        with lock:
            print(json.dumps(entry), file=log)
        return reply

    with open(log_path, "w") as log, Provider() as provider:
        provider.keep, provider.default = False, answer
        print(provider.url, flush=True)
        sys.stdin.read()
        while provider.connections:
            time.sleep(0.01)


def plan(seed, call, way, attempt, request):
    """A reply, and what the record of it must say."""
    chance, fate = random.Random(repr((seed, call, attempt, "details"))), fate_of(seed, call, way, attempt)
    words, after = words_of(call, request.model), chance.randrange(3)
    usage, request_id = Usage(chance.randrange(1, 999), chance.randrange(1, 99)), f"req_{request.number}"
    failed = {"ok": False, "status": None, "request_id": None, "text": "", "usage": None}
    if fate in ("drop", "hang"):
        return Drop(hold=fate == "hang"), failed
    if fate == "status":
        status = chance.choice([401, 429, 500, 503])
        return Failure(status), failed | {"status": status, "request_id": request_id}
    replied = failed | {"status": 200, "request_id": request_id}
    if fate in ("ok", "slow"):
        pause = 0.01 * (fate == "slow")
        whole = {"ok": True, "text": "".join(words), "usage": [usage.input, usage.output]}
        return Answer(words, usage=usage, always_usage=True, delay=pause, gap=pause), replied | whole
    if fate == "error":
        reply = Answer(words, error_after=after)
    else:
        reply = Answer(words, cut_after=after, abrupt=fate == "reset" or not request.streaming)
    return reply, replied | {"text": "".join(words[:after]) if request.streaming else ""}


class Caller:
    """Every way of calling, for one kind of client."""

    def __init__(self, url, seed, is_async):
        import httpx
        import openai

        self.seed, self.timeout = seed, openai.Timeout
        sdk = openai.AsyncOpenAI if is_async else openai.OpenAI
        self.clients = [sdk(base_url=url, api_key="load-test-key")]
        legs = [Leg(self.clients[0], model=model) for model in LEGS]
        settings = {"backoff_seconds": 0.001, "cooldown_seconds": 0.02, "on_partial": "restart"}
        usual = Fallback(*legs, **settings)
        self.fallbacks = defaultdict(
            lambda: usual,
            watched=Fallback(*legs, **settings, idle_seconds=300),
            doomed=Fallback(*legs, **settings, first_chunk_seconds=0.1, max_attempts=1),
        )
        http_client = usual.async_http_client() if is_async else usual.http_client()
        self.clients.append(
            sdk(base_url=url, api_key="load-test-key", http_client=http_client, max_retries=0)
        )
        self.failures = (openai.APIError, httpx.TransportError, ConnectionError, TimeoutError)
        self.is_async = is_async

    def start(self, call):
        """The reply or stream, or an awaitable of it."""
        way, attempts = draw(WAYS, self.seed, call), itertools.count()
        streams = way not in ("plain", "http")

        def send(client, model, prompt, **options):
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.create(model=model, messages=messages, stream=streams, **options)

        def ask(leg):
            attempt = next(attempts)
            hangs = fate_of(self.seed, call, way, attempt) == "hang"
            # Without the GIL, a doomed request outlives its deadline and ends at this timeout.
            timeout = self.timeout(300, read=5 if way == "doomed" else 0.05 if hangs else 300)
            return send(leg.client, leg.model, f"{call} {way} {attempt}", timeout=timeout)

        if way.startswith("http"):
            return send(self.clients[1], "big", f"{call} {way}")
        llm = self.fallbacks[way]
        plain, streamed = (llm.acall, llm.astream) if self.is_async else (llm.call, llm.stream)
        return (streamed if streams else plain)(ask)


def add(text, chunk):
    if isinstance(chunk, Restart):
        return ""
    return text + ((chunk.choices and chunk.choices[0].delta.content) or "")


class Traffic:
    def __init__(self, calls):
        self.calls, self.numbers, self.lock = calls, iter(range(calls)), threading.Lock()
        self.results, self.memory = Counter(), {}

    def take(self):
        with self.lock:
            call = next(self.numbers, None)
        if call is not None and (call + 1) % max(self.calls // 10, 1) == 0:
            self.memory[call + 1] = round(resident_mib(), 1)
        return call

    def note(self, call, text):
        is_whole = text in ["".join(words_of(call, model)) for model in LEGS]
        with self.lock:
            self.results["failed" if text is None else "answered" if is_whole else "garbled"] += 1

    def work(self, caller):
        while (call := self.take()) is not None:
            try:
                reply, text = caller.start(call), ""
                if hasattr(reply, "choices"):
                    text = reply.choices[0].message.content
                else:
                    for chunk in reply:
                        text = add(text, chunk)
            except caller.failures:
                text = None
            self.note(call, text)

    async def awork(self, caller):
        while (call := self.take()) is not None:
            try:
                reply, text = caller.start(call), ""
                reply = reply if hasattr(reply, "__aiter__") else await reply
                if hasattr(reply, "choices"):
                    text = reply.choices[0].message.content
                else:
                    async for chunk in reply:
                        text = add(text, chunk)
            except caller.failures:
                text = None
            self.note(call, text)

    async def run(self, url, seed, workers):
        threads, tasks = Caller(url, seed, is_async=False), Caller(url, seed, is_async=True)
        with ThreadPoolExecutor(workers) as pool:
            jobs = [asyncio.wrap_future(pool.submit(self.work, threads)) for _ in range(workers)]
            await asyncio.gather(*jobs, *(self.awork(tasks) for _ in range(workers)))
        # A worker that passed its deadline may still be closing its request.
        for thread in threading.enumerate():
            if thread.name == "everycall-stream":
                await asyncio.to_thread(thread.join, 60)
        for client in threads.clients:
            client.close()
        for client in tasks.clients:
            await client.close()


def resident_mib():
    """Not the peak, which a spike at start-up could hold above any later growth."""
    with suppress(OSError):
        return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 2**10
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 2**10


def entry_of(attempt):
    prompt = attempt.messages[0]["content"]
    return {
        "call": int(prompt.split()[0]),
        **{name: getattr(attempt, name) for name in ("retry_count", "leg", "model", "streaming")},
        "prompt": prompt,
        "request_bytes": attempt.request_bytes,
        "ok": attempt.outcome == "ok",
        "status": attempt.status,
        "request_id": attempt.provider_request_id,
        "text": attempt.text or "",
        "usage": attempt.usage and [attempt.usage.input_tokens, attempt.usage.output_tokens],
    }


def compare(store, log_path):
    """Counts, and each difference between the store and the server's log."""
    with open(log_path) as log:
        entries = list(map(json.loads, log))
    expected = {(entry["call"], entry["retry_count"]): entry for entry in entries}
    counts, differences, call_ids = Counter(requests=len(entries)), [], set()
    for attempt in store.attempts():
        entry = entry_of(attempt)
        is_doomed = "doomed" in entry["prompt"]
        if is_doomed:
            # Its deadline may pass before it is sent, so that a later request overtakes it.
            entry["retry_count"] = int(entry["prompt"].split()[2])
        logged = expected.pop((entry["call"], entry["retry_count"]), None)
        counts["attempts"] += 1
        call_ids.add((entry["call"], attempt.call_id))
        if logged is None and is_doomed:
            counts["never sent"] += 1
        elif entry != logged or attempt.outcome not in ("ok", "error", "cancelled" if is_doomed else "error"):
            differences.append(f"recorded {attempt.outcome} {entry}, served {logged}")
    differences += [f"not recorded: {entry}" for entry in expected.values()]
    if not len(call_ids) == len(dict(call_ids)) == len({call_id for _, call_id in call_ids}):
        differences.append("calls and call ids are not one to one")
    events = Counter(event.name for event in store.fallback_events())
    if events["request"] != events["success"] + events["error"] + events["cancel"]:
        differences.append(f"requests and endings differ: {events}")
    return {**counts, "events": dict(events)}, differences


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=8, help="this many threads, and as many tasks")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=int, default=10_000, help="the records that stay in memory")
    parser.add_argument("--serve", metavar="LOG", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.seed, options.serve)

    logging.getLogger("everycall.fallback").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        log_path, store_path, traffic = f"{folder}/server.jsonl", f"{folder}/runs.db", Traffic(options.calls)
        command = [sys.executable, __file__, "--seed", str(options.seed), "--serve", log_path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            url, started = server.stdout.readline().strip(), time.monotonic()
            try:
                with everycall.record(store_path, keep=options.keep) as run:
                    asyncio.run(traffic.run(url, options.seed, options.workers))
            except BaseException:
                server.kill()
                raise
            seconds = time.monotonic() - started
        with everycall.open_store(store_path) as store:
            counts, differences = compare(store, log_path)

    growth = max(traffic.memory.values()) / traffic.memory[min(traffic.memory)]
    report = {
        "calls": dict(traffic.results),
        **counts,
        "differences": len(differences),
        "dropped": run.dropped,
        "seconds": round(seconds, 1),
        "resident_mib": traffic.memory,
    }
    print(json.dumps(report, indent=2))
    print(*differences[:20], sep="\n", file=sys.stderr)
    # With fewer calls, the recording is still filling the 10,000 records that it keeps.
    grew = options.calls >= MEMORY_JUDGED_FROM and growth > MAX_GROWTH
    return bool(differences or run.dropped or traffic.results["garbled"] or grew)


if __name__ == "__main__":
    sys.exit(main())
