"""One contender's process for overhead.py: it runs rounds on command, and reports CPU seconds.

Each contender is a function that sets up once and returns a context manager for one round. Leaving that
flushes; `recorded()` then says how many calls it saw in the round.
"""

import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import time

import overhead_work

os.environ.update(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only", DO_NOT_TRACK="1")
COUNT_WHOLE_ATTEMPTS = """
import sys, everycall
print(sum(bool(a.text and a.messages and a.cost_usd) for a in everycall.open_store(sys.argv[1]).attempts()))
"""


def bare():
    return contextlib.nullcontext, None


def everycall():
    from everycall import record

    folder = tempfile.TemporaryDirectory()

    def scope():
        return record(os.path.join(folder.name, "runs.db"))

    def recorded():
        # In a process of its own, since reading would leave this one's heap unlike a recorder's.
        path = os.path.join(folder.name, "runs.db")
        whole = int(subprocess.check_output([sys.executable, "-c", COUNT_WHOLE_ATTEMPTS, path]))
        os.remove(path)
        return whole

    return scope, recorded


def _peer(set_up):
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Nowhere(SpanExporter):
        calls = 0

        def export(self, spans):
            self.calls += sum(span.parent is None for span in spans)
            return SpanExportResult.SUCCESS

    # One peer warns of every attribute past the span's limit, and should not pay for printing that.
    logging.disable(logging.WARNING)
    nowhere = Nowhere()
    flush = set_up(nowhere, lambda: BatchSpanProcessor(nowhere))

    @contextlib.contextmanager
    def scope():
        nowhere.calls = 0
        yield
        flush()

    return scope, lambda: nowhere.calls


def _instrumentor(kind):
    def set_up(_, processor):
        from opentelemetry.sdk.trace import TracerProvider

        provider = TracerProvider()
        provider.add_span_processor(processor())
        kind().instrument(tracer_provider=provider)
        return provider.force_flush

    return _peer(set_up)


def opentelemetry():
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    return _instrumentor(OpenAIInstrumentor)


def openinference():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _instrumentor(OpenAIInstrumentor)


def langfuse():
    def set_up(nowhere, _):
        import langfuse.openai

        keys = {"public_key": "pk", "secret_key": "sk", "base_url": "http://127.0.0.1:1"}
        return langfuse.Langfuse(**keys, span_exporter=nowhere).flush

    return _peer(set_up)


def logfire():
    def set_up(_, processor):
        import logfire

        logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[processor()])
        logfire.instrument_openai()
        return logfire.force_flush

    return _peer(set_up)


def main(name):
    scope, recorded = globals()[name]()
    works = {}
    for line in sys.stdin:
        work, turns, calls = line.split()
        run = works.get(work) or works.setdefault(work, getattr(overhead_work, work)())
        process, thread = time.process_time(), time.thread_time()
        with scope():
            for _ in range(int(turns)):
                print(flush=True)
                sys.stdin.readline()
                run(int(calls))
            print(flush=True)
            sys.stdin.readline()
        spent = {"process": time.process_time() - process, "thread": time.thread_time() - thread}
        print(json.dumps(spent | {"recorded": recorded and recorded()}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
