"""Opens many recordings, some failing or abandoning their work, and shows that nothing accumulates.

python benchmarks/scopes.py [SCOPES]
"""

import contextlib
import gc
import sys
import threading
import time

import httpx2

import everycall

CHUNK = b'data: {"choices":[{"delta":{"content":"Hi"}}]}\n\n'
client = httpx2.Client(
    transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter([CHUNK] * 2)))
)


class Observer:
    def post_attempt(self, attempt):
        pass


def one_scope(number):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": str(number)}]}
    request = client.build_request("POST", "http://127.0.0.1/v1/chat/completions", json=body)
    observers = [Observer()] if number % 5 == 0 else []
    with contextlib.suppress(KeyError), everycall.record(observers=observers) as run, everycall.step("s"):
        reply = client.send(request, stream=True)
        if number % 3 == 0:
            raise KeyError
        if number % 3 == 1:
            reply.read()
    assert run.totals.attempts == 1


def measure():
    deadline = time.monotonic() + 10
    while threading.active_count() > 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    # Free-threaded Python hands back part of what one collection finds only during the next.
    gc.collect()
    gc.collect()
    return {
        "memory blocks": sys.getallocatedblocks(),
        "threads": threading.active_count(),
        "import hooks": len(sys.meta_path),
    }


def main(scopes):
    for number in range(scopes // 3):
        one_scope(number)
    early = measure()
    for number in range(scopes // 3, scopes):
        one_scope(number)
    late = measure()
    for name in early:
        print(f"{name}: {early[name]:,} after {scopes // 3:,} scopes, {late[name]:,} after {scopes:,}")
    # One leaked object a scope would add 2/3 of `scopes`.
    level = late.pop("memory blocks") - early.pop("memory blocks") < scopes / 3 and late == early
    print("levels off:", "yes" if level else "no")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
