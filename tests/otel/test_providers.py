import os
import subprocess
import sys
import textwrap

import pytest

import everycall
from everycall.otel import Exporter
from tests.support.provider import Raw, unused_url

CALL = """
import everycall, everycall._recording.pipeline
everycall._recording.pipeline.OBSERVER_WAIT_S = 60.0
everycall._recording.pipeline.STORE_WAIT_S = 120.0

def call(model="m"):
    with everycall.attempt(model=model, provider="p") as attempt:
        attempt.report(usage=everycall.Usage(3, 1))
"""
GLOBAL_PROVIDER = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider, export

provider = TracerProvider(resource=Resource({"service.name": "theirs"}))
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""
PATIENT = "import everycall.otel._environment as e; e.CLOSE_S = 60.0\n"


def one_call(**options):
    with everycall.record(observers=[Exporter(**options)]), everycall.attempt(model="m", provider="p"):
        pass


@pytest.fixture
def run(tmp_path):
    def run(*sources, **variables):
        (tmp_path / "app.py").write_text("".join(map(textwrap.dedent, sources)))
        words = [sys.executable, "-m", "everycall", "run", "--observer", "otel", "app.py"]
        env = os.environ | variables
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    return run


def test_run_obeys_the_standard_variables(run, collector):
    """Endpoint, headers and resource are the environment's, and the global provider stays unset."""
    done = run(
        CALL,
        PATIENT,
        "call(); from opentelemetry import trace; print(type(trace.get_tracer_provider()).__name__)",
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="team=support",
        OTEL_EXPORTER_OTLP_HEADERS="x-tenant=acme",
    )
    assert done.stdout == "ProxyTracerProvider\n", done.stderr
    assert collector.tree() == ["chat m", "chat m > attempt"]
    assert {"service.name": "shop", "team": "support"}.items() <= collector.spans[0].resource.items()
    assert {request.headers["x-tenant"] for request in collector.server.requests} == {"acme"}


@pytest.mark.parametrize("ending", ["", "provider.shutdown()"], ids=["at exit", "by hand"])
def test_the_applications_provider_gets_the_last_call(run, collector, ending):
    """It is used though set after start-up, and is shut down only once our spans have reached it."""
    source = "with trace.get_tracer('app').start_as_current_span('request'): call()\n"
    done = run(CALL, PATIENT, GLOBAL_PROVIDER, source, ending)
    assert done.returncode == 0, done.stderr
    assert collector.tree() == ["request", "request > chat m", "request > chat m > attempt"]
    assert {span.resource["service.name"] for span in collector.spans} == {"theirs"}


def test_a_forked_child_sends_only_its_own(run, collector):
    """No span or token of the parent is sent twice, and the child's call stays under the open step."""
    source = """
        import multiprocessing
        from everycall._runtime.context import current_context

        with everycall.step("work"):
            call("parent")
            current_context().listeners()[0].flush()
            child = multiprocessing.get_context("fork").Process(target=call, args=["child"])
            child.start()
            child.join()
    """
    done = run(CALL, PATIENT, source)
    assert [path for path in collector.tree() if "attempt" not in path] == [
        "work",
        "work > chat parent",
        "work > chat child",
    ], done.stderr
    assert [count for _, count in collector.points("inference.usage.input_tokens")] == [3, 3]


@pytest.mark.parametrize("trouble", ["down", "silent"])
def test_a_dead_collector_costs_only_the_spans(run, collector, trouble):
    """The exit does not wait for the exporter's time limit, keeps the status, and reports the loss."""
    collector.server.default = Raw(b"", hold=True)
    endpoint = unused_url() if trouble == "down" else collector.server.url
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT": "1000"}
    done = run(CALL, "call(); raise SystemExit(7)", **variables)
    assert done.returncode == 7
    assert "everycall lost 2 of 2 spans" in done.stderr and "1 call, 1 attempt" in done.stderr


NO_MORE_THREADS = """
import threading
from everycall._runtime import native

def refuse(*_):
    raise RuntimeError("can't create new thread at interpreter shutdown")

def start_no_more_threads():
    threading.Thread.start = native._thread.start_new_thread = refuse
"""


@pytest.mark.parametrize(
    "source",
    [
        "start_no_more_threads(); call(); call()",
        "call(); current_context().listeners()[0].flush(); start_no_more_threads(); call()",
    ],
    ids=["before the first span", "after it"],
)
def test_spans_and_metrics_arrive_where_no_thread_can_start(run, collector, source):
    """Python 3.12 starts none in its exit callbacks, where `everycall run` ends the recording."""
    context = "from everycall._runtime.context import current_context\n"
    done = run(CALL, PATIENT, NO_MORE_THREADS, context, source)
    assert sorted(collector.tree()) == ["chat m"] * 2 + ["chat m > attempt"] * 2, done.stderr
    assert [count for _, count in collector.points("inference.usage.input_tokens")] == [6]


def test_a_silent_collector_does_not_hold_an_exit_without_threads(run, collector):
    """The exporter's own time limit is far past this test's."""
    collector.server.default = Raw(b"", hold=True)
    done = run(CALL, NO_MORE_THREADS, "start_no_more_threads(); call()", OTEL_EXPORTER_OTLP_TIMEOUT="1000")
    assert "everycall lost 2 of 2 spans and the latest metrics" in done.stderr


def test_a_refusal_is_reported(collector, caplog):
    """A collector that answers, but takes nothing, is a loss too."""
    collector.server.default = Raw(b"", status=401)
    one_call()
    assert "lost 2 of 2 spans and the latest metrics" in caplog.text


@pytest.mark.parametrize(
    ("variables", "paths"),
    [
        ({}, {"/v1/traces", "/v1/metrics"}),
        ({"OTEL_SDK_DISABLED": "TRUE"}, set()),
        ({"OTEL_TRACES_EXPORTER": "none"}, {"/v1/metrics"}),
        ({"OTEL_METRICS_EXPORTER": "none"}, {"/v1/traces"}),
    ],
)
def test_each_signal_can_be_switched_off(collector, monkeypatch, caplog, variables, paths):
    """What is switched off is neither sent nor reported as lost."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    one_call()
    assert {request.path for request in collector.server.requests} == paths
    assert not caplog.records


def test_the_console_exporter(run, collector):
    """It prints the spans, and nothing is sent."""
    done = run(CALL, PATIENT, "call()", OTEL_TRACES_EXPORTER="console", OTEL_METRICS_EXPORTER="none")
    assert '"name": "chat m"' in done.stdout and not collector.server.requests


def test_a_signal_with_no_destination_is_not_sent_to_the_default(collector, monkeypatch):
    """Someone who names only a traces endpoint gets no metrics exporter aimed elsewhere."""
    built = []
    monkeypatch.setattr("everycall.otel._environment.OwnProviders.meter_provider", lambda *_: built.append(1))
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.server.url + "/v1/traces")
    one_call()
    assert len(collector.spans) == 2 and not built


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon", "http/protobuf or grpc"),
        ("OTEL_TRACES_EXPORTER", "nowhere", "Choose otlp, console or none"),
    ],
)
def test_a_bad_variable_raises_at_the_start(monkeypatch, name, value, said):
    """The error names the cure."""
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=said):
        Exporter()


def test_bad_arguments_raise_at_the_start():
    """A URL is not a provider, and the text "false" does not switch content on."""
    with pytest.raises(TypeError, match="tracer_provider"):
        Exporter("http://collector")
    with pytest.raises(TypeError, match="content"):
        Exporter(content="false")


def test_nothing_stays_patched():
    """The hook on the SDK's shutdown goes with the recording, or with an exporter that was never used."""
    from opentelemetry.sdk.trace import TracerProvider

    before = vars(TracerProvider)["shutdown"]
    one_call()
    assert vars(TracerProvider)["shutdown"] is before
    Exporter()
    assert vars(TracerProvider)["shutdown"] is before
