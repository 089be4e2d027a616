"""Stops a real model server under traffic and starts it again, while a second one stands by.

    python benchmarks/failover.py --model smol -- llama-server -m model.gguf --port {port}

The command is run once for each port, which replaces `{port}` or else is added at the end. The server
must speak Chat Completions under /v1, and answer /health when it is ready. The trial passes if no call
fails, and the log has one line for the move and one for the return.
"""

import argparse
import json
import logging
import logging.handlers
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import openai

import everycall

START_S = 300


@contextmanager
def serving(command, port):
    """Run a server until the block ends, and then kill it without warning."""
    words = [word.replace("{port}", str(port)) for word in command]
    words += [str(port)] if words == command else []
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, start_new_session=True, **quiet) as server:
        try:
            give_up = time.monotonic() + START_S
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > give_up:
                    sys.exit(f"The server did not become ready: {' '.join(words)}")
                time.sleep(0.1)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def is_ready(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False


def call_until(stop, llm):
    """Each call's seconds, and the leg that answered or `None`."""

    def ask(leg):
        messages = [{"role": "user", "content": "Say hello."}]
        leg.client.chat.completions.create(model=leg.model, messages=messages, max_tokens=2)
        return leg.name

    results = []
    while not stop.is_set():
        started, leg = time.monotonic(), None
        with suppress(openai.APIError):
            leg = llm.call(ask)
        results.append((time.monotonic() - started, leg))
    return results


def trial(options, llm):
    stop, (first, second) = threading.Event(), options.ports
    with ExitStack() as servers, ExitStack() as primary, ThreadPoolExecutor(options.threads) as pool:
        servers.enter_context(serving(options.command, second))
        primary.enter_context(serving(options.command, first))
        callers = [pool.submit(call_until, stop, llm) for _ in range(options.threads)]
        try:
            time.sleep(options.seconds)
            primary.close()
            stopped_at = time.time()
            time.sleep(options.seconds)
            primary.enter_context(serving(options.command, first))
            ready_at = time.time()
            time.sleep(options.cooldown + options.seconds)
        finally:
            stop.set()
    return [result for caller in callers for result in caller.result()], stopped_at, ready_at


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", nargs="+")
    parser.add_argument("--model", default="smol")
    parser.add_argument("--ports", type=int, nargs=2, default=[18441, 18442])
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=10, help="the length of each of the three phases")
    parser.add_argument("--cooldown", type=float, default=3)
    options = parser.parse_args()

    lines = logging.handlers.BufferingHandler(sys.maxsize)
    log = logging.getLogger("everycall.fallback")
    log.addHandler(lines)
    log.setLevel(logging.INFO)
    clients = (
        openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none") for port in options.ports
    )
    legs = (everycall.Leg(client, model=options.model) for client in clients)
    llm = everycall.Fallback(*legs, cooldown_seconds=options.cooldown, name="trial")
    with everycall.record(keep=1_000_000) as run:
        results, stopped_at, ready_at = trial(options, llm)

    for record in lines.buffer:
        print(f"{record.created - stopped_at:+7.2f} s {record.levelname:7} {record.getMessage()}")
    said = Counter(record.getMessage().split()[1] for record in lines.buffer)
    answers, seconds = Counter(leg or "failed" for _, leg in results), [each for each, _ in results]
    events = run.fallback_events
    report = {
        "calls": len(results),
        "answered_by": answers,
        "attempts": run.totals.attempts,
        "failed_attempts": run.totals.failed,
        "probes": sum(event.name == "request" and event.mode == "probe" for event in events),
        "log_lines": said,
        "median_call_s": round(statistics.median(seconds), 2),
        "slowest_call_s": round(max(seconds), 2),
        "outage_s": round(ready_at - stopped_at, 1),
        "ready_to_recover_s": [round(e.at - ready_at, 1) for e in events if e.name == "recover"],
    }
    print(json.dumps(report, indent=2))
    return bool(answers["failed"]) or (said["degrade"], said["recover"]) != (1, 1)


if __name__ == "__main__":
    sys.exit(main())
