"""A background response is one attempt, whose usage counts once however it is fetched."""

import pytest
from google import genai
from openai import AsyncOpenAI, DefaultAioHttpClient, InternalServerError, NotFoundError, OpenAI

import everycall
from everycall._records.totals import total
from everycall.testing import inject, replay
from tests.late.samples import interaction, plain, response, stream
from tests.support.provider import Failure

QUEUED, DONE = plain(response("queued")), plain(response("completed", (11, 7)))
CREATED = {"type": "response.created", "response": response("in_progress")}
COMPLETED = {"type": "response.completed", "response": response("completed", (11, 7))}


@pytest.fixture
def responses(provider):
    with OpenAI(base_url=provider.url + "/v1", api_key="key", max_retries=0) as client:
        yield client.responses


def ask(responses, **options):
    return responses.create(model="gpt-4o", input="Think", background=True, **options)


def counts(totals):
    return totals.attempts, totals.usage.input_tokens, totals.usage.output_tokens, totals.unknown_usage


@pytest.mark.parametrize("keep", [0, 100])
@pytest.mark.parametrize("stored", [False, True])
def test_usage_that_comes_later_counts_once(provider, responses, listener, tmp_path, stored, keep):
    provider.script(QUEUED, plain(response("in_progress")), DONE, DONE)
    store = tmp_path / "calls.db" if stored else None
    with everycall.record(store=store, observers=[listener], keep=keep) as run:
        ask(responses)
        assert run.totals.unknown_usage == 1
        for _ in range(3):
            responses.retrieve("resp_1")
    assert counts(run.totals) == (1, 11, 7, 0)
    assert run.totals.cost_usd == pytest.approx((11 * 2.5 + 7 * 10) / 1e6)
    assert listener.tokens == (11, 7)
    assert [each.id for each in listener.started] == [each.id for each in listener.ended]
    assert run.dropped == 0
    if keep:
        (attempt,) = run.attempts
        assert (attempt.late_reply, attempt.messages, attempt.text) == ("merged", ["Think"], "Done")
    if stored:
        with everycall.open_store(store) as opened:
            assert total(opened.attempts()) == run.totals


def test_another_run_may_fetch_it(provider, responses, tmp_path):
    provider.script(QUEUED, DONE)
    with everycall.record(store=tmp_path / "calls.db") as asking:
        ask(responses)
    with everycall.record(store=tmp_path / "calls.db") as fetching:
        responses.retrieve("resp_1")
    assert counts(fetching.totals) == (1, 11, 7, 0)
    with everycall.open_store(tmp_path / "calls.db") as store:
        assert counts(total(store.attempts(asking.id))) == (1, 11, 7, 0)
        assert list(store.attempts(fetching.id)) == []


@pytest.mark.parametrize("closes", [False, True])
def test_a_resumed_stream_completes_the_one_that_was_left(provider, responses, listener, closes):
    """Either stream may still be open when the recording ends."""
    provider.script(stream(CREATED, CREATED, gap=0.2), stream(COMPLETED))
    with everycall.record(observers=[listener]) as run:
        first = ask(responses, stream=True)
        next(first)
        if closes:
            first.close()
        resumed = responses.retrieve("resp_1", stream=True, starting_after=0)
        next(resumed)
        if not closes:
            resumed.close()
    first.close()
    resumed.close()
    assert counts(run.totals) == (1, 11, 7, 0)
    assert [(each.outcome, each.text, each.model) for each in run.attempts] == [("ok", "Done", "gpt-4o")]
    assert listener.tokens == (11, 7)


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (response("cancelled", (11, 2)), "cancelled"),
        (response("cancelled"), "cancelled"),
        (response("failed", error={"code": "server_error", "message": "Lost"}), "error"),
    ],
)
def test_it_may_end_badly(provider, responses, listener, last, outcome):
    provider.script(QUEUED, plain(last), plain(last))
    with everycall.record(observers=[listener]) as run:
        ask(responses)
        responses.cancel("resp_1")
        responses.retrieve("resp_1")
    assert [each.outcome for each in run.attempts] == [outcome]
    assert run.totals.usage.output_tokens == (2 if last["usage"] else None)
    assert len(listener.ended) == 2


def test_a_poll_is_no_attempt(provider, responses):
    survey = {"id": "7", "status": "completed", "answers": []}
    history = response("completed", (11, 7), background=False)
    provider.script(plain(response("in_progress")), plain(survey), plain(history), Failure(404))
    with everycall.record() as run:
        for _ in range(3):
            responses.retrieve("resp_1")
        with pytest.raises(NotFoundError):
            responses.retrieve("resp_1")
    assert (run.attempts, run.dropped) == ([], 0)


def test_a_reply_that_came_whole_is_not_counted_again(provider, responses, listener):
    provider.script(stream(CREATED, COMPLETED), DONE)
    with everycall.record(observers=[listener]) as run:
        list(ask(responses, stream=True))
        responses.retrieve("resp_1")
    assert counts(run.totals) == (1, 11, 7, 0)
    assert len(listener.ended) == 1


def test_observers_get_only_what_a_cut_stream_had_not_told(provider, responses, listener):
    partial = {"type": "response.in_progress", "response": response("in_progress", (11, 2))}
    provider.script(stream(partial), DONE)
    with everycall.record(observers=[listener]) as run:
        list(ask(responses, stream=True))
        responses.retrieve("resp_1")
    assert listener.tokens == (11, 7)
    assert sum(each.cost_usd for each in listener.ended) == pytest.approx(run.totals.cost_usd)
    assert (counts(run.totals), run.totals.failed) == ((1, 11, 7, 0), 0)


def test_it_takes_the_users_rates_and_privacy(provider, responses):
    provider.script(QUEUED, DONE)
    with everycall.record(content=False, prices={"my-deployment": {"input": 1e6, "output": 0}}) as run:
        responses.create(model="my-deployment", input="Think", background=True)
        responses.retrieve("resp_1")
    assert [(each.cost_usd, each.text) for each in run.attempts] == [(11, None)]


def test_faults_and_replay_leave_a_fetch_alone(provider, responses, tmp_path):
    provider.default = DONE
    with inject("server_error"):
        assert responses.retrieve("resp_1").status == "completed"
    with replay(tmp_path / "replies.json"):
        assert responses.cancel("resp_1").status == "completed"
    assert provider.count == 2
    assert not (tmp_path / "replies.json").exists() or "resp_1" not in (tmp_path / "replies.json").read_text()


def test_a_fallback_neither_retries_a_fetch_nor_hides_it(provider):
    provider.script(QUEUED, Failure(503), DONE)
    legs = [
        everycall.Leg(base_url=provider.url + "/v1", api_key="key", model=name) for name in ("gpt-4o", "o3")
    ]
    http_client = everycall.Fallback(*legs).http_client()
    with everycall.record() as run:
        with OpenAI(
            base_url=provider.url + "/v1", api_key="key", max_retries=0, http_client=http_client
        ) as client:
            ask(client.responses)
            with pytest.raises(InternalServerError):
                client.responses.retrieve("resp_1")
            client.responses.retrieve("resp_1")
    assert (counts(run.totals), provider.count) == ((1, 11, 7, 0), 3)


@pytest.mark.parametrize("http_client", [None, DefaultAioHttpClient])
async def test_async_clients(provider, http_client):
    provider.script(QUEUED, plain(response("completed", (11, 7)), encoding="gzip"))
    options = {
        "base_url": provider.url + "/v1",
        "api_key": "key",
        "http_client": http_client and http_client(),
    }
    async with everycall.record() as run, AsyncOpenAI(**options) as client:
        await ask(client.responses)
        await client.responses.retrieve("resp_1")
    assert counts(run.totals) == (1, 11, 7, 0)


@pytest.mark.parametrize("how", ["get", "stream", "cancel"])
def test_gemini_interactions(provider, how):
    last = interaction("cancelled" if how == "cancel" else "completed", (11, 7))
    event = {"event_type": "interaction.completed", "event_id": "9", "interaction": last}
    provider.script(
        *[plain(interaction("in_progress"))] * 2, stream(event) if how == "stream" else plain(last)
    )
    with (
        everycall.record() as run,
        genai.Client(api_key="key", http_options={"base_url": provider.url}) as client,
    ):
        client.interactions.create(model="gemini-2.5-flash", input="Think", background=True)
        client.interactions.get("int_1")
        if how == "stream":
            list(client.interactions.get("int_1", stream=True))
        else:
            getattr(client.interactions, how)("int_1")
    assert counts(run.totals) == (1, 11, 7, 0)
    assert [(each.api, each.late_reply) for each in run.attempts] == [("gemini.interactions", "merged")]
