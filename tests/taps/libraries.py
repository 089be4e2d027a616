"""The tapped HTTP libraries behind one function, and a small model call to send through them."""

import importlib
import json

import pytest

LIBRARIES = ("httpx2", "httpx2-async", "httpx", "httpx-async", "aiohttp", "urllib3", "requests")
JSON = {"content-type": "application/json"}
CHAT = "/v1/chat/completions"
FIELDS = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
BODY = json.dumps(FIELDS).encode()
STREAMED = json.dumps(FIELDS | {"stream": True}).encode()
each_backend = pytest.mark.parametrize("backend", ["asyncio", "trio"])


def each_library(*names):
    return pytest.mark.parametrize("library", names or LIBRARIES)


async def _one_by_one(chunks):
    for chunk in chunks:
        yield chunk


async def post(library, url, body, headers=JSON):
    """The status and decoded body of the reply. A list is sent as a body that can be read only once."""
    module = importlib.import_module(library.removesuffix("-async"))
    is_async = library == "aiohttp" or library.endswith("-async")
    if isinstance(body, list):
        body = _one_by_one(body) if is_async else (chunk for chunk in body)
    if library == "aiohttp":
        async with module.ClientSession() as session, session.post(url, data=body, headers=headers) as reply:
            return reply.status, await reply.read()
    if library == "urllib3":
        with module.PoolManager() as pool:
            reply = pool.request("POST", url, body=body, headers=headers)
            return reply.status, reply.data
    if library == "requests":
        reply = module.post(url, data=body, headers=headers)
    elif is_async:
        async with module.AsyncClient(verify=False, follow_redirects=True) as client:
            reply = await client.post(url, content=body, headers=headers)
    else:
        reply = module.post(url, content=body, headers=headers, verify=False, follow_redirects=True)
    return reply.status_code, reply.content


async def get(library, url):
    """The decoded body of the reply."""
    module = importlib.import_module(library.removesuffix("-async"))
    if library == "aiohttp":
        async with module.ClientSession() as session, session.get(url) as reply:
            return await reply.read()
    if library == "urllib3":
        with module.PoolManager() as pool:
            return pool.request("GET", url).data
    if library.endswith("-async"):
        async with module.AsyncClient(verify=False) as client:
            return (await client.get(url)).content
    return module.get(url, verify=False).content


def results(run):
    return [(attempt.outcome, attempt.status, attempt.text) for attempt in run.attempts]
