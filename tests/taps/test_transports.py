"""One physical request is one attempt, whatever stands between an httpx client and the wire."""

import json
from contextlib import ExitStack

import httpx
import httpx2
import pytest
import wrapt

import everycall
from tests.support.clients import connect, each_client
from tests.support.provider import Failure
from tests.taps.libraries import CHAT, FIELDS, each_library, post

REPLY = {"choices": [{"message": {"content": "Hello world"}, "finish_reason": "stop"}]}
EVENTS = [b'data: {"choices": [{"delta": {"content": "Hello world"}}]}\n\n', b"data: [DONE]\n\n"]
ONE = [("ok", "m", "Hello world")]
each_module = pytest.mark.parametrize("module", [httpx2, httpx], ids=["httpx2", "httpx"])


def results(run):
    return [(attempt.outcome, attempt.model, attempt.text) for attempt in run.attempts]


def ask(transport, url="http://127.0.0.1", module=httpx2):
    with module.Client(transport=transport) as client, everycall.record() as run:
        response = client.post(url + CHAT, json=FIELDS)
    assert response.json()["choices"][0]["message"]["content"] == "Hello world"
    return run


@each_module
async def test_mock_transport(module):
    """A mock's reply counts, and is the very object that its handler made."""
    made = []
    transport = module.MockTransport(lambda _: made.append(module.Response(200, json=REPLY)) or made[-1])
    assert results(ask(transport, module=module)) == ONE
    async with module.AsyncClient(transport=transport) as client, everycall.record() as run:
        assert await client.post("http://127.0.0.1" + CHAT, json=FIELDS) is made[-1]
    assert results(run) == ONE


async def test_mock_stream_that_starts_over():
    """The openai SDK reads a finished stream again, which must not double a mock's text."""
    import openai

    module = httpx if issubclass(openai.DefaultHttpxClient, httpx.Client) else httpx2

    class Events(module.AsyncByteStream):
        async def __aiter__(self):
            for event in EVENTS:
                yield event

    http = module.AsyncClient(transport=module.MockTransport(lambda _: module.Response(200, stream=Events())))
    with everycall.record() as run:
        async with openai.AsyncOpenAI(
            api_key="key", base_url="http://127.0.0.1/v1", http_client=http
        ) as client:
            assert (
                len([chunk async for chunk in await client.chat.completions.create(**FIELDS, stream=True)])
                == 1
            )
    assert results(run) == ONE


def test_mock_that_forwards(provider):
    """A mock whose handler passes the request to a real transport makes one attempt."""
    with httpx2.HTTPTransport(verify=False) as real:
        assert results(ask(httpx2.MockTransport(real.handle_request), provider.url)) == ONE


class Wrapper(httpx2.BaseTransport):
    """Retries a failure, and answers from its cache after a success."""

    def __init__(self, inner):
        self.inner, self.cached = inner, None

    def handle_request(self, request):
        while self.cached is None:
            response = self.inner.handle_request(request)
            response.read()
            self.cached = response.content if response.is_success else None
        return httpx2.Response(200, content=self.cached)


class Subclass(httpx2.HTTPTransport):
    def handle_request(self, request):
        super().handle_request(request).close()
        return super().handle_request(request)


def hidden_wrapper():
    wrapper = Wrapper(httpx2.HTTPTransport(verify=False))
    return type(
        "Closure", (httpx2.BaseTransport,), {"handle_request": staticmethod(wrapper.handle_request)}
    )()


@pytest.mark.parametrize(
    "make",
    [lambda: Wrapper(httpx2.HTTPTransport(verify=False)), lambda: Subclass(verify=False), hidden_wrapper],
    ids=["wrapper", "subclass", "closure"],
)
def test_transport_that_retries(make, provider):
    """Each request that a transport sends is an attempt, and the transport adds none."""
    provider.script(Failure(500))
    assert [attempt.status for attempt in ask(make(), provider.url).attempts] == [500, 200]


def test_transport_instrumented_before_the_scope(provider):
    """Tracers wrap one transport's bound method, which then never looks at its class again."""
    transport = httpx2.HTTPTransport()
    wrapt.wrap_function_wrapper(
        transport, "handle_request", lambda send, _, args, kwargs: send(*args, **kwargs)
    )
    assert (
        [attempt.outcome for attempt in ask(transport, provider.url).attempts]
        == ["ok"] * provider.count
        == ["ok"]
    )


def test_transport_that_caches(provider):
    """An answer from a wrapper's cache is not an attempt."""
    transport = Wrapper(httpx2.HTTPTransport(verify=False))
    assert [results(ask(transport, provider.url)) for _ in range(2)] == [ONE, []]


@each_module
async def test_transport_of_ones_own(module):
    """A transport that uses no tapped library is recorded, with its failures."""

    class Own(module.BaseTransport, module.AsyncBaseTransport):
        def handle_request(self, request):
            return module.Response(200, content=iter([json.dumps(REPLY).encode()]))

        async def handle_async_request(self, request):
            raise module.ConnectError("No route")

    with module.Client(transport=Own()) as client, everycall.record() as run:
        assert client.post("http://127.0.0.1" + CHAT, json=FIELDS).elapsed.total_seconds() > 0
    assert results(run) == ONE
    async with module.AsyncClient(transport=Own()) as client, everycall.record() as run:
        with pytest.raises(module.ConnectError):
            await client.post("http://127.0.0.1" + CHAT, json=FIELDS)
    assert [(a.outcome, a.error_type) for a in run.attempts] == [("error", "ConnectError")]


@pytest.mark.parametrize("proxies", [False, True], ids=["fake provider", "proxy"])
def test_application_in_this_process(proxies, provider):
    """A WSGI provider's answer counts; if the application asks a model itself, only that request does."""

    def app(_, start_response):
        start_response("200 OK", [("content-type", "application/json")])
        inner = proxies and httpx2.post(provider.url + CHAT, json=FIELDS, verify=False)
        return [inner.content if proxies else json.dumps(REPLY).encode()]

    run = ask(httpx2.WSGITransport(app))
    assert results(run) == ONE
    assert run.attempts[0].base_url == (provider.url if proxies else "http://127.0.0.1") + "/v1"


@pytest.mark.parametrize("using", ["httpcore", "httpx"])
@pytest.mark.parametrize("inside", [False, True], ids=["mock outside", "mock inside"])
def test_respx(using, inside):
    """A reply from respx is one attempt, whichever was opened first."""
    router = pytest.importorskip("respx").mock(using=using)
    router.post("http://127.0.0.1" + CHAT).respond(json=REPLY)
    with ExitStack() as scopes:
        inside or scopes.enter_context(router)
        run = scopes.enter_context(everycall.record())
        inside and scopes.enter_context(router)
        assert httpx.post("http://127.0.0.1" + CHAT, json=FIELDS, verify=False).json() == REPLY
    assert results(run) == ONE


@each_library()
@pytest.mark.parametrize("inside", [False, True], ids=["cassette outside", "cassette inside"])
async def test_vcrpy(library, inside, provider, tmp_path):
    """A request that vcrpy records, and one that it plays, are one attempt each."""
    vcr = pytest.importorskip("vcr")
    for _ in ("record", "play"):
        cassette = vcr.use_cassette(str(tmp_path / "cassette.yaml"))
        with ExitStack() as scopes:
            inside or scopes.enter_context(cassette)
            run = scopes.enter_context(everycall.record())
            inside and scopes.enter_context(cassette)
            await post(library, provider.url + CHAT, json.dumps(FIELDS).encode())
        assert results(run) == ONE
    assert provider.count == 1


@each_client("openai-async", "openai-aiohttp-async", "boto3")
async def test_vcrpy_beneath_an_sdk(kind, provider, tmp_path):
    """A stream that vcrpy plays to an SDK is one attempt, with its text once."""
    vcr = pytest.importorskip("vcr")
    for _ in ("record", "play"):
        with everycall.record() as run, vcr.use_cassette(str(tmp_path / "cassette.yaml")):
            async with connect(kind, provider.url) as client:
                await (await client.stream(model="m")).read()
        assert results(run) == ONE
