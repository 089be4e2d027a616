"""Filters, costs by any keys and content search, on both stores."""

import json
import random
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import pytest
from msgspec.structs import replace

from everycall._records.attempts import Encoded, ToolCall, Usage
from everycall._records.totals import total
from everycall._store import search
from everycall._store.errors import BadQuestion
from everycall._store.filters import Filter, parse_filter, parse_time
from everycall._store.queries import open_queries
from tests.store import released, samples
from tests.store.samples import EPOCH

DAY = 86_400
CUSTOMERS = ["acme", "acme-2", "o'ü\"%?\\", 7, True, None, 10**30, "nul\0"]
KEY_OF = {
    "model": lambda a: a.model or a.response_model,
    "session": lambda a: a.session_id,
    "step": lambda a: a.step_id and f"name-{int(a.step_id[5:]) % 2}",
    "run": lambda a: a.run_id,
    "day": lambda a: time.strftime("%Y-%m-%d", time.gmtime(a.started_at)),
    "hour": lambda a: time.strftime("%Y-%m-%dT%H", time.gmtime(a.started_at)),
    "caller": lambda a: a.caller,
    "outcome": lambda a: "interrupted" if a.outcome == "running" else a.outcome,
    "attr:who.is": lambda a: as_key(a.attributes.get("who.is")),
}


def as_key(value):
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value and json.dumps(value)


def varied(number, run_id):
    """Every field that a total depends on takes each of its kinds of value."""
    pick = random.Random(number).choice
    attributes = {"inner": {"who.is": "acme"}, "who.is": pick(CUSTOMERS)}
    return samples.attempt(
        number,
        run_id,
        started_at=EPOCH + number * 3000,
        model=pick(["a", "b", None]),
        session_id=pick(["user-1", "user-10", None]),
        step_id=pick(["step-0", "step-1", "step-2", None]),
        caller=pick(["app.py:1 ask", None]),
        outcome=pick(["ok", "ok", "error", "refused", "running"]),
        source=pick(["live", "live", "manual", "replay"]),
        status=pick([200, 429, None]),
        retry_count=pick([0, 1]),
        lost_s=0.5,
        usage=pick([Usage(20, 5), Usage(9, 1, 2, 3, 1), None]),
        cost_usd=pick([0.25, 0.5, None]),
        estimated_cost_usd=pick([0.125, None]),
        unpriced_fees=pick([(), ("web_search",)]),
        encoded=Encoded(
            attributes=json.dumps(attributes, separators=(",", ":"), ensure_ascii=False).encode()
        ),
    )


def write_varied(where):
    attempts = [varied(number, f"run-{number % 2}") for number in range(160)]
    for run_id in ("run-0", "run-1"):
        steps = [samples.step(number, run_id, name=f"name-{number % 2}") for number in range(3)]
        samples.write(where, [*steps, *(a for a in attempts if a.run_id == run_id)], run_id)
    return attempts


def expected(attempts, by):
    groups = defaultdict(list)
    for attempt in attempts:
        groups[tuple(KEY_OF[key](attempt) for key in by)].append(attempt)
    return {keys: total(members) for keys, members in groups.items()}


def test_costs_by_any_keys_equal_the_totals_of_the_records(where):
    attempts, queries = write_varied(where), open_queries(where)
    cut = Filter(EPOCH + 9000, EPOCH + 4.5 * DAY)
    inside = [a for a in attempts if cut.since <= a.started_at < cut.until]
    for by in [(), *combinations(KEY_OF, 1), ("day", "step"), ("model", "run"), ("session", "attr:who.is")]:
        assert dict(queries.breakdown(by)) == expected(attempts, by), by
        assert dict(queries.breakdown(by, cut)) == expected(inside, by), by


def test_each_key_that_costs_show_is_a_condition_that_keeps_just_its_attempts(where, monkeypatch):
    monkeypatch.setattr("everycall._store.costs._STRETCH_ROWS", 53)
    attempts, queries = write_varied(where), open_queries(where)
    for key, key_of in KEY_OF.items():
        for value in list(dict.fromkeys(map(key_of, attempts)))[: 2 if key in ("day", "hour") else None]:
            kept = [a for a in attempts if key_of(a) == value]
            chosen = parse_filter(where=[f"{key}={value or ''}"])
            assert dict(queries.breakdown(["model"], chosen)) == expected(kept, ["model"]), (key, value)


def test_runs_are_filtered_ordered_and_summed(where):
    samples.write(where, [samples.attempt(0, "dear", cost_usd=2.0, session_id="user-1")], "dear")
    samples.write(where, [samples.attempt(1, "cheap", cost_usd=1.0, session_id="user-10")], "cheap")
    samples.write(where, [samples.step(2, "tool", name="Look_up", session_id="user-1")], "tool")
    samples.write(where, [], "late", started_at=EPOCH + DAY)
    queries = open_queries(where)

    def ids(**options):
        return [run.id for run in queries.newest_runs(**options)]

    assert ids(chosen=parse_filter(where=["session=user-1"])) == ["tool", "dear"]
    assert ids(chosen=Filter(since=EPOCH + 100)) == ["late"]
    assert ids(search="look_UP") == ["tool"]
    assert ids(order="cost") == ["dear", "cheap", "late", "tool"]
    assert queries.total_of_runs(search="user-1").cost_usd == 3.0
    assert queries.total_of_runs(search="nothing") == total([])


def test_times_are_utc_unless_they_say_otherwise():
    spellings = ["2023-11-14T22:13:20", " 2023-11-14 22:13:20z\r", "2023-11-14T23:13:20+01:00"]
    assert set(map(parse_time, spellings)) == {EPOCH}
    assert parse_time("2023-11-14") == EPOCH // DAY * DAY
    assert parse_time("7d") == pytest.approx(time.time() - 7 * DAY, abs=60)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ({"since": "7"}, "not a time"),
        ({"since": "1d", "until": "2d"}, "No time is both"),
        ({"where": ["acme"]}, "KEY=VALUE"),
        ({"where": ["customer=acme"]}, "attr:NAME"),
        ({"where": ["outcome=failed"]}, "error"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(words, said):
    with pytest.raises(BadQuestion, match=said):
        parse_filter(**words)


def said(content, role="user", **more):
    return json.dumps({"role": role, "content": content, **more}).encode()


def found(where, text, chosen=None):
    hits = open_queries(where).search(text, chosen or Filter())
    return [(int(hit.attempt_id[-8:]), hit.found_in) for hit in hits]


def test_text_is_found_however_it_was_escaped(where):
    text = 'Say "Grüße"\nto C:\\new/<b> 100%_ 日本語 😀'
    call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": json.dumps({"t": text})}}
    places = [
        {"messages": [said(text)]},
        {"messages": [json.dumps({"role": "user", "content": text}, ensure_ascii=False).encode()]},
        {"messages": [said(json.dumps({"t": text}), "tool", tool_call_id="1")]},
        {"messages": [said(None, "assistant", tool_calls=[call])]},
        {"system_prompt": text},
        {"text": text},
        {"tool_calls": (ToolCall("1", "note", json.dumps({"t": text})),)},
        {"error": text},
        {"text": 'Say "Grxxe" to 1000'},
    ]
    samples.write(where, [samples.attempt(n, session_id=str(n), **each) for n, each in enumerate(places)])
    roles = ["user", "user", "tool", "assistant", "system", "reply", "reply", "error"]
    for needle in (text, '"GRÜßE"\nto', "日本語", "😀", "100%_", "C:\\new/<b>"):
        assert found(where, needle) == list(enumerate(roles)), needle
    assert found(where, "role") == found(where, "u00fc\0") == []
    assert open_queries(where).search("grüße", limit=1)[0].excerpt == text


def test_a_resent_message_counts_where_it_first_appears(where, monkeypatch):
    """Even deep in a long history, as a reply that is sent back, or with its cache marker moved."""
    monkeypatch.setattr(search, "_PAGE_ROWS", 7)
    history = [samples.message(number) for number in range(300)]
    history[40], history[101] = said("my parcel is late"), said("the parcel left", "assistant")
    marked = said([{"type": "text", "text": "my parcel is late", "cache_control": {"type": "ephemeral"}}])
    attempts = [samples.attempt(n, messages=history[: n + 1]) for n in range(0, 300, 10)]
    attempts[4] = samples.attempt(40, messages=[*history[:40], marked])
    attempts[10] = replace(attempts[10], text="the parcel left")
    samples.write(where, [*attempts, samples.attempt(400, messages=history, session_id="other")])

    assert found(where, "PARCEL") == [(40, "user"), (100, "reply"), (400, "user")]
    assert found(where, "parcel", parse_filter(where=["session=other"])) == [(400, "user")]


def test_a_store_of_format_1_answers_and_is_left_as_it_is(where):
    exported = [line for line in released.restore(where) if line["type"] == "attempt"]
    before = where.read_bytes() if isinstance(where, Path) else samples.sql(where, "TABLE everycall_format")
    queries = open_queries(where)
    answered = [line for line in exported if line["outcome"] == "ok"]

    [(keys, totals)] = queries.breakdown(
        ["caller"], parse_filter("2020-01-01", None, ["outcome=ok", "caller="])
    )
    assert (keys, totals.attempts) == ((None,), len(answered))
    assert totals.cost_usd == pytest.approx(sum(line["cost_usd"] or 0 for line in answered))
    first = next(line for line in exported if line["text"])
    assert first["id"] in [hit.attempt_id for hit in queries.search(first["text"])]
    after = where.read_bytes() if isinstance(where, Path) else samples.sql(where, "TABLE everycall_format")
    assert after == before
