"""Exports a run to a real Phoenix, reads the spans back, and compares them with the records.

    python -m benchmarks.phoenix_spans [--url http://127.0.0.1:6006]

docs/reliability.md says how to start Phoenix. The run has retries, streams, tool calls, steps and a fallback.
It also checks what Phoenix makes of our attributes: each span's kind, model, tokens and messages.
"""

import argparse
import json
import sys
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from urllib.error import HTTPError
from urllib.request import urlopen

from openai import BadRequestError, OpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import everycall
from everycall import Fallback, Leg
from everycall.otel import Exporter
from tests.support.provider import Answer, Drop, Failure, Provider, ToolCall, Usage

MODEL = "gpt-4o-mini"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
KINDS = {"agent": "AGENT", "tool": "TOOL"}
WAIT_S = 120


def agent(provider):
    client = OpenAI(base_url=f"{provider.url}/v1", api_key="phoenix-test-key")
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Is it cold in Tromsø?"},
    ]

    def ask(client=client, model=MODEL, **options):
        return client.chat.completions.create(model=model, messages=history, tools=TOOLS, **options)

    with everycall.turn("session-1"), everycall.step("forecaster", kind="agent", customer="7"):
        wanted = Answer(
            tool_calls=[ToolCall("weather", {"city": "Tromsø"})],
            usage=Usage(120, 9, cache_read=100),
        )
        provider.script(Failure(429), Drop(), wanted)
        message = ask().choices[0].message
        with everycall.step("weather", kind="tool"):
            result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "-12 °C"}
            history += [message.model_dump(exclude_none=True), result]

        provider.script(Answer("Yes, it is cold.", usage=Usage(140, 30, reasoning=20)))
        list(ask(stream=True, stream_options={"include_usage": True}))

        llm = Fallback(Leg(client, model="gpt-4o"), Leg(client, model=MODEL), backoff_seconds=0)
        provider.script(Failure(503), Answer(error_after=0), Answer("Wear a hat.", always_usage=True))
        with everycall.step("advice"):
            list(llm.stream(lambda leg: ask(leg.client, leg.model, stream=True)))

        provider.script(Failure(400))
        with suppress(BadRequestError), everycall.step("translate", kind="tool"):
            ask()


def export(url, project):
    spans = TracerProvider(resource=Resource({"openinference.project.name": project}))
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces", timeout=WAIT_S)))
    with Provider() as provider:
        with everycall.record(observers=[Exporter(spans, MeterProvider(), content=True)]) as run:
            agent(provider)
    spans.shutdown()
    return run


def read_back(url, project, count):
    """Phoenix stores spans a moment after it accepts them, and has no such project until then."""
    spans, deadline = [], time.monotonic() + WAIT_S
    while len(spans) < count and time.monotonic() < deadline:
        time.sleep(1)
        with suppress(HTTPError), urlopen(f"{url}/v1/projects/{project}/spans?limit=1000") as reply:
            spans = json.load(reply)["data"]
    return spans


def id_of(span):
    """The id of the record that a span stands for."""
    found = span["attributes"]
    kind = next(kind for kind in ("attempt", "call", "step") if f"everycall.{kind}_id" in found)
    return kind, found[f"everycall.{kind}_id"]


def facts_of(span, by_span_id):
    """What Phoenix says of a span, by the names that the `expected_` functions use."""
    parent = by_span_id.get(span["parent_id"])
    return span["attributes"] | {
        "name": span["name"],
        "kind": span["span_kind"],
        "parent": parent and id_of(parent),
        "is_error": span["status_code"] == "ERROR",
        "start": datetime.fromisoformat(span["start_time"]).timestamp(),
        "end": datetime.fromisoformat(span["end_time"]).timestamp(),
        "events": [(event["name"], event["attributes"].get("leg")) for event in span["events"]],
    }


def expected_of_any(first, last, parent):
    return {
        "parent": parent,
        "start": first.started_at,
        "end": last.ended_at,
        "is_error": last.outcome == "error",
        "everycall.outcome": last.outcome,
        "everycall.run_id": last.run_id,
        # Phoenix sums these over a trace, so only a call may have them.
        "llm.token_count.prompt": None,
        "llm.token_count.completion": None,
    }


def expected_of_step(step):
    return expected_of_any(step, step, step.parent_id and ("step", step.parent_id)) | {
        "kind": KINDS.get(step.kind, "UNKNOWN"),
        "session.id": step.session_id,
        "everycall.attributes.customer": step.attributes.get("customer"),
    }


def expected_of_attempt(attempt):
    return expected_of_any(attempt, attempt, ("call", attempt.call_id)) | {
        "name": "attempt",
        "kind": "UNKNOWN",
        "http.request.resend_count": attempt.retry_count,
        "http.response.status_code": attempt.status,
        "everycall.model": attempt.model,
        "everycall.leg": attempt.leg,
    }


def expected_of_call(attempts, events):
    last, usages = attempts[-1], [each.usage for each in attempts if each.usage]
    costs = [each.cost_usd for each in attempts if each.cost_usd is not None]

    def tokens(name):
        counts = [count for usage in usages if (count := getattr(usage, name)) is not None]
        return sum(counts) if counts else None

    found = expected_of_any(attempts[0], last, ("step", last.step_id)) | {
        "name": f"chat {last.model}",
        "kind": "LLM",
        "events": [(f"everycall.fallback.{event.name}", event.leg) for event in events],
        "session.id": last.session_id,
        "everycall.attempts": len(attempts),
        "everycall.cost_usd": sum(costs) if costs else None,
        "llm.model_name": last.model,
        "llm.token_count.prompt": tokens("input_tokens"),
        "llm.token_count.completion": tokens("output_tokens"),
        "llm.token_count.prompt_details.cache_read": tokens("cache_read_tokens"),
        # Phoenix derives nothing from these two.
        "gen_ai.usage.cache_write.input_tokens": tokens("cache_write_tokens"),
        "gen_ai.usage.reasoning.output_tokens": tokens("reasoning_tokens"),
        "llm.output_messages.0.message.content": last.text,
    }
    for at, message in enumerate(last.messages):
        found[f"llm.input_messages.{at}.message.role"] = message["role"]
        found[f"llm.input_messages.{at}.message.content"] = message.get("content")
    for at, call in enumerate(last.tool_calls):
        prefix = f"llm.output_messages.0.message.tool_calls.{at}.tool_call"
        found[f"{prefix}.id"], found[f"{prefix}.function.name"] = call.id, call.name
        found[f"{prefix}.function.arguments"] = json.loads(call.arguments)
    return found


def expected_of(run):
    calls = defaultdict(list)
    for attempt in run.attempts:
        calls[attempt.call_id].append(attempt)
    found = {("step", step.id): expected_of_step(step) for step in run.steps}
    found |= {("attempt", attempt.id): expected_of_attempt(attempt) for attempt in run.attempts}
    for call_id, attempts in calls.items():
        events = [event for event in run.fallback_events if event.call_id == call_id]
        found["call", call_id] = expected_of_call(attempts, events)
    return found


def is_same(name, expected, found):
    if found is None or expected is None:
        return found is expected
    if name in ("start", "end"):
        return abs(expected - found) < 1e-5
    return expected == (json.loads(found) if isinstance(expected, dict) else found)


def compare(expected, spans):
    by_span_id = {span["context"]["span_id"]: span for span in spans}
    found = {id_of(span): facts_of(span, by_span_id) for span in spans}
    if len(spans) != len(expected) or found.keys() != expected.keys():
        yield f"{len(spans)} spans for {len(expected)} records; unmatched: {found.keys() ^ expected.keys()}"
    for key in found.keys() & expected.keys():
        for name, value in expected[key].items():
            if not is_same(name, value, found[key].get(name)):
                yield f"{found[key]['name']}: {name} is {found[key].get(name)!r}, not {value!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://127.0.0.1:6006")
    url, project = parser.parse_args().url, f"everycall-{uuid.uuid4().hex[:8]}"
    run = export(url, project)
    expected = expected_of(run)
    spans = read_back(url, project, len(expected))
    differences = list(compare(expected, spans))
    print(*differences, sep="\n", file=sys.stderr)
    print(
        f"{len(spans)} spans in the project {project}, for {len(run.steps)} steps, {run.totals.calls} calls, "
        f"{len(run.attempts)} attempts and {len(run.fallback_events)} fallback events: "
        f"{len(differences)} of {sum(map(len, expected.values()))} values differ"
    )
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
