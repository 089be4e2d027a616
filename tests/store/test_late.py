"""A reply that is fetched later counts once in a store, wherever and however often it is fetched."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from everycall._records.attempts import Choice, Encoded, ToolCall, Usage
from everycall._records.totals import Totals, total
from everycall._store.queries import open_queries, prune
from everycall._store.store import open_store
from everycall._store.writer import Writer
from tests.store.samples import EPOCH, attempt, sql, started, step, write, writing

_numbers = itertools.count(100)
REPLY = {"text": "4", "reasoning": "Add.", "usage": Usage(11, 7), "cost_usd": 0.25, "cost_source": "list"}
NO_REPLY = {"text": None, "usage": None, "cost_usd": None, "finish_reason": None}


def queued(run_id="asker", response_id="resp_1", **fields):
    """The attempt that starts a background response."""
    usual = NO_REPLY | {"estimated_cost_usd": 0.1, "step_id": "step-1", "session_id": "ann"}
    return attempt(next(_numbers), run_id, response_id=response_id, **usual | fields)


def fetched(run_id="fetcher", response_id="resp_1", **fields):
    """A finished reply, as a recording hands it over: a new attempt each time that it is fetched."""
    usual = REPLY | {"late_reply": "fetched", "encoded": Encoded(), "system_prompt": None}
    return attempt(next(_numbers), run_id, response_id=response_id, **usual | fields)


def completed(asked, **fields):
    return replace(
        asked, late_reply="merged", estimated_cost_usd=None, finish_reason="stop", **REPLY | fields
    )


def put(sink, *records):
    sink.put(records)
    assert sink.flush(30)


def assert_holds(where, attempts):
    """These attempts and no others, with every kind of sum right."""
    queries = open_queries(where)
    assert list(queries.attempts()) == attempts
    for run in queries.runs():
        assert run.totals == total(each for each in attempts if each.run_id == run.id)
    keys = {"model": "model", "session": "session_id", "step": "step_id"}
    for by, field in keys.items():
        groups = {getattr(each, field) for each in attempts}
        assert dict(queries.costs(by)) == {
            "plan" if key == "step-1" else key: total(a for a in attempts if getattr(a, field) == key)
            for key in groups
        }


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("position", range(3))
def test_a_background_response_is_one_attempt(where, position, together):
    """Fetched twice in its own run, in one batch or several, before or after its attempt is stored."""
    asked = queued()
    records = [fetched("asker"), fetched("asker")]
    records.insert(position, asked)
    with writing(where, "asker") as sink:
        put(sink, step(1, "asker"), started(asked))
        for batch in [records] if together else zip(records):
            put(sink, *batch)
    assert_holds(where, [completed(asked)])


@pytest.mark.parametrize("fetch_first", [False, True])
def test_another_run_completes_it(where, fetch_first):
    """The cost falls on the run, step and day that asked, whichever of the two is stored first."""
    asked = queued()
    runs = {"asker": [step(1, "asker"), asked], "fetcher": [fetched(started_at=EPOCH + 200_000)]}
    for run_id in sorted(runs, reverse=fetch_first):
        write(where, runs[run_id], run_id)
    write(where, [fetched("again")], "again")
    assert_holds(where, [completed(asked)])
    assert sql(where, "SELECT run_id, late_reply, cost_usd FROM attempts") == [("asker", "merged", 0.25)]
    assert open_queries(where).run("asker").outcome == "ok"


def test_each_result_of_a_batch_is_one_attempt(where):
    """A second download adds only the results that the first lacked."""
    first = [fetched("a", f"msg_{number}") for number in range(600)]
    second = [fetched("b", f"msg_{number}") for number in range(601)]
    write(where, first, "a")
    write(where, second, "b")
    assert_holds(where, [*first, second[-1]])


def test_the_fullest_report_stands(where):
    """A stream that was cut keeps its partial count until a fetch brings more, and never goes back."""
    cut = queued(step_id=None, outcome="error", error="cut", usage=Usage(11, 2), cost_usd=0.1)
    write(where, [cut], "asker")
    write(where, [fetched(), fetched(usage=Usage(11, 3)), fetched(**NO_REPLY)], "fetcher")
    assert_holds(where, [completed(cut, outcome="ok", error=None)])


def test_a_reply_that_came_with_its_request_is_not_counted_again(where):
    """Retrieving an ordinary response changes nothing."""
    whole = attempt(1, "asker", response_id="resp_1", **REPLY)
    write(where, [whole], "asker")
    write(where, [fetched()], "fetcher")
    assert_holds(where, [whole])


def test_a_background_response_that_failed_says_so(where):
    """Even though it brings no usage."""
    asked = queued(step_id=None)
    failure = {"outcome": "error", "error_type": "server_error", **NO_REPLY}
    write(where, [asked, fetched("asker", reasoning=None, cost_source=None, **failure)], "asker")
    assert_holds(where, [replace(asked, late_reply="merged", estimated_cost_usd=None, **failure)])


def test_attempts_that_merely_share_an_id_all_count(where):
    """Some servers repeat their ids, and a replay repeats the one that it recorded."""
    asked, again = queued(step_id=None), queued(step_id=None)
    replayed = [queued(step_id=None, source="replay"), fetched("asker", source="replay")]
    write(where, [asked, again, *replayed], "asker")
    write(where, [fetched()], "fetcher")
    later = attempt(next(_numbers), "later", response_id="resp_1")
    write(where, [later], "later")
    assert_holds(where, [asked, completed(again), *replayed, later])


@pytest.mark.parametrize("order", ["asked fetched", "fetched asked", "fetched"])
def test_nested_recordings_each_have_it_and_the_store_counts_it_once(where, order):
    """As with any attempt."""
    records = {"asked": queued(step_id=None), "fetched": fetched()}
    with writing(where, "outer") as outer, writing(where, "inner") as inner:
        for name in order.split():
            put(inner, replace(records[name], run_id="inner"))
            put(outer, replace(records[name], run_id="outer"))
    expected = total([records["fetched"]])
    queries = open_queries(where)
    assert [run.totals for run in queries.runs()] == [expected, expected]
    assert queries.costs("model") == [("gpt-4o-mini", expected)]


def test_an_attempt_without_content_takes_none(where):
    """Its owner's `content=False` holds, whoever fetches the reply."""
    calls = (ToolCall("1", "find", '"secret"'),)
    secrets = dict.fromkeys(("text", "reasoning", "refusal"), "secret") | {"tool_calls": calls}
    reply = fetched(error="secret", server_tool_calls=calls, other_choices=(Choice(**secrets),), **secrets)
    write(where, [queued(encoded=Encoded())], "asker")
    write(where, [reply], "fetcher")
    [stored] = open_store(where).attempts()
    assert (stored.usage, stored.tool_calls) == (Usage(11, 7), (ToolCall("1", "find", None),))
    assert "secret" not in repr(stored)


@pytest.mark.parametrize("response_id", ["a\0b", "\ud800", "x" * 20_000])
def test_any_id_and_any_text_will_do(where, response_id):
    """Those that a database would refuse as they are, too."""
    asked = queued(response_id=response_id, step_id=None)
    write(where, [asked], "asker")
    write(where, [fetched(response_id=response_id, text="\0\udfff")], "fetcher")
    assert_holds(where, [completed(asked, text="\0\udfff")])


def test_estimates_that_were_all_replaced_leave_no_trace(where):
    """Adding and subtracting floats in another order does not come back to zero by itself."""
    asked = [queued(response_id=str(n), estimated_cost_usd=n / 10) for n in (1, 2, 3)]
    write(where, [step(1, "asker"), *asked], "asker")
    with writing(where, "fetcher") as sink:
        for name in "132":
            put(sink, fetched(response_id=name))
    assert_holds(where, list(map(completed, asked)))


def test_a_follower_of_the_run_sees_the_change(where):
    """The viewer asks what changed since its marker, while the run's own writer is still at work."""
    asked = queued()
    with writing(where, "asker") as sink:
        put(sink, attempt(1, "asker"), asked)
        queries = open_queries(where)
        marker = queries.marker("asker")
        write(where, [fetched()], "fetcher")
        assert [(a.id, a.cost_usd) for a in queries.outlines("asker", since=marker)] == [(asked.id, 0.25)]
        assert queries.run("asker").outcome == "running"


def test_a_completed_attempt_is_pruned_with_its_run(where):
    """The fetch keeps neither the run nor its messages alive."""
    write(where, [queued()], "asker")
    write(where, [fetched()], "fetcher", ended_at=EPOCH + 1000)
    assert prune(where, EPOCH + 500).runs == 1
    assert [run.totals for run in open_store(where).runs()] == [Totals()]
    assert sql(where, "SELECT count(*) FROM stored_parts") == [(0,)]


def test_a_batch_that_is_written_twice_counts_once(where, monkeypatch):
    """A commit can succeed and its answer be lost."""
    once = Writer.write
    monkeypatch.setattr(Writer, "write", lambda *arguments: once(*arguments) or once(*arguments))
    asked, other = queued(step_id=None), queued(step_id=None, response_id="resp_2")
    result = fetched(response_id="msg_1")
    write(where, [asked], "asker")
    write(where, [fetched(), fetched(response_id="resp_2"), result], "fetcher")
    write(where, [other], "asker")
    assert_holds(where, [completed(asked), completed(other), result])


def test_writers_that_race_count_each_reply_once(where):
    """One stores the attempts while three others store fetches of them, all on their own connections."""
    ids = [f"resp_{number}" for number in range(40)]
    asked = [queued(response_id=each, step_id=None) for each in ids]
    work = {"asker": asked} | {run_id: [fetched(run_id, each) for each in ids] for run_id in "abc"}
    with ExitStack() as stack, ThreadPoolExecutor(len(work)) as pool:
        sinks = [stack.enter_context(writing(where, run_id)) for run_id in work]
        for records in zip(*work.values(), strict=True):
            list(pool.map(put, sinks, records))
    assert_holds(where, list(map(completed, asked)))
