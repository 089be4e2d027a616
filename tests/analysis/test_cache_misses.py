"""Each reason of a cache miss is named, placed and priced, and a miss that is no fault is left alone."""

import pytest
from msgspec.structs import replace

from everycall._analysis import explain
from everycall._analysis.cache_rules import rule_for
from everycall._analysis.prompts import PromptReader
from everycall._prices import Prices
from tests.analysis.traffic import POLICY, Anthropic, OpenAI, Say, Traffic, Use, chat


def only_miss(traffic, reason, ids, tokens=None, rel=0.01):
    """With `tokens`, it must cost what reading that many from the cache would have saved."""
    [found] = explain(traffic.attempts).findings
    assert (found.kind, found.reason, found.attempt_ids) == ("cache_miss", reason, ids)
    assert f"#{ids[0][1:]} at agent.py:7 ask" in found.message
    if tokens:
        saving = traffic.provider.write - traffic.provider.read
        assert found.cost_usd == pytest.approx(tokens * saving / 1e6, rel=rel)
    return found


def findings(traffic):
    return explain(traffic.attempts).findings


def test_a_clock_in_the_system_prompt_is_one_finding(traffic):
    traffic.with_clock(4)
    found = only_miss(traffic, "system_changed", ("a2", "a3", "a4"), 6000 + 6020 + 6040)
    assert found.before.startswith("It is 09:08. Rule") and found.after.startswith("It is 09:09. Rule")


def test_two_system_prompts_that_change_are_two_findings_with_the_dearer_first(traffic):
    for name, turns in (("Billing", 2), ("Returns", 3)):
        for turn in range(turns):
            traffic.call(chat(turn + 1, name), 6000, system=f"{name} desk, ticket {turn}. {POLICY}")
    assert [each.attempt_ids for each in findings(traffic)] == [("a4", "a5"), ("a2",)]


def test_reordered_tools(traffic):
    traffic.call(chat(1), 6000, tools=["find", "send"])
    traffic.call(chat(2), 6020, tools=["send", "find"])
    found = only_miss(traffic, "tools_changed", ("a2",), 6000)
    assert (found.before[:4], found.after[:4]) == ("find", "send") and "order" in found.message


def test_an_edited_message_costs_only_what_was_not_read(traffic):
    report = Say("assistant", "The report. " * 2000)
    traffic.call([Say("user", "It is Monday."), report, Say("user", "More?")], 12_000)
    edited = [Say("user", "It is Friday."), report, Say("user", "More?"), *chat(2)[1:]]
    traffic.call(edited, 12_020, read=5600)
    found = only_miss(traffic, "messages_changed", ("a2",), 12_000 - 5600)
    assert (found.before, found.after) == ("It is Monday.", "It is Friday.")
    assert "Message 1 (user)" in found.message


def test_a_first_message_that_is_rewritten_each_time_is_followed_by_its_reply(traffic):
    traffic.call([Say("user", f"At 09:00 {POLICY}")], 6000, system="Help.", text="Answer 0 on shipping")
    traffic.call([Say("user", f"At 09:01 {POLICY}"), *chat(2)[1:]], 6020, system="Help.")
    only_miss(traffic, "messages_changed", ("a2",), 6000)


def test_a_sliding_window_loses_the_messages_that_it_keeps(traffic):
    long = [Say(each.role, f"{each.text} {'x' * 4000}") for each in chat(6)]
    traffic.call(long[:9], 9000, system="Help.")
    traffic.call(long[2:], 9000, system="Help.")
    only_miss(traffic, "messages_changed", ("a2",), 7000)


def test_another_model(traffic):
    traffic.call(chat(1), 6000, model=traffic.provider.other_model)
    traffic.call(chat(2), 6020)
    found = only_miss(traffic, "model_changed", ("a2",), 6000)
    assert (found.before, found.after) == (traffic.provider.other_model, traffic.provider.model)


@pytest.mark.parametrize(("pause_s", "reason"), [(290, "unknown"), (900, "expired")])
def test_an_unchanged_prefix_that_was_not_read(traffic, pause_s, reason):
    traffic.call(chat(1), 6000)
    traffic.call(chat(2), 6020, after_s=pause_s)
    assert only_miss(traffic, reason, ("a2",), 6000).before is None


@pytest.mark.parametrize(
    ("provider", "settings"),
    [
        (OpenAI(), {"prompt_cache_retention": "24h"}),
        (OpenAI(), {"prompt_cache_options": {"ttl": "30m"}}),
        (Anthropic(), {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
    ],
)
def test_a_longer_lifetime_that_was_asked_for_has_not_expired(provider, settings):
    traffic = Traffic(provider)
    traffic.call(chat(1), 6000, settings=settings, marked="request")
    traffic.call(chat(2), 6020, settings=settings, marked="request", after_s=900)
    only_miss(traffic, "unknown", ("a2",))


def test_claude_without_markers_would_have_saved_the_reads_less_the_writes():
    traffic = Traffic(Anthropic())
    for turn in range(3):
        traffic.call(chat(turn + 1), 6000 + 20 * turn, marked=False)
    found = only_miss(traffic, "not_requested", ("a2", "a3"))
    assert found.cost_usd == pytest.approx((12_020 * 2.7 - 6020 * 0.75) / 1e6)
    assert "cache_control" in found.message


def test_openai_in_explicit_mode_needs_a_breakpoint():
    traffic = Traffic(OpenAI())
    for turn in (1, 2):
        traffic.call(chat(turn), 6000, settings={"prompt_cache_options": {"mode": "explicit"}})
    assert "prompt_cache_breakpoint" in only_miss(traffic, "not_requested", ("a2",), 6000).message


@pytest.mark.parametrize(("tokens", "reasons"), [(8000, []), (30_000, ["not_requested"])])
@pytest.mark.parametrize("keeps_blocks", [True, False], ids=["format 2", "format 1"])
def test_a_marker_on_the_system_prompt_is_enough_until_the_history_outgrows_it(tokens, reasons, keeps_blocks):
    traffic = Traffic(Anthropic())
    for turn in (1, 2):
        sent = traffic.call(chat(turn), tokens, read=5600, marked="system")
        if not keeps_blocks:
            traffic.attempts[-1] = replace(sent, encoded=replace(sent.encoded, system=()), cost_source=None)
    assert [each.reason for each in findings(traffic)] == reasons
    assert all("covers the history" in each.message for each in findings(traffic))


def test_a_history_that_the_provider_holds_is_followed():
    traffic = Traffic(OpenAI())
    for turn in range(2):
        body = {"model": "gpt-4.1", "instructions": f"Day {turn}. {POLICY}", "input": "Go on."}
        usage = {"input_tokens": 6000, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 0}}
        answer = {
            "id": f"resp_{turn}",
            "object": "response",
            "status": "completed",
            "output": [],
            "usage": usage,
        }
        earlier = {"previous_response_id": "resp_0"} if turn else {}
        traffic.exchange("https://api.openai.com/v1/responses", body | earlier, answer)
    only_miss(traffic, "system_changed", ("a2",), 6000)


@pytest.mark.parametrize("model", ["gpt-4.1", "house-model"])
def test_the_users_own_rates_are_worked_out_from_the_costs(model):
    traffic = Traffic(OpenAI(), Prices({"*": {"input": 10, "output": 11, "cache_read": 7}}))
    traffic.healthy([chat(1), chat(2)], model=model)
    traffic.call(chat(3), 6100, system=f"New. {POLICY}", model=model)
    assert only_miss(traffic, "system_changed", ("a3",)).cost_usd == pytest.approx(6020 * 3 / 1e6)


def test_own_rates_that_never_read_the_cache_are_assumed_to_have_the_lists_discount():
    traffic = Traffic(OpenAI(), Prices({"*": {"input": 10, "output": 11}}))
    traffic.with_clock(2)
    found = only_miss(traffic, "system_changed", ("a2",))
    assert found.cost_usd == pytest.approx(6000 * 7.5 / 1e6, rel=0.01) and "assume" in found.message


@pytest.mark.parametrize("fault", [{"marked": False}, {"system": f"New. {POLICY}"}])
def test_a_prefix_that_would_have_expired_anyway_has_no_other_cure(fault):
    traffic = Traffic(Anthropic())
    traffic.call(chat(1), 6000, **fault)
    traffic.call(chat(2), 6020, after_s=900)
    assert findings(traffic) == ()


def test_own_rates_that_give_no_discount_lose_nothing():
    traffic = Traffic(OpenAI(), Prices({"*": {"input": 10, "output": 11}}))
    traffic.healthy([chat(1), chat(2)])
    traffic.call(chat(3), 6100, system=f"New. {POLICY}")
    assert findings(traffic) == ()


def test_a_discount_on_the_whole_call_applies_to_its_waste(traffic):
    traffic.with_clock(2)
    traffic.attempts = [replace(each, cost_usd=each.cost_usd / 2) for each in traffic.attempts]
    only_miss(traffic, "system_changed", ("a2",), 3000)


def test_an_unpriced_miss_has_no_cost(traffic):
    traffic.with_clock(2)
    traffic.attempts = [replace(each, cost_usd=None, cost_source=None) for each in traffic.attempts]
    assert only_miss(traffic, "system_changed", ("a2",)).cost_usd is None
    assert "No price is known for 2 attempts" in explain(traffic.attempts).notes[0]


@pytest.mark.parametrize(
    ("model", "min_tokens", "lifetime_s", "needs_markers"),
    [
        ("claude-sonnet-4-5-20250929", 1024, 300, True),
        ("claude-opus-4-20250514", 1024, 300, True),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 4096, 300, True),
        ("anthropic/claude-opus-4.6", 4096, 300, True),
        ("claude-3-5-haiku-latest", 2048, 300, True),
        ("claude-opus-5", 512, 300, True),
        ("gpt-4o-mini", 1024, 300, False),
        ("o3", 1024, 300, False),
        ("gpt-5.5", 2048, 86_400, False),
        ("gpt-5.6-sol", 1024, 1800, False),
        ("gemini-2.5-pro", 2048, 300, False),
        ("gemini-3.5-flash", 4096, 300, False),
    ],
)
def test_a_model_is_known_by_any_of_its_names(model, min_tokens, lifetime_s, needs_markers):
    prompt = PromptReader().read(Traffic(OpenAI()).call(chat(1), 10))
    assert rule_for(model, prompt)[:3] == (min_tokens, lifetime_s, needs_markers)


def test_a_healthy_agent_has_no_finding(traffic):
    uses = [Use(f"t{n}", "find", {"page": n}, f"Page {n}") for n in range(8)]
    traffic.healthy([[*chat(1), *uses[:turn]] for turn in range(9)], tools=["find", "send"])
    assert findings(traffic) == ()


def test_a_prompt_under_the_minimum_cannot_be_cached(traffic):
    for turn in range(3):
        traffic.call(chat(turn + 1), 900 + turn, system=f"It is 09:0{turn}. Be kind.", marked=False)
    assert findings(traffic) == ()


@pytest.mark.parametrize("same_task", [True, False])
def test_sub_agents_that_interleave_are_told_apart(traffic, same_task):
    for turn in range(3):
        for worker in range(3):
            history, system = (
                chat(turn + 1, "all" if same_task else f"part {worker}"),
                f"Worker {worker}. {POLICY}",
            )
            traffic.call(history, 6000 + 20 * turn, 5980 + 20 * turn if turn else 0, system=system)
    assert findings(traffic) == ()


def test_only_the_faulty_one_of_interleaved_sub_agents_is_blamed(traffic):
    for turn in range(3):
        traffic.call(chat(turn + 1, "apples"), 6000, 5990 if turn else 0)
        traffic.call(chat(turn + 1, "pears"), 6000, system=f"Turn {turn}. {POLICY}")
    only_miss(traffic, "system_changed", ("a4", "a6"), 12_000)


def test_calls_that_share_their_examples_are_no_conversation(traffic):
    for number in range(4):
        traffic.call([*chat(3)[:-1], Say("user", f"Label {number}")], 6000, text="Answer 1 on shipping")
    assert findings(traffic) == ()


@pytest.mark.parametrize("keeps_task", [True, False])
def test_compaction_is_no_fault(traffic, keeps_task):
    traffic.healthy([chat(turn) for turn in range(1, 9)])
    traffic.call([*chat(9)[:-1], Say("user", "Sum it up.")], 6200, system="You write summaries. " * 1100)
    compacted = [*chat(1)[:keeps_task], Say("user", "So far: all is well."), *chat(9)[-4:]]
    traffic.call(compacted, 5900)
    traffic.call([*compacted, *chat(10)[-2:]], 5920, 5900)
    assert findings(traffic) == ()


def test_retries_and_fallbacks_are_no_fault(traffic):
    failed = {"outcome": "error", "status": 529, "usage": None, "cost_usd": None, "text": None}
    traffic.call(chat(1), 6000, settings={"temperature": 0})
    traffic.call(chat(2), 6020, settings={"temperature": 0}, **failed)
    traffic.call(chat(2), 6020, 6000, settings={"temperature": 0}, retry_count=1)
    traffic.call(chat(3), 6040, **failed)
    traffic.call(chat(3), 6040, model=traffic.provider.other_model, retry_count=1)
    assert findings(traffic) == ()


def test_a_cache_cannot_be_read_before_it_is_written(traffic):
    traffic.call(chat(1), 6000)
    traffic.call(chat(2), 6020, after_s=0.2)
    assert findings(traffic) == ()


@pytest.mark.parametrize("model", ["gpt-4-turbo", "llama3.2"])
def test_a_model_without_a_cache_misses_none(model):
    traffic = Traffic(OpenAI())
    for turn in (1, 2):
        traffic.call(chat(turn), 6000, system=f"Turn {turn}. {POLICY}", model=model)
    assert findings(traffic) == ()


def test_a_cache_count_that_is_not_reported_shows_nothing():
    traffic = Traffic(OpenAI())
    traffic.with_clock(2)
    explanation = explain(
        replace(each, usage=replace(each.usage, cache_read_tokens=None)) for each in traffic.attempts
    )
    assert explanation.findings == () and "No cache count" in explanation.notes[0]
