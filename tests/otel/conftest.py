import pytest


@pytest.fixture(autouse=True)
def collector(make_provider, monkeypatch):
    """Where the standard variables point, for every test: the default endpoint is never used."""
    pytest.importorskip("opentelemetry.exporter.otlp.proto.http")
    from tests.otel.collector import Collector

    server = make_provider()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    return Collector(server)


@pytest.fixture(autouse=True)
def patient(collector, monkeypatch):
    """The waits at the end of a recording are short, and these tests may share a busy machine."""
    monkeypatch.setattr("everycall.otel._environment.CLOSE_S", 60.0)
    monkeypatch.setattr("everycall._recording.pipeline.OBSERVER_WAIT_S", 60.0)
    monkeypatch.setattr("everycall._recording.pipeline.STORE_WAIT_S", 120.0)


@pytest.fixture
def ask(provider):
    from openai import OpenAI

    with OpenAI(base_url=provider.url + "/v1", api_key="key") as client:

        def ask(messages=({"role": "user", "content": "hi"},), model="gpt-4o-mini", **options):
            return client.chat.completions.create(model=model, messages=list(messages), **options)

        ask.client = client
        yield ask
