import json
import threading
from contextlib import suppress

import openai
import pytest

import everycall
from everycall._records.attempts import Choice, Encoded
from everycall.otel import Exporter
from tests.support.provider import Answer, Failure, ToolCall, Usage

sdk = pytest.importorskip("opentelemetry.sdk.trace")
from opentelemetry.sdk.trace.export import SimpleSpanProcessor  # noqa: E402
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter  # noqa: E402

SOON = {"retry-after-ms": "5"}


def exporting(**options):
    return everycall.record(observers=[Exporter(**options)])


def near(seconds):
    return pytest.approx(seconds, rel=0, abs=1e-5)


@pytest.fixture
def memory():
    """A provider, and a function that gives the spans that it has finished."""
    provider, kept = sdk.TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    return provider, kept.get_finished_spans


def test_spans_match_the_records(collector, provider, ask):
    """One span a step, call and attempt, with the records' own times; usage is on the call alone."""
    usage = Usage(1000, 120, cache_read=900, reasoning=100)
    provider.script(Failure(429, headers=SOON), Failure(500, headers=SOON), Answer(usage=usage))
    with exporting() as run, everycall.turn(session_id="s1"), everycall.step("helper", kind="agent"):
        with everycall.step("search", kind="tool", tenant="acme"):
            ask(temperature=0.5, max_tokens=7)

    call = "turn > invoke_agent helper > execute_tool search > chat gpt-4o-mini"
    assert collector.tree()[3:] == [call, *[f"{call} > attempt"] * 3]
    *steps, chat = collector.spans[:4]
    attempts = collector.spans[4:]
    for span, record in zip([*steps, *attempts], [*run.steps, *run.attempts], strict=True):
        assert (span.start, span.end) == (near(record.started_at), near(record.ended_at))
        assert span.failed == (record.outcome == "error")
    assert (chat.start, chat.end, chat.failed) == (attempts[0].start, attempts[2].end, False)
    assert [
        (each.attributes["http.request.resend_count"], each.attributes["http.response.status_code"])
        for each in attempts
    ] == [(0, 429), (1, 500), (2, 200)]
    last = run.attempts[-1]
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": last.provider,
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.response.model": last.response_model,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 7,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.conversation.id": "s1",
        "gen_ai.usage.cache_read.input_tokens": 900,
        "gen_ai.usage.reasoning.output_tokens": 100,
        "everycall.call_id": last.call_id,
        "everycall.cost_usd": last.cost_usd,
        "everycall.attributes.tenant": "acme",
    }.items() <= chat.attributes.items()
    assert collector.summed("gen_ai.usage.input_tokens") == 1000
    assert collector.summed("gen_ai.usage.output_tokens") == 120


def test_metrics_match_the_records(collector, provider, ask):
    """Times run from a call's first attempt; what was not reported, or was injected, adds no tokens."""
    provider.script(Failure(429, headers=SOON), Answer(usage=Usage(30, 4)), Answer(usage=None))
    with exporting() as run:
        list(ask(stream=True, stream_options={"include_usage": True}))
        ask(model="silent")
        ask.client.embeddings.create(model="vectors", input="hi")
    refused, streamed, _, embedded = run.attempts

    def sums(name):
        return {labels["gen_ai.request.model"]: value for labels, value in collector.points(name)}

    waited = streamed.started_at - refused.started_at
    assert sums("inference.usage.input_tokens") == {"gpt-4o-mini": 30}
    assert sums("inference.usage.output_tokens") == {"gpt-4o-mini": 4}
    assert sums("inference.duration")["gpt-4o-mini"] == near(waited + streamed.duration_s)
    assert sums("inference.time_to_first_chunk") == {"gpt-4o-mini": near(waited + streamed.first_chunk_s)}
    assert sums("embeddings.operation.input_tokens") == {"vectors": embedded.usage.input_tokens}
    assert not [name for name in collector.named("chat silent")[0].attributes if "gen_ai.usage" in name]
    assert collector.named("embeddings vectors")


def test_a_call_is_sent_on_success_or_when_its_step_or_run_ends(provider, ask, memory):
    """A failure may yet be retried, so its span waits, and still ends at its last attempt's time."""
    tracer_provider, finished = memory

    def calls():
        run.flush()
        return [span.name for span in finished() if span.name.startswith("chat")]

    provider.script("fine", Failure(400), Failure(400))
    with exporting(tracer_provider=tracer_provider) as run:
        with everycall.step("work"):
            ask(model="good")
            with suppress(openai.BadRequestError):
                ask(model="bad")
            assert calls() == ["chat good"]
        with suppress(openai.BadRequestError):
            ask(model="loose")
        assert calls() == ["chat good", "chat bad"]
    loose = finished()[-1]
    assert (loose.name, loose.status.is_ok) == ("chat loose", False)
    assert loose.end_time / 1e9 == near(run.attempts[-1].ended_at)


def test_a_stream_that_outlives_its_step(collector, ask):
    """It stays under that step, and one that is never read is sent as abandoned."""
    with exporting():
        with everycall.step("open"):
            read, unread = ask(stream=True), ask(stream=True)
        list(read)
    unread.close()
    assert collector.tree().count("open > chat gpt-4o-mini > attempt") == 2
    assert [span.attributes["everycall.outcome"] for span in collector.named("chat")] == ["ok", "abandoned"]


def test_the_nearer_of_step_and_application_span_is_the_parent(ask, memory):
    """Where the application's span is nearer, the step is kept as a link."""
    tracer_provider, finished = memory
    tracer = tracer_provider.get_tracer("app")
    with exporting(tracer_provider=tracer_provider), tracer.start_as_current_span("request"):
        with everycall.step("work"):
            ask(model="a")
            with tracer.start_as_current_span("inner"):
                ask(model="b")
    spans = {span.name: span for span in finished()}
    for child, parent in {"work": "request", "chat a": "work", "chat b": "inner"}.items():
        assert spans[child].parent.span_id == spans[parent].context.span_id
    assert [link.context.span_id for link in spans["chat b"].links] == [spans["work"].context.span_id]
    assert len({span.context.trace_id for span in finished()}) == 1


def test_a_trace_that_the_application_dropped_stays_dropped(collector, ask):
    """No orphans are sent for it, but its tokens are still counted."""
    tracer = sdk.TracerProvider(sdk.sampling.ALWAYS_OFF, shutdown_on_exit=False).get_tracer("app")
    with exporting(), tracer.start_as_current_span("request"), everycall.step("work"):
        ask()
    assert collector.spans == []
    assert collector.points("inference.usage.input_tokens")


def test_fallback_events_are_on_their_call(collector, provider, ask):
    """All legs of a call share one span, named for the model that answered, up to the recovery."""
    legs = [everycall.Leg(ask.client, model=model) for model in ("big", "small")]
    llm = everycall.Fallback(*legs, max_attempts=1, cooldown_seconds=1e-6, name="llm")
    provider.script(Failure(503, message="MARKER"))
    with exporting() as run:
        for _ in range(2):
            llm.call(lambda leg: leg.client.chat.completions.create(model=leg.model, messages=[]))
        llm.call(lambda leg: "no request")
    moved, back, plain = (span for span in collector.spans if span.name != "attempt")
    assert (moved.name, back.name, plain.name) == ("chat small", "chat big", "fallback llm")
    events = [*moved.events, *back.events, *plain.events]
    assert [name for name, _ in events] == [f"everycall.fallback.{each.name}" for each in run.fallback_events]
    assert dict(moved.events)["everycall.fallback.degrade"]["reason"] == "exhausted"
    assert back.events[-1][0] == "everycall.fallback.recover"
    assert "MARKER" not in str(collector.spans)


@pytest.mark.parametrize("content", [False, True])
def test_content_is_sent_only_if_asked_for(collector, provider, ask, content):
    """That covers prompts, replies, tool arguments and error text. A key is never sent."""
    key = "sk-proj-A1b2C3d4E5f6G7h8I9j0"
    provider.script(
        Answer("REPLY", tool_calls=[ToolCall("add", {"a": "ARGUMENT"})]), Failure(400, message="WHY")
    )
    with exporting(content=content):
        ask([{"role": "user", "content": f"PROMPT {key}"}], tools=[{"function": {"name": "TOOL"}}])
        with suppress(openai.BadRequestError), everycall.step("work"):
            ask()
    sent = b"".join(request.body for request in collector.server.requests)
    assert [marker in sent for marker in (b"PROMPT", b"REPLY", b"ARGUMENT", b"TOOL", b"WHY")] == [content] * 5
    assert key.encode() not in sent
    if content:
        [message] = json.loads(collector.spans[0].attributes["gen_ai.output.messages"])
        assert (message["role"], message["finish_reason"]) == ("assistant", "tool_calls")
        assert [part["type"] for part in message["parts"]] == ["text", "tool_call"]


def test_the_whole_conversation_is_sent_as_it_was_written(memory):
    """Arguments keep their digits, a long one stays JSON, and each kind of part and each choice is there."""
    tracer_provider, finished = memory
    use = b'{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"f","input":%s}]}'
    messages = (use % b'{"price":1.50}', use % json.dumps({"code": "x" * 40_000}).encode())
    exporter = Exporter(tracer_provider, content=True)
    exporter.post_attempt(
        everycall.Attempt(
            id="a",
            call_id="c",
            run_id="r",
            started_at=1.0,
            outcome="ok",
            api="anthropic.messages",
            response_id="msg_1",
            reasoning="Hm.",
            refusal="No.",
            server_tool_calls=(everycall.ToolCall("s", "search", "{"),),
            other_choices=(Choice(text="Yes.", finish_reason="length"),),
            encoded=Encoded(messages, params=b'{"top_k":5}'),
        )
    )
    exporter.close()
    sent = finished()[-1].attributes
    assert (sent["gen_ai.response.id"], sent["gen_ai.request.top_k"]) == ("msg_1", 5)
    assert '"arguments":{"price":1.50}' in sent["gen_ai.input.messages"]
    assert json.loads(sent["gen_ai.input.messages"])[1]["parts"][0]["arguments"]["code"].endswith("x…")
    first, second = json.loads(sent["gen_ai.output.messages"])
    assert [part["type"] for part in first["parts"]] == ["reasoning", "server_tool_call", "refusal"]
    assert (second["parts"], second["finish_reason"]) == ([{"type": "text", "content": "Yes."}], "length")


def test_a_long_history_costs_no_attribute(collector, ask):
    """Under the default limits, ids, model and usage survive 200 messages and 200 step attributes."""
    history = [{"role": "user", "content": f"{number} " + "x" * 1000} for number in range(200)]
    with exporting(content=True), everycall.step("work", **{f"a{number}": number for number in range(200)}):
        ask(history[:1])
        ask(history)
    short, long = collector.named("chat")
    assert long.attributes.keys() == short.attributes.keys() and not long.dropped
    assert {
        "everycall.call_id",
        "gen_ai.request.model",
        "gen_ai.usage.input_tokens",
    } <= long.attributes.keys()
    kept = json.loads(long.attributes["gen_ai.input.messages"])
    assert 1 < len(kept) < 200 and kept[-1]["parts"][0]["content"].startswith("199 ")


def test_odd_values_do_not_cost_the_batch(collector):
    """Protobuf refuses lone surrogates and huge numbers, so they are made to fit."""
    with exporting(content=True), everycall.step("cut \ud83d", huge=2**64 - 1, nested={"a": [1]}, flag=True):
        with everycall.attempt(model="local \ud83d", provider="me") as attempt:
            attempt.report(text="\ud83d")
    assert collector.tree()[1] == "cut ? > chat local ?"
    own = {name.split(".")[-1]: value for name, value in collector.spans[0].attributes.items()}
    assert (own["huge"], own["nested"], own["flag"]) == (str(2**64 - 1), '{"a":[1]}', True)


def test_one_exporter_serves_many_recordings(collector, provider, ask):
    """The end of one neither ends another's spans nor stops later ones, and leaves no thread behind."""
    exporter, before = Exporter(), set(threading.enumerate())

    def short():
        with everycall.record(observers=[exporter]), everycall.step("short"):
            pass

    with everycall.record(observers=[exporter]) as run, everycall.step("long"):
        run.flush()
        with everycall.record(observers=[exporter]):
            pass
        ask()
    short()
    assert collector.tree() == [
        "long",
        "long > chat gpt-4o-mini",
        "long > chat gpt-4o-mini > attempt",
        "short",
    ]
    assert collector.spans[0].end == near(run.steps[0].ended_at)
    assert not [each.name for each in set(threading.enumerate()) - before if each.name.startswith("Otel")]


def test_held_calls_are_bounded(memory, monkeypatch):
    """Failures outside any step are sent early once too many, or too old, and none is lost."""
    monkeypatch.setattr("everycall.otel._spans.MAX_HELD_CALLS", 5)
    tracer_provider, finished = memory
    exporter = Exporter(tracer_provider)

    def fail(number, at):
        ids = {"id": str(number), "call_id": str(number), "run_id": "r"}
        exporter.post_attempt(everycall.Attempt(**ids, started_at=at, ended_at=at, outcome="error"))
        return len(finished()) // 2

    assert [fail(number, 1.0) for number in range(8)] == [0, 0, 0, 0, 0, 1, 2, 3]
    assert fail(8, 3600.0) == 8
    exporter.close()
    assert len(finished()) == 18
