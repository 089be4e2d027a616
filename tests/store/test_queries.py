"""What the commands and the viewer ask of a store."""

import random
from collections import defaultdict

import pytest
from msgspec.structs import replace

from everycall._records.attempts import Encoded, Usage
from everycall._records.totals import total
from everycall._store.errors import StoreError
from everycall._store.queries import open_queries
from tests.store.samples import EPOCH, attempt, event, sql, started, step, write, writing

STEP_NAMES = {"step-0": "plan", "step-1": "plan", "step-2": "act", "step-3": "late"}
KEYS = {
    "model": lambda a: a.model or a.response_model,
    "provider": lambda a: a.provider,
    "aux": lambda a: a.aux_task,
    "step": lambda a: STEP_NAMES.get(a.step_id),
    "session": lambda a: a.session_id,
    "leg": lambda a: a.leg,
}


def assorted(run_id, numbers):
    for number in numbers:
        pick = random.Random(number).choice
        record = attempt(
            number,
            run_id,
            started_at=EPOCH + number * 1000,
            model=pick(["big", "small", "null", None]),
            provider=pick(["openai", None]),
            aux_task=pick(["title", None]),
            step_id=pick([*STEP_NAMES, "outside", None]),
            session_id=pick(['"quoted"', "é", None]),
            leg=pick(["primary", "fallback", None]),
            source=pick(["live", "live", "manual", "replay"]),
            retry_count=pick([0, 1]),
            lost_s=0.25,
            outcome=pick(["ok", "error", "abandoned"]),
            status=pick([200, 429, None]),
            usage=pick([None, Usage(5, 1), Usage(7, 2, 3)]),
            cost_usd=pick([None, 0.5]),
            estimated_cost_usd=pick([None, 0.125]),
            unpriced_fees=pick([(), ("web_search",)]),
        )
        yield started(record) if number % 17 == 0 else record


def expected_costs(attempts, by):
    groups = defaultdict(list)
    for record in attempts:
        groups[KEYS[by](record)].append(record)
    return {key: total(group) for key, group in groups.items()}


def test_totals_and_costs_equal_sums_over_the_attempts(where):
    """By every key, for a run or the store, ended or not, and whenever the step's name arrived."""
    runs = {"a": list(assorted("a", range(200))), "b": list(assorted("b", range(200, 300)))}
    for run_id, attempts in runs.items():
        steps = [step(number, run_id, name=name) for number, name in enumerate(STEP_NAMES.values())]
        with writing(where, run_id) as sink:
            for batch in (steps[:3], attempts[:3], attempts[3:40], attempts[40:], steps[3:]):
                sink.put(batch)
                assert sink.flush(30)
    queries = open_queries(where)
    assert {run.id: run.totals for run in queries.runs()} == {
        key: total(value) for key, value in runs.items()
    }
    for by in KEYS:
        assert dict(queries.costs(by, "a")) == expected_costs(runs["a"], by)
        assert dict(queries.costs(by)) == expected_costs(runs["a"] + runs["b"], by)
    costs = [totals.cost_usd or 0 for _, totals in queries.costs("model")]
    assert costs == sorted(costs, reverse=True)
    assert queries.costs("model", "unknown") == []
    with pytest.raises(StoreError, match="model, provider"):
        queries.costs("colour")


def test_an_attempt_of_nested_recordings_counts_once_in_the_store(where):
    """Each run has it, and the whole store's costs have it once."""
    with writing(where, "outer") as outer:
        outer.put([attempt(1, "outer")])
        write(where, [attempt(2, "inner")], "inner")
        outer.put([attempt(2, "outer")])
    queries = open_queries(where)
    assert {run.id: run.totals.attempts for run in queries.runs()} == {"outer": 2, "inner": 1}
    assert queries.costs("model") == [("gpt-4o-mini", total([attempt(1), attempt(2)]))]
    assert sql(where, "SELECT count(*) FROM attempts WHERE NOT repeated") == [(2,)]


def test_runs_are_paged_searched_and_filtered(where):
    """Newest first; search text is literal, and ignores case."""
    write(where, [attempt(1, "aa1", model="Claude")], "aa1", name="100% done", started_at=EPOCH + 1)
    write(where, [attempt(2, "aa2", outcome="error")], "aa2", started_at=EPOCH + 2, outcome="error")
    write(where, [], "bb3", started_at=EPOCH + 3, ended_at=None, outcome="running")
    with writing(where, "cc4", name="Nightly", started_at=EPOCH + 4):
        queries = open_queries(where)

        def found(**filters):
            ids = [run.id for run in queries.newest_runs(**filters)]
            assert queries.count_runs(**filters) == len(ids)
            return ids

        assert found() == ["cc4", "bb3", "aa2", "aa1"]
        assert [run.id for run in queries.newest_runs(2, 1)] == ["bb3", "aa2"]
        assert found(search="night") == found(outcome="running") == ["cc4"]
        assert found(search="%") == found(search="claude") == found(search="aa", outcome="ok") == ["aa1"]
        assert found(outcome="error") == found(failed=True) == ["aa2"]
        assert found(outcome="interrupted") == ["bb3"]
        assert found(search="_") == found(search="\0\ud800'") == found(search="null") == []


def test_a_run_is_found_by_id_prefix_or_age(where):
    """And where none or several match, the error says what to do."""
    for number, run_id in enumerate(["ab", "abc1", "abc2", "x9"]):
        write(where, [], run_id, started_at=EPOCH + number)
    queries = open_queries(where)
    assert [queries.resolve(text).id for text in (None, "ab", "x")] == ["x9", "ab", "x9"]
    with pytest.raises(StoreError, match=r"Several.*abc1.*Give more"):
        queries.resolve("abc")
    with pytest.raises(StoreError, match=r"No run.*everycall runs"):
        queries.resolve("%")
    assert queries.run("a") is None


def test_outlines_leave_out_only_content(where):
    """A listing has all but the content, which one attempt at a time can be asked for."""
    write(where, [attempt(1), attempt(21), event("retry"), event("retry"), event("degrade")])
    queries = open_queries(where)
    outline = replace(attempt(1), system_prompt=None, text=None, encoded=Encoded())
    assert next(queries.outlines("run")) == outline
    assert queries.attempt("run", attempt(21).id) == attempt(21)
    assert queries.attempt("run", "unknown") is None
    assert [queries.attempt_id_at("run", index) for index in (1, 2)] == [attempt(21).id, None]
    assert [a.id for a in queries.outlines("run", newest=1)] == [attempt(21).id]
    assert len(list(queries.outlines("run", newest=5))) == 2
    assert queries.count_events("run") == {"retry": 2, "degrade": 1}


def test_earlier_attempts_are_those_of_the_same_conversation(where):
    """Newest first, and none of its own call, another session or a side task."""
    last = attempt(6)
    others = [attempt(3, session_id="s"), attempt(4, aux_task="title"), attempt(5, call_id=last.call_id)]
    write(where, [attempt(0), attempt(1), attempt(2), *others, last, attempt(7)])
    assert open_queries(where).earlier(last, 2) == [attempt(2), attempt(1)]
    assert open_queries(where).earlier(attempt(9, session_id="s"), 5) == others[:1]


def test_a_marker_selects_what_has_changed(where):
    """A follower reads only new and changed records, and learns of those that will never end."""
    with writing(where) as sink:
        queries = open_queries(where)
        sink.put([attempt(1), started(attempt(2)), started(attempt(3)), step(1), event("request")])
        assert sink.flush(30)
        marker, whole = queries.marker("run"), queries.marker()
        write(where, [attempt(9, "other")], "other")
        assert queries.marker("run") == marker
        assert queries.marker() != whole
        assert list(queries.outlines("run", since=marker)) == []

        sink.put([attempt(2), attempt(4), event("success")])
        assert sink.flush(30)
        assert [a.id for a in queries.outlines("run", since=marker)] == [attempt(2).id, attempt(4).id]
        assert list(queries.steps("run", since=marker)) == []
        assert [e.name for e in queries.fallback_events("run", since=marker)] == ["success"]
        assert len(list(queries.outlines("run", since="'; nonsense"))) == 4
        marker = queries.marker("run")
    assert "interrupted" in [a.outcome for a in queries.outlines("run", since=marker)]
