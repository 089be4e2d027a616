"""Another library wraps what we wrap, before us or after, and either of us may leave first."""

import itertools
from contextlib import ExitStack, contextmanager
from unittest import mock

import aiohttp
import httpx
import pytest
import urllib3
import wrapt
from opentelemetry.instrumentation.aiohttp_client import AioHttpClientInstrumentor
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.instrumentation.utils import unwrap
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import everycall
from everycall._taps import intercepting
from everycall.testing import inject
from tests.support.programs import run_program
from tests.taps.interceptors import Scripted
from tests.taps.libraries import BODY, CHAT, FIELDS, post

TAPPED = [
    ("httpx", httpx.HTTPTransport, "handle_request"),
    ("httpx", httpx.Client, "_send_single_request"),
    ("httpx-async", httpx.AsyncHTTPTransport, "handle_async_request"),
    ("aiohttp", aiohttp.BaseConnector, "connect"),
    ("requests", urllib3.HTTPConnectionPool, "_make_request"),
]
each_tapped = pytest.mark.parametrize(("library", "owner", "name"), TAPPED, ids=[each[2] for each in TAPPED])
ORDERS = list(itertools.product(["ours", "theirs"], repeat=2))
each_order = pytest.mark.parametrize(("first_in", "first_out"), ORDERS)


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    """A library that restores what it saved may bring back an inert layer, which the next scope clears."""
    before = [vars(owner)[name] for _, owner, name in TAPPED]
    yield
    with everycall.record():
        pass
    after = [vars(owner)[name] for _, owner, name in TAPPED]
    for (_, owner, name), original in zip(TAPPED, before, strict=True):
        setattr(owner, name, original)
    assert list(map(id, after)) == list(map(id, before))


async def overlap(theirs, first_in, first_out, library, provider):
    """Make a call with both open, with one open, and with neither. Each must see just those of its time."""
    scopes, interceptor = {"ours": ExitStack(), "theirs": ExitStack()}, Scripted()
    with scopes["ours"], scopes["theirs"]:
        for who in sorted(scopes, key=lambda who: who != first_in):
            if who == "theirs":
                count_theirs = scopes[who].enter_context(theirs)
            else:
                run = scopes[who].enter_context(everycall.record(process=True))
                scopes[who].enter_context(intercepting(interceptor, process=True))
        for who in sorted(scopes, key=lambda who: who != first_out):
            await post(library, provider.url + CHAT, BODY)
            scopes[who].close()
    await post(library, provider.url + CHAT, BODY)
    ours, others = (1, 2) if first_out == "ours" else (2, 1)
    assert [attempt.outcome for attempt in run.attempts] == interceptor.outcomes == ["ok"] * ours
    assert (count_theirs(), provider.count) == (others, 3)


@contextmanager
def traced(instrumentor):
    spans, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    instrumentor.instrument(tracer_provider=tracers)
    try:
        yield lambda: len(spans.get_finished_spans())
    finally:
        instrumentor.uninstrument()


@each_order
@pytest.mark.parametrize(
    ("library", "instrumentor"),
    [
        ("httpx", HTTPXClientInstrumentor),
        ("httpx-async", HTTPXClientInstrumentor),
        ("requests", RequestsInstrumentor),
        ("urllib3", URLLib3Instrumentor),
        ("aiohttp", AioHttpClientInstrumentor),
    ],
)
async def test_opentelemetry(library, instrumentor, first_in, first_out, provider):
    await overlap(traced(instrumentor()), first_in, first_out, library, provider)


@each_order
@each_tapped
async def test_a_tracer_that_peels_off_the_top_wrapper(library, owner, name, first_in, first_out, provider):
    """OpenTelemetry and ddtrace undo their patches this way, whoever made that wrapper."""

    @contextmanager
    def theirs():
        calls = []
        wrapt.wrap_function_wrapper(owner, name, lambda send, _, a, k: calls.append(1) or send(*a, **k))
        yield calls.__len__
        unwrap(owner, name)

    await overlap(theirs(), first_in, first_out, library, provider)


@pytest.mark.parametrize(
    ("library", "owner", "name", "first_in", "first_out"),
    # Only httpx has a second tap to fall back on when ours is taken off (docs/reference/clients.md).
    [(*each, *order) for each in TAPPED for order in ORDERS if "httpx" in each[0] or "ours" in order],
)
async def test_a_spy_with_autospec(library, owner, name, first_in, first_out, provider):
    """unittest.mock undoes its patch by assigning what it found, which may take ours off with it."""

    @contextmanager
    def theirs():
        real = getattr(owner, name)

        async def real_async(*args, **kwargs):
            return await real(*args, **kwargs)

        spied = real_async if library in ("aiohttp", "httpx-async") else real
        with mock.patch.object(owner, name, autospec=True, side_effect=spied) as spy:
            yield lambda: spy.call_count

    await overlap(theirs(), first_in, first_out, library, provider)


def test_a_client_that_was_instrumented_before_the_scope_is_intercepted(provider):
    """The tracer holds the transport's untapped method, and yet nothing may be sent."""
    with httpx.Client() as client:
        HTTPXClientInstrumentor.instrument_client(client)
        with inject("quota"):
            assert client.post(provider.url + CHAT, json=FIELDS).status_code == 429
    assert provider.count == 0


def test_a_cassette_does_not_hide_a_call_from_interceptors(provider, tmp_path):
    """vcrpy sends through the method that it saved when it was imported."""
    vcr = pytest.importorskip("vcr")
    with inject("quota"), vcr.use_cassette(str(tmp_path / "cassette.yaml")):
        assert httpx.post(provider.url + CHAT, json=FIELDS, verify=False).status_code == 429
    assert provider.count == 0


@pytest.mark.parametrize(
    "reply", [mock.MagicMock, lambda: mock.create_autospec(httpx.Response, instance=True)]
)
def test_a_transport_that_returns_a_mock(reply):
    """The test gets its own mock back, and the attempt has no made-up status."""
    request, made = httpx.Request("POST", "http://127.0.0.1" + CHAT, json=FIELDS), reply()
    with mock.patch.object(httpx.HTTPTransport, "handle_request", autospec=True, return_value=made):
        with everycall.record() as run:
            assert httpx.HTTPTransport(verify=False).handle_request(request) is made
    assert [attempt.status for attempt in run.attempts] == [None]


@pytest.mark.parametrize("when", ["before", "inside"])
def test_sentry(when, provider, tmp_path):
    """With its default integrations, Sentry keeps its spans, and we keep attempts, steps and refusals."""
    source = """
        import asyncio, contextlib, sys
        import agents, aiohttp, anthropic, httpx, openai, sentry_sdk
        import everycall
        from everycall._runtime.interceptors import Refusal, Stage
        from everycall._taps import intercepting

        url, when = sys.argv[1:]
        chat = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
        spans = []

        class Nowhere(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                spans.extend(item for item in envelope.items if item.type in ("span", "transaction"))

        class Refuser:
            stage = Stage.LIMITS
            def intercept(self, request): raise Refusal
            def ended(self, *_): pass

        def start_sentry():
            sentry_sdk.init("http://key@127.0.0.1/1", transport=Nowhere, traces_sample_rate=1)

        async def main():
            async with aiohttp.request("POST", url + "/v1/chat/completions", json=chat) as reply:
                await reply.read()
            async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="key") as client:
                model = agents.OpenAIChatCompletionsModel("m", client)
                await agents.Runner.run(agents.Agent("helper", model=model), "Hi")

        claude = anthropic.Anthropic(base_url=url, api_key="key")
        if when == "before":
            start_sentry()
        for _ in range(2):
            with everycall.record() as run:
                if not sentry_sdk.is_initialized():
                    start_sentry()
                httpx.post(url + "/v1/chat/completions", json=chat)
                list(claude.messages.create(**chat, stream=True))
                asyncio.run(main())
                with intercepting(Refuser(), process=False), contextlib.suppress(Refusal):
                    claude.messages.create(**chat)
            print(*(attempt.outcome for attempt in run.attempts), *(step.name for step in run.steps))
        sentry_sdk.flush()
        print(bool(spans))
    """
    pytest.importorskip("agents")
    printed = run_program(source, provider.url, when, cwd=tmp_path).stdout
    assert (printed, provider.count) == ("ok ok ok ok refused helper\n" * 2 + "True\n", 8)
