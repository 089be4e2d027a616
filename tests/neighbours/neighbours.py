"""Libraries that patch what we patch.

Each starts as its manual says, and yields a function that gives what it saw.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def nothing():
    yield lambda: None


@contextmanager
def sentry():
    import sentry_sdk
    from sentry_sdk.transport import Transport

    errors = []

    class Kept(Transport):
        def capture_envelope(self, envelope):
            errors.extend(item.payload.json["exception"] for item in envelope.items if item.type == "event")

    # Only the integrations of what the program uses, since the others import their frameworks.
    from sentry_sdk.integrations.httpx import HttpxIntegration
    from sentry_sdk.integrations.openai import OpenAIIntegration

    sentry_sdk.init(
        dsn="http://key@127.0.0.1:9/1",
        transport=Kept,
        traces_sample_rate=1.0,
        auto_enabling_integrations=False,
        integrations=[HttpxIntegration(), OpenAIIntegration()],
    )
    yield lambda: sorted({error["values"][-1]["type"] for error in errors})


@contextmanager
def opentelemetry():
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.instrumentation.requests import RequestsInstrumentor
    from opentelemetry.instrumentation.threading import ThreadingInstrumentor
    from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    kinds = (ThreadingInstrumentor, HTTPXClientInstrumentor, RequestsInstrumentor, URLLib3Instrumentor)
    for kind in kinds:
        kind().instrument(tracer_provider=provider)
    with provider.get_tracer("program").start_as_current_span("job"):
        yield lambda: sorted((span.name, span.parent is not None) for span in exporter.get_finished_spans())
    for kind in kinds:
        kind().uninstrument()


@contextmanager
def ddtrace():
    sys.path.append(os.environ["DDTRACE_FOLDER"])
    import ddtrace
    from ddtrace.trace import TraceFilter, tracer

    spans = []

    class Kept(TraceFilter):
        def process_trace(self, trace):
            spans.extend(span.name for span in trace)

    ddtrace.patch(asyncio=True, futures=True, httpx=True, openai=True, requests=True, urllib3=True)
    tracer.configure(trace_processors=[Kept()])
    yield lambda: sorted(spans)


@contextmanager
def gevent():
    sys.modules["trio"] = None  # httpcore imports trio where it can, and trio refuses gevent's `select`.
    from gevent import monkey

    monkey.patch_all()
    yield lambda: monkey.is_module_patched("threading")


@contextmanager
def eventlet():
    sys.modules["trio"] = None
    import eventlet

    eventlet.monkey_patch()
    yield lambda: eventlet.patcher.is_monkey_patched("thread")


@contextmanager
def trio():
    import trio

    yield lambda: trio.__name__


@contextmanager
def freezegun():
    import datetime

    import freezegun

    with freezegun.freeze_time("2024-01-01", real_asyncio=True):
        yield lambda: datetime.date.today().isoformat()


@contextmanager
def coverage():
    import coverage

    work = os.path.join(os.path.dirname(__file__), "work.py")
    measure = coverage.Coverage(data_file=None, include=[work], config_file=False)

    def lines_run():
        lines = measure.get_data().lines(work)
        if sys.version_info >= (3, 12):
            return sorted(lines)
        # Once a task has caught its cancellation, Python 3.11 makes a tracer miss lines and mix up files.
        source = Path(work).read_text()
        cancelled_at = source.count("\n", 0, source.index('"alate"'))
        return sorted(line for line in measure.analysis2(work)[1] if line in lines and line < cancelled_at)

    with measure.collect():
        yield lines_run
