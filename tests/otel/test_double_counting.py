"""Libraries that report usage themselves, with their own tracing on and then off, as the docs advise."""

import pytest

import everycall
from everycall.otel import Exporter
from tests.support.provider import Answer, Usage


@pytest.fixture
def counted(collector, provider, monkeypatch):
    """Await a function that makes one call of 100 input tokens, and return what its spans add up to."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider, export

    provider.default = Answer(usage=Usage(100, 5))
    tracer_provider = TracerProvider(shutdown_on_exit=False)
    tracer_provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
    # A global provider can be set only once in a process, and never unset.
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", tracer_provider)

    async def counted(call):
        before = collector.summed("gen_ai.usage.input_tokens")
        async with everycall.record(observers=[Exporter()]):
            await call()
        return collector.summed("gen_ai.usage.input_tokens") - before

    yield counted
    tracer_provider.shutdown()


async def test_anthropic(counted, provider, monkeypatch):
    """Its spans are on by default; the client option and the variable each switch them off."""
    from anthropic import AsyncAnthropic

    async def call(**options):
        async with AsyncAnthropic(base_url=provider.url, api_key="key", **options) as client:
            await client.messages.create(
                model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}]
            )

    assert await counted(call) == 200
    assert await counted(lambda: call(open_telemetry=False)) == 100
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY", "false")
    assert await counted(call) == 100


async def test_agent_framework(counted, provider, collector, monkeypatch):
    """Its spans are on by default; with them off, the agent still has a span, which is ours."""
    framework = pytest.importorskip("agent_framework")
    from agent_framework import observability
    from agent_framework.openai import OpenAIChatClient

    client = OpenAIChatClient(model="m", base_url=provider.url + "/v1", api_key="key")
    agent = framework.Agent(client=client, name="helper")
    assert await counted(lambda: agent.run("hi")) >= 200
    for name in ("_user_disabled", "_enable_instrumentation"):
        monkeypatch.setattr(settings := observability.OBSERVABILITY_SETTINGS, name, getattr(settings, name))
    observability.disable_instrumentation()
    assert await counted(lambda: agent.run("hi")) == 100
    assert collector.tree()[-1] == "invoke_agent helper > chat m > attempt"


async def test_pydantic_ai(counted, provider, collector):
    """Its spans are off unless asked for; with them off, the agent still has a span, which is ours."""
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=provider.url + "/v1", api_key="key"))
    agent = pydantic_ai.Agent(model, name="helper")
    pydantic_ai.Agent.instrument_all()
    try:
        assert await counted(lambda: agent.run("hi")) == 200
    finally:
        pydantic_ai.Agent.instrument_all(False)
    assert await counted(lambda: agent.run("hi")) == 100
    assert collector.tree()[-1] == "invoke_agent helper > chat m > attempt"
