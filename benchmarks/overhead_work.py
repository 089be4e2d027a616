"""The work that overhead.py measures: the real openai SDK over an in-process transport."""

import asyncio
import itertools
import json
import random
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import httpx2
import openai

MODEL = "gpt-4o-mini"
_serial, _pages = itertools.count(), itertools.count()

# From Python's own library. Real code is full of words such as `key`, which cost redaction time.
CODE = "".join(path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
PROSE = " ".join(" ".join(topics.values()).split())
WORDS = PROSE.split()[:500]


def excerpt(text, characters, seed):
    start = random.Random(seed).randrange(len(text) - characters)
    return text[start : start + characters]


def prose(characters, seed):
    return excerpt(PROSE, characters, seed)


SYSTEM = {"role": "system", "content": "You are a support agent. Answer briefly."}
HISTORY = [
    {"role": ("user", "assistant")[n % 2], "content": excerpt((CODE, PROSE)[n % 2], 1000, n)}
    for n in range(98)
]
PAGES = [excerpt(CODE, 990, f"page {n}") for n in range(2000)]
USAGE = {
    "prompt_tokens": 120,
    "completion_tokens": 30,
    "total_tokens": 150,
    "prompt_tokens_details": {"cached_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0},
}
ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": f"{MODEL}-2024-07-18"}


def _event(choices, **more):
    chunk = {**ENVELOPE, "object": "chat.completion.chunk", "choices": choices, **more}
    return f"data: {json.dumps(chunk)}\n\n".encode()


CHOICE = {
    "index": 0,
    "message": {"role": "assistant", "content": prose(120, "reply")},
    "finish_reason": "stop",
}
REPLY = json.dumps({**ENVELOPE, "object": "chat.completion", "choices": [CHOICE], "usage": USAGE}).encode()
CHUNKS = [
    _event([{"index": 0, "delta": {"role": "assistant", "content": ""}}]),
    *(_event([{"index": 0, "delta": {"content": f" {WORDS[n % len(WORDS)]}"}}]) for n in range(497)),
    _event([{"index": 0, "delta": {}, "finish_reason": "stop"}]),
    _event([], usage=USAGE),
    b"data: [DONE]\n\n",
]


class Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Unread, as a reply from the network is."""

    def __init__(self, chunks):
        self.chunks = chunks

    def __iter__(self):
        return iter(self.chunks)

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def answer(request):
    streamed = request.url.port == 2
    serial = next(_serial)
    headers = {
        "content-type": "text/event-stream" if streamed else "application/json",
        "x-request-id": f"req_{serial:032x}",
        "x-ratelimit-remaining-requests": str(9999 - serial % 9999),
        "x-ratelimit-remaining-tokens": str(2_000_000 - serial),
    }
    return httpx2.Response(200, headers=headers, stream=Body(CHUNKS if streamed else [REPLY]))


def client(port=1, kind=openai.OpenAI, http=httpx2.Client):
    key, transport = "sk-benchmark0123456789abcdefghij", httpx2.MockTransport(answer)
    return kind(base_url=f"http://127.0.0.1:{port}/v1", api_key=key, http_client=http(transport=transport))


def question(text="Where is my order?"):
    return {"role": "user", "content": f"{next(_serial)}: {text}"}


def page():
    return question(PAGES[next(_pages) % len(PAGES)])


def repeat(call):
    def run(count):
        for _ in range(count):
            call()

    return run


def small():
    create = client().chat.completions.create
    return repeat(lambda: create(model=MODEL, messages=[SYSTEM, question()]))


def history():
    create = client().chat.completions.create
    return repeat(lambda: create(model=MODEL, messages=[SYSTEM, *HISTORY, page()]))


def new_history():
    create = client().chat.completions.create
    return repeat(lambda: create(model=MODEL, messages=[page() for _ in range(100)]))


def stream():
    create = client(port=2).chat.completions.create
    options = {"stream": True, "stream_options": {"include_usage": True}}
    return repeat(lambda: sum(1 for _ in create(model=MODEL, messages=[SYSTEM, question()], **options)))


def small_async():
    create = client(kind=openai.AsyncOpenAI, http=httpx2.AsyncClient).chat.completions.create

    async def run(count):
        for _ in range(count):
            await create(model=MODEL, messages=[SYSTEM, question()])

    return lambda count: asyncio.run(run(count))


def other_http():
    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return repeat(lambda: http.post("http://127.0.0.1:1/api/orders", json={"id": 1}))
