"""`explain`, `diff`, and the line in a run's summary that points to `explain`."""

import json

import anthropic
import click
import pytest
from msgspec.structs import replace

from everycall import ToolCall, record
from everycall._cli import run_summary
from everycall._store.location import DEFAULT_STORE
from tests.analysis.traffic import POLICY, Anthropic, OpenAI, Traffic, Use, chat
from tests.cli.stores import attempt, refused, step, store_run
from tests.support.provider import Answer, Usage


@pytest.fixture
def traffic():
    return Traffic(Anthropic())


def test_explain_names_the_place_the_dollars_and_the_cure(cli, traffic):
    traffic.with_clock()
    store_run(traffic.attempts)
    text = " ".join(cli("explain").split())
    assert "system prompt 17,9" in text and "$0.0415 (60%) cache_miss: system_changed" in text
    assert "first #2 at agent.py:7 ask" in text and "put what varies in the newest message" in text
    assert "- It is 09:08." in text and "+ It is 09:09." in text

    report = json.loads(cli("explain", "abc", "--json"))
    [finding] = report["findings"]
    assert (report["version"], list(report["context"])) == (1, ["system", "tools", "history", "tool_results"])
    assert (finding["kind"], finding["attempt_ids"]) == ("cache_miss", ["a2", "a3"])


def test_a_real_sdks_calls_are_explained_at_their_own_line(cli, provider):
    provider.default = Answer("Hello", usage=Usage(input=6000, output=5))
    messages = []
    with anthropic.Anthropic(base_url=provider.url, api_key="key") as client, record(store=DEFAULT_STORE):
        for question in ("Hi", "And?"):
            messages.append({"role": "user", "content": question})
            reply = client.messages.create(
                model=Anthropic.model, max_tokens=99, system=POLICY, messages=messages
            )
            messages.append({"role": "assistant", "content": reply.content})
    [finding] = json.loads(cli("explain", "--json"))["findings"]
    assert (finding["reason"], finding["cost_usd"]) == ("not_requested", pytest.approx(6000 * 1.95 / 1e6))
    assert "test_explain_and_diff.py:" in finding["message"]


def test_explain_on_a_healthy_run_and_an_empty_one(cli, traffic):
    traffic.healthy([chat(1), chat(2)])
    store_run(traffic.attempts, id="good")
    store_run(id="empty")
    assert "No waste was found." in cli("explain", "good")
    assert "No model calls" in cli("explain", "empty")
    assert json.loads(cli("explain", "empty", "--json"))["findings"] == []


def test_recorded_text_cannot_act_on_the_terminal(cli, traffic):
    for turn in (1, 2):
        traffic.call(chat(turn), 6000, system=f"\x1b]0;{turn}\x07 {POLICY}", caller="\x1b[2Jagent.py")
    store_run(traffic.attempts[:1], id="one")
    store_run(traffic.attempts[1:], id="two")
    store_run(traffic.attempts, id="both")
    for text in (cli("explain", "both"), cli("diff", "one", "two")):
        assert "\\x1b]0;2\\x07" in text and "\x1b" not in text


def summary():
    with click.Context(click.Command("run")):
        return click.unstyle(run_summary.report(DEFAULT_STORE, "abc123", 0))


def test_the_summary_points_to_explain_when_the_waste_is_material(traffic):
    traffic.with_clock()
    store_run(traffic.attempts)
    assert "About $0.0415 was wasted (cache_miss). See why: everycall explain abc123" in summary()


def test_the_summary_keeps_quiet_about_a_small_share(traffic):
    traffic.with_clock()
    store_run([*traffic.attempts, attempt(cost_usd=5.0)])
    assert "explain" not in summary()


def test_the_summary_reads_only_the_start_of_a_large_run(traffic, monkeypatch):
    monkeypatch.setattr(run_summary, "_MAX_ATTEMPTS", 3)
    traffic.with_clock(5)
    store_run(traffic.attempts)
    assert "About $0.0415 was wasted in the first 3 attempts" in summary()


def agent_run(run_id, *, result, extra_step=False):
    traffic, find = Traffic(OpenAI()), (ToolCall(run_id, "find", "{}"),)
    if extra_step:
        traffic.call(chat(1, "plans"), 500, step_id="plan", tool_calls=find)
    traffic.call(chat(1), 1000, step_id="work", tool_calls=find)
    used = [*chat(1), Use(run_id, "find", {}, "Same")]
    traffic.call(used, 1000, step_id="work")
    traffic.call([*used, Use(f"{run_id}2", "find", {}, result)], 1000, step_id="work")
    store_run([step("plan"), step("agent"), step("work", parent_id="agent"), *traffic.attempts], id=run_id)


def test_diff_pairs_calls_by_step_and_finds_the_first_difference_past_new_ids(cli):
    agent_run("old", result="In stock")
    agent_run("new", result="Sold out", extra_step=True)
    report = json.loads(cli("diff", "old", "new", "--json"))
    places = [(pair["step"], pair["number"], pair["a"] is not None) for pair in report["calls"]]
    assert places == [("plan", 1, False), *(("agent > work", number, True) for number in (1, 2, 3))]
    assert report["tools"] == [{"name": "find", "a": 1, "b": 2}]
    assert (report["a"]["input_tokens"], report["b"]["input_tokens"], report["version"]) == (3000, 3500, 1)

    text = " ".join(cli("diff", "old", "new").split())
    assert "calls 3 4 +1 (+33.3%)" in text and "cost $0.006480 $0.007640 +$0.001160 (+17.9%)" in text
    assert "time in calls 3.00 s 4.00 s" in text and "plan 0 1" in text
    assert "call 3 of the step agent > work, in message 5 (tool): - In stock + Sold out" in text
    assert "No difference was found" in cli("diff", "old", "old")


def test_diff_claims_no_difference_where_content_was_not_kept(cli, traffic):
    sent = traffic.call(chat(1), 6000)
    store_run([sent], id="full")
    store_run([replace(sent, system_prompt=None, encoded=replace(sent.encoded, messages=None))], id="bare")
    report = json.loads(cli("diff", "full", "bare", "--json"))
    assert report["first_difference"] is None and "Run B kept no content" in report["notes"][0]


@pytest.mark.parametrize(
    ("old", "new", "percent", "status"),
    [
        ([1.0], [1.1], "10", 0),
        ([1.0], [1.11], " 10% ", 1),
        ([0.3], [0.1, 0.2], "0", 0),
        ([1.0], [0.5], "0", 0),
        ([], [0.01], "500", 1),
        ([1.0], [0.1, None], "10", 1),
        ([1.0, None], [0.1], "10", 1),
        ([1.0], [1.0], "nan", 2),
        ([1.0], [1.0], "-5", 2),
        ([1.0], [1.0], "ten", 2),
    ],
)
def test_the_gate_fails_on_growth_and_on_an_unknown_cost(cli, old, new, percent, status):
    for run_id, costs in (("old", old), ("new", new)):
        store_run([refused(), *(attempt(cost_usd=cost) for cost in costs)], id=run_id)
    text = cli("diff", "old", "new", "--fail-over", percent, status=status)
    assert ("unknown cost" in text) == (None in old + new)


def test_diff_needs_two_runs_that_exist(cli):
    store_run()
    assert "No run in" in cli("diff", "abc", "nope", status=1)
    assert "id is empty" in cli("diff", "abc", "", status=2)
