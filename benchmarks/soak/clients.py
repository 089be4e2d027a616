"""Every way of making a call, for threads and for tasks. Each gives a text or raises one of `FAILURES`."""

import http.client
import itertools
import threading
from collections import defaultdict
from urllib.parse import urlsplit

import aiohttp
from msgspec.json import decode, encode

from benchmarks.soak import prompts
from benchmarks.soak.plan import LEGS, session_of
from everycall import Fallback, Leg, Restart

_TRIES = 3
_SETTINGS = {"backoff_seconds": 0.001, "cooldown_seconds": 0.02, "on_partial": "restart"}
FAILURES = (ConnectionError, TimeoutError, http.client.HTTPException, aiohttp.ClientError)


def _text_in(status, body):
    if status == 200 and body.endswith(b"data: [DONE]\n\n"):
        chunks = [decode(event.removeprefix(b"data: ")) for event in body.split(b"\n\n")[:-2]]
        return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])
    if status == 200 and body.startswith(b'{"id"'):
        return decode(body)["choices"][0]["message"]["content"]
    raise ConnectionError(f"No whole answer came, and the status was {status}.")


class BareClient:
    """http.client, with a connection for each thread."""

    def __init__(self, plan, url):
        self._plan, self._url = plan, urlsplit(f"{url}/chat/completions")
        self._connections = defaultdict(lambda: http.client.HTTPConnection(self._url.netloc, timeout=300))
        self._fallback = Fallback(*(Leg(model=model) for model in LEGS), **_SETTINGS)

    def _send(self, call, model):
        connection, body = (
            self._connections[threading.get_ident()],
            encode(prompts.request(self._plan, call, model)),
        )
        try:
            connection.request("POST", self._url.path, body, {"session-id": session_of(call)})
            reply = connection.getresponse()
            return _text_in(reply.status, reply.read())
        except FAILURES:
            connection.close()
            raise

    def ask(self, call):
        if self._plan.kind(call).has_legs:
            return self._fallback.call(lambda leg: self._send(call, leg.model))
        for _ in range(_TRIES - 1):
            try:
                return self._send(call, "big")
            except FAILURES:
                continue
        return self._send(call, "big")

    def close(self):
        for connection in self._connections.values():
            connection.close()


class AsyncBareClient:
    def __init__(self, plan, url):
        self._plan, self._url, self._session = plan, f"{url}/chat/completions", aiohttp.ClientSession()
        self._fallback = Fallback(*(Leg(model=model) for model in LEGS), **_SETTINGS)
        self.close = self._session.close

    async def _send(self, call, model):
        async with self._session.post(
            self._url, data=encode(prompts.request(self._plan, call, model))
        ) as reply:
            return _text_in(reply.status, await reply.read())

    async def ask(self, call):
        if self._plan.kind(call).has_legs:
            return await self._fallback.acall(lambda leg: self._send(call, leg.model))
        for _ in range(_TRIES - 1):
            try:
                return await self._send(call, "big")
            except FAILURES:
                continue
        return await self._send(call, "big")


def _add(text, chunk):
    if isinstance(chunk, Restart):
        return ""
    return text + ((chunk.choices and chunk.choices[0].delta.content) or "")


def _text_of(reply):
    if not reply.choices:
        raise ConnectionError("The reply holds an error.")
    return reply.choices[0].message.content


class SdkClient:
    """The openai SDK. Call `ask` or `ask_async`, as `is_async` says."""

    def __init__(self, plan, url, is_async):
        import httpx2
        import openai

        self._plan, self._is_async, self._timeout = plan, is_async, openai.Timeout
        self._failures = (openai.APIError, httpx2.TransportError)
        sdk, account = (
            openai.AsyncOpenAI if is_async else openai.OpenAI,
            {"base_url": url, "api_key": "soak-test-key"},
        )
        legs = [Leg(plain := sdk(**account), model="big"), Leg(plain, model="small")]
        usual = Fallback(*legs, **_SETTINGS)
        self._fallbacks = {
            "sdk-legs": usual,
            "sdk-watched": Fallback(*legs, **_SETTINGS, idle_seconds=300),
            "sdk-doomed": Fallback(*legs, **_SETTINGS, first_chunk_seconds=0.1, max_attempts=1),
        }
        beneath = usual.async_http_client() if is_async else usual.http_client()
        self.clients = {"sdk": plain, "sdk-beneath": sdk(**account, http_client=beneath, max_retries=0)}

    def _start(self, call):
        """The reply or stream, or an awaitable of it."""
        kind, attempts = self._plan.kind(call), itertools.count()

        def send(leg):
            hangs = self._plan.fate(call, attempt := next(attempts)) == "hang"
            # Without the GIL, a doomed request outlives its deadline and ends at this timeout.
            timeout = self._timeout(300, read=5 if kind.way == "sdk-doomed" else 0.05 if hangs else 300)
            request = prompts.request(self._plan, call, leg.model, attempt)
            return leg.client.chat.completions.create(**request, timeout=timeout)

        if client := self.clients.get(kind.way):
            return client.chat.completions.create(**prompts.request(self._plan, call, "big"))
        llm = self._fallbacks[kind.way]
        plain, streamed = (llm.acall, llm.astream) if self._is_async else (llm.call, llm.stream)
        return (streamed if kind.streams else plain)(send)

    def ask(self, call):
        try:
            reply, text = self._start(call), ""
            if hasattr(reply, "choices"):
                return _text_of(reply)
            for chunk in reply:
                text = _add(text, chunk)
        except self._failures as error:
            raise ConnectionError from error
        return text

    async def ask_async(self, call):
        try:
            reply, text = self._start(call), ""
            reply = reply if hasattr(reply, "__aiter__") else await reply
            if hasattr(reply, "choices"):
                return _text_of(reply)
            async for chunk in reply:
                text = _add(text, chunk)
        except self._failures as error:
            raise ConnectionError from error
        return text
