"""The context split, the findings other than cache misses, and what cannot be told."""

import pytest
from msgspec.structs import astuple, replace

from everycall._analysis import explain
from tests.analysis.traffic import POLICY, Anthropic, OpenAI, Say, Traffic, Use, chat
from tests.support import corpus

MANY_TOOLS = [f"tool_{number}" for number in range(20)]


def of_kind(traffic, kind):
    return [each for each in explain(traffic.attempts).findings if each.kind == kind]


def test_the_context_adds_up_to_the_reported_count(traffic):
    history = [Say("user", "u" * 8000), Use("t", "find", {}, "r" * 12_000)]
    traffic.call(history, 13_100, system="s" * 4000, tools=["find", "send", "list", "stop"])
    context = explain(traffic.attempts).context
    assert sum(astuple(context)) == 13_100
    assert astuple(context) == pytest.approx((2000, 1150, 4000, 6000), rel=0.03)


@pytest.mark.parametrize(
    ("settings", "ids"), [({"temperature": 0}, [("a3", "a4")]), ({"temperature": 1}, []), ({}, [])]
)
def test_a_request_is_a_duplicate_only_if_its_answer_cannot_differ(traffic, settings, ids):
    for topic in ("tea", "milk", "tea", "tea"):
        last = traffic.call(chat(1, topic), 6000, settings=settings)
    found = explain(traffic.attempts).findings
    assert [(each.kind, each.attempt_ids) for each in found] == [("duplicate", each) for each in ids]
    assert all(each.cost_usd == pytest.approx(2 * last.cost_usd) and "#1" in each.message for each in found)


def test_the_same_text_embedded_twice():
    traffic = Traffic(OpenAI())
    for text in ("tea", "jam", "tea"):
        body, answer = (
            {"model": "text-embedding-3-small", "input": text},
            {"data": [], "usage": {"prompt_tokens": 5000}},
        )
        traffic.exchange("https://api.openai.com/v1/embeddings", body, answer)
    explanation = explain(traffic.attempts)
    [found] = explanation.findings
    assert (found.kind, found.attempt_ids, found.cost_usd) == ("duplicate", ("a3",), pytest.approx(0.0001))
    assert explanation.context.history == 15_000


def run_tools(traffic, uses):
    uses = [Use(f"t{number}", *use) for number, use in enumerate(uses)]
    traffic.healthy([[*chat(1), *uses[:turn]] for turn in range(len(uses) + 1)])


def test_a_loop_wastes_the_calls_that_asked_again(traffic):
    stuck = [("find", {"a": 1, "b": 2}, "Nothing"), ("find", {"b": 2, "a": 1}, "Nothing")] * 2
    run_tools(traffic, [("list", {}, "Two"), *stuck])
    [found] = explain(traffic.attempts).findings
    assert (found.kind, found.tool, found.attempt_ids) == ("loop", "find", ("a3", "a4", "a5"))
    assert found.cost_usd == pytest.approx(sum(each.cost_usd for each in traffic.attempts[2:5]))
    assert "4 times" in found.message


@pytest.mark.parametrize(
    "uses",
    [
        [("find", {}, "Nothing")] * 2,
        [("poll", {}, f"{done}% done") for done in range(4)],
        [("find", {"page": page}, "Nothing") for page in range(4)],
        [use for n in range(3) for use in (("test", {}, "Failed"), ("edit", {"line": n}, "Saved"))],
    ],
    ids=["twice", "new results", "new arguments", "work between"],
)
def test_progress_is_no_loop(traffic, uses):
    run_tools(traffic, uses)
    assert explain(traffic.attempts).findings == ()


def test_a_large_result_wastes_each_sending_after_the_first(traffic):
    start = [*chat(1), Use("t", "fetch_page", {}, "word " * 32_000)]
    for turn in range(12):
        history = [*start, *chat(turn + 1)[1:]]
        traffic.call(history, 40_100, 40_090 if turn else 0, system="Help.")
    [found] = explain(traffic.attempts).findings
    assert (found.kind, found.tool) == ("large_result", "fetch_page")
    assert found.attempt_ids == tuple(f"a{number}" for number in range(2, 13))
    assert found.cost_usd == pytest.approx(11 * 40_000 * traffic.provider.read / 1e6, rel=0.01)


def test_many_results_of_one_size_are_not_large(traffic):
    uses = [Use(f"t{n}", "read", {"file": n}, f"{n} " + "word " * 2400) for n in range(10)]
    for turn in range(11):
        traffic.call([*chat(1), *uses[:turn]], 5600 + 3000 * turn, 2600 + 3000 * turn if turn else 0)
    assert explain(traffic.attempts).findings == ()


def test_tools_that_are_never_called(traffic):
    for number in range(6):
        history = [*chat(1, f"order {number}"), Use("t", "tool_0", {}, "Found")]
        traffic.call(history, 2950, system="Help.", tools=MANY_TOOLS, marked=False)
    [found] = explain(traffic.attempts).findings
    assert (found.kind, found.tools, len(found.attempt_ids)) == ("unused_tools", tuple(MANY_TOOLS[1:]), 6)
    assert found.cost_usd == pytest.approx(6 * 2950 * 0.95 * traffic.provider.input / 1e6, rel=0.02)


@pytest.mark.parametrize(("calls", "system"), [(2, "Help."), (6, POLICY * 3)], ids=["seldom", "small share"])
def test_unused_tools_that_matter_little(traffic, calls, system):
    for number in range(calls):
        traffic.call(chat(1, number), 2950 + len(system) // 4, system=system, tools=MANY_TOOLS)
    assert explain(traffic.attempts).findings == ()


def test_deferred_tools_are_not_sent_to_the_model():
    traffic = Traffic(Anthropic())
    for number in range(6):
        url, body = traffic.provider.request(
            "claude-sonnet-4-5", "Help. " * 600, chat(1, number), MANY_TOOLS, {}, 0
        )
        body["tools"] = [tool | {"defer_loading": True} for tool in body["tools"]]
        traffic.exchange(url, body, traffic.provider.reply("", "Done.", 1000, 0, False, False))
    explanation = explain(traffic.attempts)
    assert (explanation.findings, explanation.context.tools) == ((), 0)


def test_unfinished_replies_are_one_finding_that_names_each_ending(traffic):
    traffic.call(chat(1, "a"), 100)
    paid = [
        traffic.call(chat(1, "b"), 200, at_limit=True),
        traffic.call(chat(1, "c"), 300, outcome="error"),
        traffic.call(chat(1, "d"), 400, outcome="abandoned"),
    ]
    traffic.call(chat(1, "e"), 0, outcome="abandoned", usage=None, cost_usd=None, estimated_cost_usd=0.02)
    traffic.call(chat(1, "f"), 100, at_limit=True, max_tokens=1)
    [found] = explain(traffic.attempts).findings
    assert (found.kind, found.attempt_ids) == ("unfinished", ("a2", "a3", "a4", "a5"))
    assert found.cost_usd == pytest.approx(sum(each.cost_usd for each in paid))
    for words in ("output limit (attempt #2", "broke off (attempt #3", "(2 attempts, first #4", "$0.0200"):
        assert words in found.message


def test_without_content_only_counts_and_tools_are_judged(traffic):
    for turn in range(6):
        traffic.call(chat(turn + 1), 3000, system=str(turn), tools=MANY_TOOLS, at_limit=turn == 5)
    explanation = explain(
        replace(each, system_prompt=None, text=None, encoded=replace(each.encoded, messages=None))
        for each in traffic.attempts
    )
    assert [each.kind for each in explanation.findings] == ["unused_tools", "unfinished"]
    assert (sum(astuple(explanation.context)), explanation.unsplit_tokens) == (0, 18_000)
    assert "Content was not kept for 6 attempts" in explanation.notes[0]


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"source": "replay"}, "replayed or injected"),
        ({"source": "injected", "outcome": "error"}, "replayed or injected"),
        ({"outcome": "refused", "usage": None}, "refused by a budget"),
        ({"outcome": "running", "usage": None}, "still running"),
        ({"usage": None}, "No input count"),
    ],
)
def test_attempts_without_a_bill_waste_nothing_and_are_named(traffic, fields, note):
    traffic.with_clock()
    explanation = explain(replace(each, cost_usd=None, **fields) for each in traffic.attempts)
    assert (explanation.findings, sum(astuple(explanation.context))) == ((), 0)
    assert [note in each and "3 attempts" in each for each in explanation.notes] == [True]


def test_real_traffic_has_only_the_replies_that_it_left_unfinished():
    exchanges = corpus.load() + corpus.load("../wire-more/*.jsonl")
    if not exchanges:
        pytest.skip("the recorded traffic in ../shared/wire is absent")
    traffic = Traffic(None)
    for each in exchanges:
        traffic.wire(each.url, each.request_headers, each.request_body, each.status, each.headers, each.body)
    explanation = explain(traffic.attempts)
    [found] = explanation.findings
    unfinished = {
        each.id for each in traffic.attempts if each.finish_reason == "length" or each.outcome != "ok"
    }
    assert found.kind == "unfinished" and set(found.attempt_ids) <= unfinished
    reported = sum(each.usage.input_tokens or 0 for each in traffic.attempts if each.usage)
    assert sum(astuple(explanation.context)) == reported and min(astuple(explanation.context)) > 0
