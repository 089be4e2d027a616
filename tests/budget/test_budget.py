"""What a budget lets through, refuses and counts, against the provider's own log."""

import asyncio
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal

import httpx2
import openai
import pytest

import everycall
from everycall import BudgetExceeded
from everycall.testing import inject, replay
from tests.budget.rig import CENT, PRICES, billed, body, budget, chat_url
from tests.support.clients import connect, each_client
from tests.support.programs import eventually
from tests.support.provider import Answer, Failure, Usage, unused_url


def test_a_loop_that_swallows_errors_stops_at_the_cap(ask, provider, sharing, caplog):
    """The refusals are recorded, and the log has one line at 80% and one for them all."""
    with everycall.record() as run, budget(0.095, name="night", **sharing) as cap:
        for _ in range(15):
            with suppress(Exception):
                ask()
        with pytest.raises(BudgetExceeded) as raised:
            ask()
    assert billed(provider) == 0.1
    assert (cap.spent_usd, cap.remaining_usd, cap.calls, cap.tokens, cap.refused) == pytest.approx(
        (0.1, 0, 10, 200, 6)
    )
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.name, error.limit, error.spent) == ("night", 0.095, pytest.approx(0.1))
    assert [each.outcome for each in run.attempts] == ["ok"] * 10 + ["refused"] * 6
    assert (run.totals.refused, run.totals.failed, run.totals.unknown_usage) == (6, 0, 0)
    assert "Refused by a budget, and not sent: 6 attempts." in run.summary()
    assert [line.split(". ")[0] for line in caplog.messages] == [
        "The budget 'night' has used $0.0800 of $0.0950.",
        "The budget 'night' refused a call",
    ]


@each_client()
@pytest.mark.parametrize("how", ["ask", "stream"])
async def test_every_client_is_counted_and_stopped(kind, how, provider):
    async def call():
        reply = await getattr(client, how)()
        return reply if how == "ask" else await reply.read()

    async with connect(kind, provider.url) as client, budget(0.015, name="night") as cap:
        await call()
        await call()
        with pytest.raises(Exception, match="budget 'night' refused") as raised:
            await call()
    assert isinstance(raised.value, BudgetExceeded)
    assert (provider.count, cap.spent_usd, cap.refused) == (2, pytest.approx(0.02), 1)


def test_an_sdks_hidden_retries_are_calls(provider):
    provider.default = Failure(500, headers={"retry-after-ms": "1"})
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="made-up", max_retries=9)
    with everycall.budget(calls=3) as cap, pytest.raises(BudgetExceeded, match="3 of 3 calls"):
        client.chat.completions.create(**body())
    assert (provider.count, cap.calls, cap.spent_usd, cap.remaining_usd) == (3, 3, 0, None)


def test_a_pool_that_reserves_too_much_waits_and_uses_all_the_money(ask, provider, sharing):
    """Each reserves five times what it costs, and none is refused while money is left."""
    provider.default = Answer(usage=CENT.usage, delay=0.02)
    with budget(0.195, **sharing) as cap, ThreadPoolExecutor(16) as pool:
        jobs = [pool.submit(ask, max_tokens=50) for _ in range(40)]
        refused = sum(isinstance(job.exception(), BudgetExceeded) for job in jobs)
    assert (billed(provider), refused, cap.refused) == (0.2, 20, 20)


async def test_a_hundred_tasks_hold_the_cap(provider, sharing):
    provider.default = Answer(usage=CENT.usage, delay=0.02)
    async with httpx2.AsyncClient(verify=False) as http, budget(0.095, **sharing) as cap:
        calls = (http.post(chat_url(provider), json=body()) for _ in range(100))
        results = await asyncio.gather(*calls, return_exceptions=True)
    assert (billed(provider), cap.spent_usd) == (0.1, pytest.approx(0.1))
    assert sum(isinstance(each, BudgetExceeded) for each in results) == 90


def test_a_wait_ends_after_max_wait_seconds(ask, provider, sharing):
    provider.default = Answer(usage=CENT.usage, hold=True)
    with budget(0.015, max_wait_seconds=0.1, **sharing) as cap, ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask)
        provider.wait_for(1)
        with pytest.raises(BudgetExceeded, match=r"max_wait_seconds=0\.1"):
            ask()
        provider.release()
        first.result()
    assert (provider.count, cap.spent_usd) == (1, pytest.approx(0.01))


@pytest.mark.parametrize("through_fallback", [False, True])
def test_a_threads_own_stream_counts_as_spent(ask, open_stream, provider, sharing, through_fallback):
    """Also where a Fallback reads that stream on a thread of its own. Waiting would time this test out."""
    llm = everycall.Fallback(everycall.Leg(), everycall.Leg(), idle_seconds=999)
    with budget(0.025, max_wait_seconds=999, **sharing):
        stream = (
            llm.stream(lambda _: open_stream().iter_lines())
            if through_fallback
            else open_stream().iter_lines()
        )
        next(stream)
        ask(max_tokens=50)
        ask(max_tokens=50)
        with pytest.raises(BudgetExceeded):
            ask(max_tokens=50)
        stream.close()
    assert provider.count == 3


async def test_a_blocking_call_does_not_wait_for_a_task_of_its_loop(ask, provider, sharing):
    provider.script(Answer(usage=CENT.usage, hold=True))
    async with httpx2.AsyncClient(verify=False) as http, budget(0.015, max_wait_seconds=999, **sharing):
        task = asyncio.create_task(http.post(chat_url(provider), json=body()))
        await asyncio.to_thread(provider.wait_for, 1)
        ask()
        provider.release()
        await task
    assert provider.count == 2


def test_two_threads_with_open_streams_do_not_wait_for_each_other(ask, open_stream, sharing):
    both_open = threading.Barrier(2)

    def work():
        stream = open_stream()
        both_open.wait()
        with suppress(BudgetExceeded):
            ask(max_tokens=50)
        stream.read()

    with budget(0.025, max_wait_seconds=999, **sharing) as cap, ThreadPoolExecutor(2) as pool:
        [job.result() for job in [pool.submit(work), pool.submit(work)]]
    assert (cap.calls, cap.refused) == (3, 1)


def test_nested_budgets_all_apply(ask):
    """What the outer one refuses costs the inner one nothing."""
    with budget(calls=3, name="outer") as outer:
        with budget(calls=1, name="first") as first, pytest.raises(BudgetExceeded, match="first"):
            [ask(), ask()]
        with budget(calls=9, name="second") as second, pytest.raises(BudgetExceeded, match="outer"):
            [ask(), ask(), ask()]
    assert [(each.calls, each.refused) for each in (outer, first, second)] == [(3, 1), (1, 1), (2, 0)]


def test_other_threads_and_later_calls_are_not_covered(ask):
    with ThreadPoolExecutor(1) as pool:
        inside = threading.Event()
        other = pool.submit(lambda: inside.wait() and ask())
        with budget(calls=0) as cap:
            inside.set()
            other.result()
    assert ask().status_code == 200 and cap.refused == 0


def test_replayed_and_injected_attempts_are_free(ask, tmp_path):
    with replay(tmp_path / "r.jsonl", mode="rewrite"):
        ask()
    with budget(calls=0) as cap, replay(tmp_path / "r.jsonl"), inject("server_error"):
        assert [ask().status_code, ask().status_code] == [500, 200]
    assert (cap.calls, cap.spent_usd) == (0, 0)


def test_what_failures_cost(ask, open_stream, http, provider):
    """Nothing where the provider did no work, and an estimate where the reply gave no usage."""
    provider.script(Failure(429), Answer("word " * 100, usage=None), Answer("word " * 100, stall_after=50))
    with budget(10, prices={"*": {"input": 1000, "output": 1000}}) as cap:
        ask()
        with pytest.raises(httpx2.ConnectError):
            http.post(f"{unused_url()}/v1/chat/completions", json=body())
        assert (cap.calls, cap.spent_usd) == (2, 0)
        ask(max_tokens=500)
        whole = cap.spent_usd
        assert 0.08 < whole < 0.2
        lines = open_stream(max_tokens=500).iter_lines()
        [next(lines) for _ in range(99)]
        del lines
        eventually(lambda: gc.collect() >= 0 and cap.spent_usd > whole)
        assert 0.04 < cap.spent_usd - whole < 0.1


@pytest.mark.parametrize(("longest", "reserved"), [(10, 4096), (3000, 6000)])
def test_the_reserve_without_an_output_limit(ask, open_stream, provider, longest, reserved):
    """A call beside an open stream goes just while the stream's reserve leaves room for its input."""
    for room, calls in [(100, 3), (0, 2)]:
        provider.script(Answer(usage=Usage(input=0, output=longest)))
        with budget(tokens=longest + reserved + room) as cap:
            ask()
            with closing(open_stream(max_tokens=None)), suppress(BudgetExceeded):
                ask()
        assert cap.calls == calls


def test_a_manual_attempt_is_counted_and_refused():
    with everycall.record() as run, budget(0.5) as cap:
        with everycall.attempt(model="m") as attempt:
            attempt.report(usage={"input_tokens": 3, "output_tokens": 4}, cost_usd=0.75)
        with pytest.raises(BudgetExceeded), everycall.step("ask"), everycall.attempt(model="m"):
            pytest.fail("the block must not run")
    assert (cap.spent_usd, cap.tokens) == (0.75, 7)
    assert [each.outcome for each in (*run.attempts, *run.steps)] == ["ok", "refused", "error"]


def test_a_model_without_a_price(ask, provider, caplog):
    with everycall.budget(1), pytest.raises(BudgetExceeded, match=r"model m has no price.*prices="):
        ask()
    with everycall.budget(1, when_unsure="allow") as allowing, everycall.budget(tokens=999):
        [ask(), ask()]
    assert (provider.count, allowing.calls, caplog.text.count("cannot check")) == (2, 2, 1)


def test_strict_never_passes_the_cap(ask, provider):
    """Even if every byte of the request is a token, and there are several answers."""
    provider.default = lambda request: Answer(usage=Usage(input=len(request.body), output=20))
    with budget(0.5, strict=True, prices={"*": {"input": 1000, "output": 1000}}) as cap:
        with pytest.raises(BudgetExceeded):
            while True:
                ask(n=2)
    assert 0.35 < cap.spent_usd <= 0.5


IMAGE = {
    "role": "user",
    "content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}],
}


@pytest.mark.parametrize(
    ("path", "fields", "reason"),
    [
        ("chat/completions", body(max_tokens=None), "no output limit"),
        ("chat/completions", body(messages=[IMAGE]), "an image"),
        ("chat/completions", body(service_tier="priority"), "dearer tier"),
        ("chat/completions", body(web_search_options={}), "a web search"),
        ("responses", {"input": "Hi", "max_output_tokens": 9, "previous_response_id": "r"}, "history"),
        (
            "responses",
            {"input": "Hi", "max_output_tokens": 9, "tools": [{"type": "web_search"}]},
            "web_search",
        ),
    ],
)
def test_strict_refuses_what_it_cannot_bound(http, provider, path, fields, reason):
    with budget(100, strict=True), pytest.raises(BudgetExceeded, match=reason):
        http.post(f"{provider.url}/v1/{path}", json={"model": "m", **fields})
    assert provider.count == 0


@pytest.mark.parametrize(
    ("settings", "kind", "said"),
    [
        ({}, ValueError, "needs a cap"),
        ({"usd": -1}, ValueError, "not negative"),
        ({"usd": float("nan")}, ValueError, "finite"),
        ({"usd": True}, TypeError, "not the bool"),
        ({"usd": "2.50"}, TypeError, "takes a number"),
        ({"calls": 1.5}, ValueError, "whole number"),
        ({"usd": 1, "period": "day"}, ValueError, "needs a `key`"),
        ({"usd": 1, "key": "ann"}, ValueError, "needs the `store`"),
        ({"usd": 1, "key": "ann", "store": "a.db", "period": "week"}, ValueError, '"month"'),
        ({"usd": 1, "when_unsure": "ask"}, ValueError, '"allow"'),
        ({"usd": 1, "max_wait_seconds": -1}, ValueError, "max_wait_seconds"),
        ({"usd": 1, "key": "ann", "store": "mysql://db"}, everycall.StoreError, "no store of the kind"),
    ],
)
def test_a_bad_setting_names_its_cure(settings, kind, said):
    with pytest.raises(kind, match=said):
        everycall.budget(**settings)


def test_a_budget_can_be_opened_again_and_leaves_no_patch(ask):
    """It keeps its counts, and is named after the line that made it."""
    before = vars(httpx2.HTTPTransport)["handle_request"]
    cap = everycall.budget(Decimal("0.005"), prices=PRICES)
    with cap:
        ask()
        with pytest.raises(RuntimeError, match="open already"), cap:
            pass
    with cap, pytest.raises(BudgetExceeded, match=r"test_budget\.py:\d+"):
        ask()
    assert vars(httpx2.HTTPTransport)["handle_request"] is before
