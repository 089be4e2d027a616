"""What `everycall proxy` adds to a stream's first chunk, and the memory in which it holds many open streams.

    python -m benchmarks.proxy [--calls 1000] [--streams 500]

The proxy and the provider are processes of their own, and content goes to SQLite. Calls go straight to the
provider and through the proxy in turn, on connections that stay open. It reads /proc, so it needs Linux.
"""

import argparse
import http.client
import json
import multiprocessing
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import everycall
from tests.support.provider import Answer, Provider

SIZES = {"2 messages": 2, "100 messages, 100 KB": 100}
MOST_ADDED_MS, MOST_MIB = 3, 250
WORDS = 200


def provide(parent):
    with Provider() as provider:
        provider.keep = False
        long = Answer("word " * WORDS, stall_after=WORDS - 1)
        provider.default = lambda request: long if "x-hold" in request.headers else Answer()
        parent.send(provider.url)
        parent.recv()
        provider.release()
        parent.recv()


@contextmanager
def proxy_process(upstream, store):
    options = ["--port", "0", "--store", store, "--upstream", f"openai={upstream}"]
    command = [sys.executable, "-m", "everycall", "proxy", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.pid, process.stdout.readline().strip().partition("=")[2]
        finally:
            process.send_signal(signal.SIGTERM)


def body(messages, number):
    """Each request has a history of its own, as each of many agents would."""
    history = [{"role": "user", "content": f"{number} {at} " + "word " * 194} for at in range(messages)]
    return json.dumps({"model": "gpt-4o-mini", "stream": True, "messages": history}).encode()


class Client:
    def __init__(self, url):
        self._path, self._connection = urlsplit(url).path, http.client.HTTPConnection(urlsplit(url).netloc)
        self.close = self._connection.close

    def start(self, data, **headers):
        """Return the reply and the milliseconds to its first chunk."""
        began = time.perf_counter()
        self._connection.request("POST", f"{self._path}/chat/completions", data, headers)
        reply = self._connection.getresponse()
        reply.read1()
        return reply, (time.perf_counter() - began) * 1000


def first_chunks(urls, messages, calls):
    """The median for each URL."""
    clients = {Client(url): [] for url in urls}
    for number in range(calls):
        data = body(messages, number)
        for client, times in clients.items():
            reply, milliseconds = client.start(data)
            reply.read()
            times.append(milliseconds)
            time.sleep(0.002)
    return [statistics.median(times) for times in clients.values()]


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--streams", type=int, default=500)
    options = parser.parse_args()
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=provide, args=(other_end,), daemon=True).start()
    direct, added = f"{pipe.recv()}/v1", []
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/runs.db"
        with proxy_process(direct, store) as (_, url):
            for name, messages in SIZES.items():
                bare, proxied = first_chunks((direct, url), messages, options.calls)
                added.append(proxied - bare)
                print(f"{name}: first chunk in {bare:.2f} ms, {proxied:.2f} by proxy: +{added[-1]:.2f} ms")
        with proxy_process(direct, store) as (pid, url), ExitStack() as stack:
            idle = peak_mib(pid)
            clients = [stack.enter_context(closing(Client(url))) for _ in range(options.streams)]
            replies = [each.start(body(100, at), **{"x-hold": "1"})[0] for at, each in enumerate(clients)]
            time.sleep(1)
            pipe.send("release")
            for reply in replies:
                reply.read()
            time.sleep(1)
            peak = peak_mib(pid)
            print(f"{options.streams} streams of 100 KB requests: {peak:.0f} MiB at most, {idle:.0f} idle")
        with everycall.open_store(store) as opened:
            whole = sum(attempt.outcome == "ok" for attempt in opened.attempts())
    sent = len(SIZES) * options.calls + options.streams
    print(f"{whole:,} of {sent:,} calls recorded whole")
    sys.exit(max(added) >= MOST_ADDED_MS or peak >= MOST_MIB or whole != sent)


if __name__ == "__main__":
    main()
