"""A proxy in this process, in front of the scripted provider, and clients that no tap sees."""

import http.client
import json
import socket
from contextlib import ExitStack

import pytest

import everycall as package
from everycall._proxy import server, upstreams
from tests.cli.conftest import cli, everycall, folder, start, write  # noqa: F401

CHAT = "/openai/chat/completions"
ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}


class Proxy:
    def __init__(self, url, run, stack):
        self.url, self.run, self._stack = url, run, stack
        self.host = url.removeprefix("http://")

    def send(self, path=CHAT, body=ASK, headers=None, method="POST"):
        """Write a request on a bare socket, and return the reply, unread."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Host": self.host, "Content-Length": len(body), **(headers or {})}
        lines = [
            f"{method} {path} HTTP/1.1",
            *(f"{name}: {value}" for name, value in headers.items()),
            "",
            "",
        ]
        with socket.create_connection(("127.0.0.1", int(self.host.partition(":")[2])), timeout=30) as client:
            client.sendall("\r\n".join(lines).encode() + body)
            return self._stack.enter_context(http.client.HTTPResponse(client, method=method))

    def open(self, *request, **options):
        reply = self.send(*request, **options)
        reply.begin()
        return reply

    def ask(self, *request, **options):
        """The reply, with its whole body as `data`."""
        reply = self.open(*request, **options)
        reply.data = reply.read()
        return reply

    def stop(self):
        """Return the run's attempts."""
        self._stack.close()
        return self.run.attempts


@pytest.fixture
def make_proxy(provider):
    """Every provider's upstream is the scripted one, unless `urls` says otherwise."""
    with ExitStack() as stacks:

        def make(**urls):
            urls = {"openai": f"{provider.url}/v1", "anthropic": provider.url, "gemini": provider.url} | urls
            chosen = upstreams.choose([f"{name}={url}" for name, url in urls.items()], {})
            stack = stacks.enter_context(ExitStack())
            run = stack.enter_context(package.record())
            listener = stack.enter_context(server.listen(0, chosen))
            return Proxy(stack.enter_context(server.serving(listener, chosen)), run, stack)

        yield make


@pytest.fixture
def proxy(make_proxy):
    return make_proxy()
