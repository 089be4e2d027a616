"""What is written is what is read, on both databases."""

import gc
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import fields, replace

from everycall._records.attempts import Attempt, Choice, Encoded, ReplyBlock, ToolCall, Usage
from everycall._records.events import EVENT_TYPES
from everycall._records.runs import Run
from everycall._records.totals import total
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries
from everycall._store.store import open_store
from tests.store import samples
from tests.store.samples import EPOCH, attempt, event, message, sql, started, step, write, writing

AWKWARD = [
    "a\0b",
    "\ud800",
    "\ud83d\ude00",
    "\U0001f600",
    "\ufffd",
    "",
    "'; DROP TABLE x; -- %s ?",
    "\\u0000",
    "12",
]


def with_text(record, text):
    """The record with this text in every field that can hold any."""
    names = [field.name for field in fields(record) if field.type in (str, str | None)]
    keep = {"id", "run_id", "outcome"} | ({"name"} if hasattr(record, "at") else set())
    return replace(record, **{name: text for name in names if name not in keep})


def test_every_field_reads_back(where):
    """Each field of each kind of record reads back equal and of its type, set or unset."""
    numbers = {int: 3, float: 0.1 + 0.2, bool: True}
    full = attempt(
        1,
        tool_calls=(ToolCall("1", "add", '{"a": 1'), ToolCall(None, "stop", None)),
        server_tool_calls=(ToolCall("2", "web_search", "{}"),),
        blocks=(ReplyBlock("reasoning", 0, 2, "reasoning", "rs_1", "c2ln", "{}"), ReplyBlock("text")),
        other_choices=(
            Choice(
                text="b", reasoning="hm", tool_calls=(ToolCall("3", "add", "{}"),), finish_reason="length"
            ),
            Choice(refusal="No."),
        ),
        usage=Usage(1, 2, 3, 4, 5),
        cost_source="stated",
        unpriced_fees=("web_search",),
        late_reply="merged",
        encoded=Encoded((message(1),), (b"{}", b"[]"), message(2, 5000), b'{"a":1}', b'{"retry-after":"2"}'),
    )
    full = replace(full, encoded=replace(full.encoded, system=(message(3), message(4))))
    for field in fields(full):
        value = next((v for kind, v in numbers.items() if field.type in (kind, kind | None)), None)
        if field.type in (str, str | None) and field.name != "run_id":
            value = f"the {field.name}"
        full = full if value is None else replace(full, **{field.name: value})
    bare = Attempt(id="bare", run_id="run", call_id="call", started_at=EPOCH, outcome="error")
    attempts = [full, bare, attempt(2, messages=(), usage=Usage())]
    steps = [step(1), with_text(step(2, encoded_attributes=b'{"k":[1]}'), "text")]
    events = [event(name) for name in EVENT_TYPES]
    write(where, [*attempts, *steps, *events], name="nightly")

    with open_store(where) as store:
        assert repr(list(store.attempts())) == repr(attempts)
        assert repr(list(store.steps())) == repr(steps)
        assert repr(list(store.fallback_events())) == repr(events)
        assert list(store.runs()) == [
            Run(
                id="run",
                name="nightly",
                started_at=EPOCH,
                ended_at=EPOCH + 60,
                outcome="ok",
                totals=total(attempts),
            )
        ]


def test_any_text_reads_back(where):
    """NUL, lone surrogates and SQL survive in every text field, and leave the views readable."""
    for number, text in enumerate(AWKWARD):
        run_id, raw = f"run{number}", text.encode("utf-8", "surrogatepass")
        content = Encoded((raw, b"\xff" + raw), (raw,), raw * 100, raw, raw)
        calls = (ToolCall(text, text, text),)
        reply = {"tool_calls": calls, "server_tool_calls": calls, "unpriced_fees": (text,)}
        reply["other_choices"] = (Choice(text=text, tool_calls=calls),)
        attempts = [
            with_text(attempt(1, run_id, encoded=content, **reply), text),
            attempt(2, run_id),
        ]
        steps = [with_text(step(1, run_id, encoded_attributes=raw), text)]
        events = [with_text(event(name, run_id), text) for name in EVENT_TYPES]
        write(where, [*attempts, *steps, *events], run_id, name=text)

        queries = open_queries(where)
        assert list(queries.attempts(run_id)) == attempts
        assert list(queries.steps(run_id)) == steps
        assert list(queries.fallback_events(run_id)) == events
        assert queries.resolve(run_id).name == text
        assert [totals.attempts for _, totals in queries.costs("session", run_id)] == [1, 1]
    for view in ("runs", "attempts", "steps", "fallback_events"):
        assert len(sql(where, f"SELECT * FROM {view}")) >= len(AWKWARD)


def test_absurd_values_read_back(where):
    """Integers past 64 bits and very long keys are kept, and do not break the totals of others."""
    attempts = [
        attempt(1, max_tokens=10**30, usage=Usage(2**70, 1)),
        attempt(2, usage=Usage(2**62, 1), session_id=os.urandom(5000).hex()),
        attempt(3, usage=Usage(2**62, 1)),
    ]
    write(where, attempts)
    assert list(open_store(where).attempts()) == attempts
    assert next(open_store(where).runs()).totals == total(attempts)


def test_any_history_reads_back(where):
    """However histories repeat, grow and overlap, each reads back whole."""
    pool = [message(number) for number in range(12)]
    stretches = st.tuples(st.lists(st.sampled_from(pool), max_size=12), st.integers(1, 60))
    histories = st.lists(stretches, max_size=4).map(lambda found: [m for some, n in found for m in some * n])

    @settings(max_examples=15)
    @given(st.lists(histories, max_size=5))
    def check(found):
        run_id = os.urandom(8).hex()
        attempts = [attempt(number, run_id, history) for number, history in enumerate(found)]
        write(where, attempts, run_id)
        assert list(open_store(where).attempts(run_id)) == attempts

    check()


@pytest.mark.parametrize("shift", [0, 0.001])
def test_an_end_replaces_its_start(where, shift):
    """A record is there once, as it last was, and a late or doubled message changes nothing."""
    ended = [attempt(1), step(1)]
    starts = [replace(started(record), started_at=record.started_at + shift) for record in ended]
    with writing(where) as sink:
        store = open_store(where)
        for batch, expected in [(starts, starts), (ended, ended), (ended + ended, ended)]:
            sink.put(batch)
            assert sink.flush(30)
            assert [*store.attempts(), *store.steps()] == expected
            assert next(store.runs()).totals == total(expected[:1])
        sink.put([*map(started, ended)])
    assert [*store.attempts(), *store.steps()] == ended


def test_records_come_in_start_order_across_pages(where):
    """Order is by start time, within a run and across runs, whatever the order of writing."""
    first = [attempt(number, "a", started_at=EPOCH + number // 7) for number in range(1200)]
    second = [attempt(number, "b", started_at=EPOCH + number + 0.5) for number in range(50)]
    write(where, second[::-1], "b", started_at=EPOCH + 0.5)
    write(where, first, "a")
    store = open_store(where)
    assert [run.id for run in store.runs()] == ["a", "b"]
    assert list(store.attempts("a")) == first
    assert list(store.attempts()) == sorted(first + second, key=lambda record: record.started_at)
    assert list(store.attempts("unknown")) == []


def test_reading_is_lazy(where):
    """An iterator reads a page at a time, fewer of large attempts, and holds up no writer meanwhile."""
    write(where, [attempt(number, request_bytes=40 << 20) for number in range(5)])
    attempts = open_store(where).attempts()
    next(attempts)
    write(where, [attempt(9, "later")], "later")
    assert [record.run_id for record in attempts] == ["run"] * 4 + ["later"]


def test_a_store_serves_threads_and_holds_nothing_open(path):
    """Any thread may read, and a store that is never closed leaves no handle, warning or side file."""
    attempts = [attempt(number) for number in range(20)]
    write(path, attempts)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        store = open_store(path)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: list(store.attempts()) == attempts, range(20)))  # noqa: F821
        half_read = store.attempts()
        next(half_read)
        assert os.listdir(path.parent) == ["runs.db"]
        del store, half_read
        gc.collect()
    assert not [warning for warning in caught if "sqlite3" in str(warning.message)]


def test_a_closed_store_says_so(path):
    """Reading after `close` is an error that names the cause."""
    write(path, [])
    with open_store(path) as store:
        pass
    with pytest.raises(StoreError, match="closed"):
        list(store.runs())


def test_the_views_have_the_contracts_names(where):
    """A user's SQL finds an attempt's fields under their own names."""
    record = attempt(1, messages=[message(number) for number in range(100)])
    write(where, [record, step(1), event("retry")])
    expected = record.to_dict() | record.usage.to_dict() | {"last_message": message(99).decode()}
    names = [name for name, value in expected.items() if not isinstance(value, list | dict)]
    assert sql(where, f"SELECT {', '.join(names)} FROM attempts") == [tuple(expected[n] for n in names)]
    assert sql(where, "SELECT run_id, name, kind FROM steps") == [("run", "plan", "step")]
    assert sql(where, "SELECT name, delay_s FROM fallback_events") == [("retry", 0.25)]
    assert sql(where, "SELECT id, outcome, dropped FROM runs") == [("run", "ok", 0)]


def test_content_is_stored_once(path):
    """A message, tool schema, system prompt or large params is on disk once, whoever sends it how often."""
    content = Encoded((b'"a message"', b'"a message"'), (b'"a tool"',), b'{"schema":"%s"}' % (b"x" * 500))
    for run_id in ("a", "b"):
        write(path, [attempt(n, run_id, system_prompt="a prompt", encoded=content) for n in range(9)], run_id)
    data = path.read_bytes()
    assert [data.count(text) for text in (b"a message", b"a tool", b"a prompt", b'"schema"')] == [1] * 4


def test_a_conversation_takes_space_in_proportion_to_its_length(tmp_path):
    """500 calls, each adding 1 KB, take under 2 MB, and five times the calls about five times that."""
    short, long = tmp_path / "short.db", tmp_path / "long.db"
    samples.write_gradually(short, samples.conversation(500))
    samples.write_gradually(long, samples.conversation(2500))
    assert short.stat().st_size < 2_000_000
    assert long.stat().st_size < 5.5 * short.stat().st_size
    assert list(open_store(short).attempts()) == list(samples.conversation(500))


@pytest.mark.parametrize("shape", [samples.varied_ending, samples.sliding_window])
def test_histories_that_do_not_just_grow_are_small_too(path, shape):
    """An attempt costs little more than its new message."""
    samples.write_gradually(path, shape(1000))
    assert path.stat().st_size < 2700 * 1000
    assert list(open_store(path).attempts()) == list(shape(1000))
