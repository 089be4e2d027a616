"""CPU time of parsing and pricing, beside the standard library decoding the same JSON.

python benchmarks/parsers.py
"""

import json
import sys
import time
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from everycall._prices import Prices
from everycall._wire.parsed import Reply
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request
from everycall._wire.routes import match
from tests.wire import samples

CHUNKS = 500
ENVELOPE = {
    "id": "chatcmpl-" + "x" * 29,
    "object": "chat.completion.chunk",
    "created": 1790000000,
    "model": "gpt-4o-2024-08-06",
    "service_tier": "default",
    "system_fingerprint": "fp_0123456789",
}


def microseconds(function):
    timer = timeit.Timer(function, timer=time.thread_time)
    number = max(1, int(0.005 / max(min(timer.repeat(3, 1)), 1e-6)))
    return min(timer.repeat(40, number)) / number * 1e6


def main():
    route, headers = match("POST", "/v1/chat/completions"), {"content-type": "application/json"}
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    small = samples.encode({"messages": history, "model": "gpt-4o", "max_tokens": 100})
    large = samples.encode(
        {"messages": [{"role": "user", "content": "word " * 200}] * 100, "model": "gpt-4o"}
    )
    document = samples.encode(samples.completion(usage=samples.CHAT_USAGE, **ENVELOPE))
    chunk = samples.encode(samples.chunk({"content": " word"}, **ENVELOPE))
    stream = b"".join(samples.data(*[chunk] * CHUNKS, b"[DONE]"))
    name, delta = samples.CONVERSE_EVENTS[1]
    frames, converse = (
        b"".join(samples.frames(*[(name, delta)] * CHUNKS)),
        samples.ask(f"{samples.BEDROCK}/converse-stream"),
    )
    request, prices, now = read_request(route, samples.CHAT, headers, small), Prices(), time.time()
    priced = Reply(outcome="ok", response_model="gpt-4o-2024-08-06", usage=samples.USAGE)

    def ask(body):
        return lambda: read_request(route, samples.CHAT, headers, body)

    def answer(body, request=request):
        return lambda: read_reply(request, 200, headers, body, complete=True)

    print(f"{'work':32}{'µs':>8}{'json.loads':>12}{'ratio':>8}")
    for name, function, text, count in (
        ("route of other traffic", lambda: match("POST", "/v1/users/12?page=1"), None, 1),
        ("request, 2 messages", ask(small), small, 1),
        ("request, 100 messages, 100 KB", ask(large), large, 1),
        ("reply", answer(document), document, 1),
        (f"chunk of a stream of {CHUNKS}", answer(stream), chunk, CHUNKS),
        (f"AWS frame of a stream of {CHUNKS}", answer(frames, converse), samples.encode(delta), CHUNKS),
        ("cost", lambda: prices.cost(request, priced, now), None, 1),
    ):
        ours = microseconds(function) / count
        plain = text and microseconds(lambda text=text: json.loads(text))
        print(f"{name:32}{ours:8.2f}" + (f"{plain:12.2f}{ours / plain:8.2f}" if plain else ""))


if __name__ == "__main__":
    main()
