"""What a tool step keeps of its arguments and result. LangChain's tools stand for all."""

import base64
import datetime
import gc
import json
import weakref
from dataclasses import dataclass, field
from typing import Annotated

import pytest

pytest.importorskip("langchain_core")

import pydantic
from langchain_core.tools import InjectedToolArg, tool
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import everycall
from everycall._runtime.snapshots import MAX_CHARS
from everycall.otel import Exporter

KEY = "sk-proj-A1b2C3d4E5f6G7h8I9j0K1l2M3n4"


@tool
def echo(value):
    """Gives back what it gets."""
    return value


def step_of(value, **options):
    with everycall.record(**options) as run:
        assert echo.invoke({"value": value}) is value
    (step,) = run.steps
    return step


def test_a_text_is_kept_as_it_is_and_any_other_value_as_json():
    @dataclass(slots=True)
    class Place:
        name: str
        hidden: str = field(repr=False)

    class Visit(pydantic.BaseModel):
        place: object
        on: datetime.date
        pin: pydantic.SecretStr

    visit = Visit(place=Place("Oslo", "no"), on=datetime.date(2030, 1, 2), pin="1234")
    step = step_of("Rain")
    assert (step.arguments, step.result) == ('{"value":"Rain"}', "Rain")
    assert json.loads(step_of([visit, b"abc", float("nan"), {1: None}, 10**400]).result) == [
        {"place": {"name": "Oslo"}, "on": "2030-01-02", "pin": "<SecretStr>"},
        *("<3 bytes>", "nan", {"1": None}, "<int>"),
    ]


def test_it_is_redacted():
    given = {"note": f"Use {KEY}, Alice", "password": "correct-horse-9"}
    step = step_of(given, redact=lambda text: text.replace("Alice", "NAME"))
    for text in (step.arguments, step.result):
        assert "NAME" in text and not any(secret in text for secret in (KEY, "Alice", "horse"))


def test_a_cut_leaves_no_half_of_a_secret():
    """Wherever the cut falls in a phrase that the user's function would have removed whole."""
    for shift in range(12):
        step = step_of(
            "." * shift + "Alice Smith " * 3000, redact=lambda text: text.replace("Alice Smith", "-")
        )
        assert step.result.endswith("…") and set(step.result) <= set(".- …")


def test_it_is_dropped_without_content():
    step = step_of("Rain", content=False)
    assert (step.arguments, step.result) == (None, None)


def test_it_is_bounded_and_stays_json():
    loop = []
    loop += [loop, loop]
    long = "Rain and wind. " * 100_000
    for value in (list(range(100_000)), [long] * 100, {long: long}, loop):
        result = step_of(value).result
        assert len(result) < 1.1 * MAX_CHARS and "…" in str(json.loads(result))
    picture = base64.b64encode(bytes(range(256)) * 300).decode()
    kept = json.loads(step_of({"text": long, "data": picture, "path": "a.txt"}).result)
    assert (kept["data"], kept["path"]) == ("<102,400 characters of base64>", "a.txt")


def test_the_users_objects_are_neither_used_nor_held():
    class Cursor:
        def __str__(self):
            pytest.fail("It was printed")

    rows, cursor, items = iter([1, 2]), Cursor(), ["before"]
    collected = weakref.ref(cursor)
    results = [[rows, cursor, items]]

    @tool
    def query():
        """Queries."""
        return results.pop()

    with everycall.record() as run:
        query.invoke({})
        items.append("after")
        del cursor
        gc.collect()
        assert collected() is None
    assert list(rows) == [1, 2]
    assert json.loads(run.steps[0].result) == ["<list_iterator>", "<Cursor>", ["before"]]


def test_injected_arguments_and_the_envelope_are_left_out():
    @tool
    def find(city: str, user: Annotated[str, InjectedToolArg]):
        """Finds."""
        return "Found"

    with everycall.record() as run:
        find.invoke(
            {"type": "tool_call", "id": "1", "name": "find", "args": {"city": "Oslo", "user": "alice"}}
        )
    assert (run.steps[0].arguments, run.steps[0].result) == ('{"city":"Oslo"}', "Found")


def test_it_is_stored(tmp_path):
    step = step_of("odd \0 \ud83d", store=tmp_path / "runs.db")
    with everycall.open_store(tmp_path / "runs.db") as store:
        assert list(store.steps()) == [step]
    assert step.result == "odd \0 \ud83d"


@pytest.mark.parametrize("content", [False, True])
def test_it_is_exported_only_as_content(content):
    tracer_provider, spans = TracerProvider(), InMemorySpanExporter()
    tracer_provider.add_span_processor(SimpleSpanProcessor(spans))
    step_of("Rain", observers=[Exporter(tracer_provider, content=content)])
    (span,) = spans.get_finished_spans()
    sent = [span.attributes.get(f"gen_ai.tool.call.{name}") for name in ("arguments", "result")]
    assert sent == (['{"value":"Rain"}', "Rain"] if content else [None, None])
