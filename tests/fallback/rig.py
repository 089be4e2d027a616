"""A `Fallback` over real openai clients, behind one async interface for all eight ways to drive it."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import openai
import pytest

from everycall import Fallback, Leg, Restart

MESSAGES = [{"role": "user", "content": "Hi"}]
KEYS = ["first-key-4f9a81c2d7e3", "second-key-77b0e1aa5c3d", "third-key-90c1d2f3b4a5"]
MODELS = ["big", "small", "tiny"]
PLAIN = ["call", "acall", "http", "ahttp"]
STREAMED = ["stream", "astream", "http-stream", "ahttp-stream"]
# Loading the certificates is most of the cost of making a client, and loopback needs none.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def each_driver(drivers=(*PLAIN, *STREAMED)):
    return pytest.mark.parametrize("driver", drivers)


class Events(list):
    """An observer."""

    def on_fallback(self, event):
        self.append(event)


def http(is_async=False, sdk=openai):
    return (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=TLS, trust_env=False)


def chat(client, model, **options):
    return client.chat.completions.create(model=model, messages=MESSAGES, **options)


def text_of(chunk):
    if isinstance(chunk, Restart):
        return f"<restart {chunk.leg}>"
    return (chunk.choices and chunk.choices[0].delta.content) or ""


class Rig:
    def __init__(self, driver, urls, **settings):
        self.is_async, self.is_http = driver.startswith("a"), "http" in driver
        self.streams = driver.endswith("stream")
        self._events, self._pool, self.seen = Events(), ThreadPoolExecutor(128), ""
        sdk = openai.AsyncOpenAI if self.is_async else openai.OpenAI
        self._http = http(self.is_async)
        legs = [
            Leg(base_url=f"{url}/v1", api_key=key, model=model)
            if self.is_http
            else Leg(sdk(base_url=f"{url}/v1", api_key=key, http_client=self._http), model=model)
            for url, key, model in zip(urls, KEYS, MODELS, strict=False)
        ]
        self.llm = Fallback(*legs, **{"backoff_seconds": 0.001, "observers": [self._events], **settings})
        if self.is_http:
            make = self.llm.async_http_client if self.is_async else self.llm.http_client
            self._http = make(verify=TLS, trust_env=False)
            self.sdk = sdk(base_url=f"{urls[0]}/v1", api_key=KEYS[0], http_client=self._http)
            self.sdk._calculate_retry_timeout = lambda *_, **__: 0  # noqa: SLF001

    @property
    def events(self):
        assert self.llm.flush(30)
        return list(self._events)

    @property
    def story(self):
        return [f"{event.name} {event.leg}" for event in self.events]

    def named(self, name):
        return [event for event in self.events if event.name == name]

    @property
    def health(self):
        return [leg["health"] for leg in self.llm.state().values()]

    async def _run(self, function, *arguments):
        if self.is_async:
            return await function(*arguments)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._pool, copy_context().run, function, *arguments)

    async def ask(self):
        """The answer's text. What a stream gave before it failed stays in `seen`."""
        if self.streams:
            return await self.read(await self.open())
        if self.is_http:
            reply = await self._run(chat, self.sdk, "big")
        else:
            drive = self.llm.acall if self.is_async else self.llm.call
            reply = await self._run(drive, lambda leg: chat(leg.client, leg.model))
        return reply.choices[0].message.content

    async def open(self):
        if self.is_http:
            return await self._run(lambda: chat(self.sdk, "big", stream=True))
        drive = self.llm.astream if self.is_async else self.llm.stream
        return drive(lambda leg: chat(leg.client, leg.model, stream=True))

    async def read(self, stream, until=None):
        seen = self.seen = ""
        while seen != until:
            chunk = await self._run(anext if self.is_async else next, stream, None)
            if chunk is None:
                break
            seen = self.seen = seen + text_of(chunk)
        return seen

    async def close_stream(self, stream):
        await self._run(getattr(stream, "aclose", None) or stream.close)

    async def close(self):
        await self._run(self._http.aclose if self.is_async else self._http.close)
        self._pool.shutdown(wait=False)


def check_endings(events):
    """Each request has exactly one ending, and a call has one request at a time."""
    in_flight = {}
    for event in events:
        if event.name == "request":
            assert in_flight.setdefault(event.call_id, event) is event
        elif event.name in ("success", "reject", "error", "cancel"):
            request = in_flight.pop(event.call_id)
            assert (request.leg, request.attempt) == (event.leg, event.attempt)
    assert not in_flight


class Refusal(Exception):
    """What a client of the user's own might raise."""

    def __init__(self, status_code, message="refused"):
        super().__init__(message)
        self.status_code = status_code


def plain_fallback(*clients, **settings):
    """A `Fallback` over plain objects, and a function that gives its events so far."""
    seen = Events()
    llm = Fallback(*map(Leg, clients), **{"backoff_seconds": 0, "observers": [seen], **settings})
    return llm, lambda: llm.flush(30) and list(seen)


def names(events):
    return [event.name for event in events]
