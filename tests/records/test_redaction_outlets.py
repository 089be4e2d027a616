import json
import random

from click.testing import CliRunner
from openai import OpenAI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import everycall
from everycall._cli import main
from everycall.otel import Exporter
from tests.records.secret_files import KINDS, TUNING, sample
from tests.support.provider import Answer, ToolCall


def test_no_outlet_gets_a_secret_from_a_tools_arguments_or_result(provider, tmp_path):
    """Not the store's file, the HTML report or OpenTelemetry. Each still gets the code around it."""
    key = KINDS["openai"](random.Random(0))
    files = [sample(TUNING[name], 0) for name in (".env", "change.diff", "cat -n output", "settings.py")]
    text = f"keys:\n{key}\n" + "".join(file.text for file in files)
    secrets = [key, *(secret for file in files for secret in file.secrets)]
    provider.script(Answer(tool_calls=[ToolCall("write_file", {"content": text})]))
    spans, tracing = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    store, report = tmp_path / "runs.db", tmp_path / "run.html"

    with everycall.record(store, observers=[Exporter(tracer_provider=tracing, content=True)]) as run:
        with OpenAI(base_url=provider.url, api_key="k") as client:
            result = {"role": "tool", "tool_call_id": "c", "content": json.dumps({"stdout": text})}
            client.chat.completions.create(model="m", messages=[result])
    assert CliRunner().invoke(main, ["report", "--store", str(store), "-o", str(report)]).exit_code == 0

    outlets = {
        "store": "".join(path.read_text("latin-1") for path in tmp_path.glob("runs.db*")),
        "report": report.read_text("utf-8"),
        "spans": str([dict(span.attributes) for span in spans.get_finished_spans()]),
    }
    for name, kept in outlets.items():
        assert "api_key = load_api_key_from_env_v2()" in kept, name
        assert [secret for secret in secrets if secret in kept] == [], name
    assert "DB_PASSWORD=[redacted]\n" in json.loads(run.attempts[0].tool_calls[0].arguments)["content"]
