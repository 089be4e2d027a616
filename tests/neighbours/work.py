"""Model calls from threads, pools, tasks, streams and a fallback. Each asks a question of its own."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import requests

import everycall


def question(text, model="well"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def fallback(client, first_model):
    deadline = 1 if first_model == "silent" else None
    attempts = 1 if deadline else 2
    legs = everycall.Leg(client, model=first_model), everycall.Leg(client, model="well", max_attempts=9)
    return everycall.Fallback(
        *legs, max_attempts=attempts, backoff_seconds=0.01, first_chunk_seconds=deadline
    )


def in_threads(url):
    client, answers = openai.OpenAI(base_url=url, api_key="made-up"), []
    create = client.chat.completions.create

    def ask(text):
        answers.append(create(**question(text)).choices[0].message.content)

    def post(text):
        answers.append(requests.post(f"{url}/chat/completions", json=question(text)).json()["model"])

    class Subclass(threading.Thread):
        def run(self):
            ask("subclass")

    ask("plain")
    threads = [
        threading.Thread(target=ask, args=("thread",)),
        threading.Timer(0, post, ("timer",)),
        Subclass(),
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(ask, ["pool 1", "pool 2", "pool 3"]))
    for library in ("gevent", "eventlet"):
        if library in sys.modules:
            greenlet = sys.modules[library].spawn(post, "greenlet")
            greenlet.get() if library == "gevent" else greenlet.wait()

    answers.append(text_of(create(**question("stream"), stream=True)))
    reply = fallback(client, "down").call(
        lambda leg: leg.client.chat.completions.create(**question("call", leg.model))
    )
    late = fallback(client, "silent").stream(
        lambda leg: leg.client.chat.completions.create(**question("late", leg.model), stream=True)
    )
    return [*sorted(answers), reply.choices[0].message.content, text_of(late)]


async def in_tasks(url, gather):
    client, answers = openai.AsyncOpenAI(base_url=url, api_key="made-up"), []

    async def ask(text):
        answers.append((await client.chat.completions.create(**question(text))).choices[0].message.content)

    await gather(ask, ["task 1", "task 2"])
    reply = await fallback(client, "down").acall(
        lambda leg: leg.client.chat.completions.create(**question("acall", leg.model))
    )
    late = fallback(client, "silent").astream(
        lambda leg: leg.client.chat.completions.create(**question("alate", leg.model), stream=True)
    )
    answers = [*sorted(answers), reply.choices[0].message.content, text_of([chunk async for chunk in late])]
    await client.close()
    return answers


async def asyncio_gather(job, texts):
    await asyncio.gather(asyncio.to_thread(int), *map(job, texts))


async def trio_gather(job, texts):
    async with sys.modules["trio"].open_nursery() as nursery:
        for text in texts:
            nursery.start_soon(job, text)


def run(url, on_trio):
    with everycall.turn(session_id="one"):
        if on_trio:
            return in_threads(url) + sys.modules["trio"].run(in_tasks, url, trio_gather)
        return in_threads(url) + asyncio.run(in_tasks(url, asyncio_gather))
