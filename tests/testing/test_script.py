"""`script` and the bad answers of `inject`, through real SDKs, with nothing listening."""

import json

import httpx2
import pytest

import everycall
from everycall import ToolCall
from everycall.testing import ReplayMiss, inject, script
from tests.support.clients import connect, each_client
from tests.support.provider import unused_url

HI = [{"role": "user", "content": "Hi"}]
each_api = each_client("openai-async", "responses", "anthropic", "bedrock", "gemini", "boto3")


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(base_url=unused_url(), verify=False) as client:
        yield client


def post(http, path="/v1/chat/completions", **fields):
    return http.post(path, json={"model": "m", "messages": HI, **fields})


@each_api
async def test_answers_come_in_order_in_the_form_that_is_asked_for(kind):
    async with connect(kind, unused_url()) as client, script("one", "two"), everycall.record() as run:
        assert [await client.ask(), await (await client.stream()).read()] == ["one", "two"]
    assert [(each.source, each.outcome, each.text) for each in run.attempts] == [
        ("replay", "ok", "one"),
        ("replay", "ok", "two"),
    ]
    assert all(each.usage.input_tokens and each.usage.output_tokens for each in run.attempts)


def test_a_list_is_one_reply_and_calls_get_ids_of_their_own(http):
    find = ToolCall(id=None, name="find", arguments='{"q": 1}')
    with script(["Looking", find, ToolCall("mine", "clock", None)], find), everycall.record() as run:
        post(http), post(http, "/v1/messages")
    first, second = run.attempts
    assert (first.text, first.finish_reason) == ("Looking", "tool_calls")
    calls = first.tool_calls + second.tool_calls
    assert [(each.name, json.loads(each.arguments)) for each in calls] == [
        ("find", {"q": 1}),
        ("clock", {}),
        ("find", {"q": 1}),
    ]
    assert calls[1].id == "mine" and calls[0].id != calls[2].id


@each_client("openai", "anthropic", "boto3")
async def test_a_call_past_the_end_is_a_miss_even_if_it_is_swallowed(kind):
    async with connect(kind, unused_url(), retries=2) as client:
        with pytest.raises(ReplayMiss, match="has 1 answer, and one more"), script("only"):
            await client.ask()
            with pytest.raises(Exception, match="add an answer"):
                await client.ask()


def test_embeddings_get_no_scripted_or_bad_answer(http):
    with pytest.raises(ReplayMiss, match="Use replay"), script("text"), inject("refusal") as injection:
        http.post("/v1/embeddings", json={"model": "m", "input": "Hi"})
    assert injection.count == 0


@pytest.mark.parametrize(
    ("answer", "words"), [({"a": 1}, "JSON as text"), (ToolCall("1", "find", {"a": 1}), "json.dumps")]
)
def test_a_bad_answer_is_refused_at_once(answer, words):
    with pytest.raises(TypeError, match=words):
        script(answer)


def test_after_lets_attempts_pass_first_and_a_fault_takes_no_answer(http):
    with script("a", "b", "c", "d"), inject("auth", times=2, model="m", after=1) as injection:
        replies = [post(http, model=model) for model in ("other", "m", "m", "m", "m")]
    assert ([each.status_code for each in replies], injection.count) == ([200, 200, 401, 401, 200], 2)
    assert replies[-1].json()["choices"][0]["message"]["content"] == "c"


@pytest.mark.parametrize(("after", "error"), [(-1, ValueError), (None, TypeError)])
def test_a_bad_after(after, error):
    with pytest.raises(error, match="after must be"):
        inject("auth", after=after)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages"])
def test_bad_answers_are_proper_replies(http, path, stream):
    tools = [{"name": "find", "input_schema": {}}]
    with everycall.record() as run:
        for fault in ("empty_reply", "truncated", "refusal", "bad_tool_arguments", "unknown_tool"):
            with inject(fault):
                post(http, path, tools=tools, stream=stream)
    empty, truncated, refusal, bad_arguments, unknown = run.attempts
    assert {(each.source, each.status, each.outcome) for each in run.attempts} == {("injected", 200, "ok")}
    assert (empty.text, empty.tool_calls, empty.finish_reason) == (None, (), "stop")
    assert (truncated.text, truncated.finish_reason) == ("This answer is cut sh", "length")
    assert (refusal.text, refusal.finish_reason) == (None, "content_filter") and refusal.refusal
    assert [each.tool_calls[0].name for each in (bad_arguments, unknown)] == ["find", "no_such_tool"]
    assert "cut sh" in bad_arguments.tool_calls[0].arguments


@each_api
@pytest.mark.parametrize(
    ("fault", "health"), [("auth", "cooling"), ("context_length", "healthy"), ("content_filter", "healthy")]
)
async def test_fallback_knows_the_errors_for_what_they_are(kind, fault, health):
    """Each moves the call on with no retry, and only a bad key cools the leg."""
    llm = everycall.Fallback(everycall.Leg(model="big"), everycall.Leg(model="small"))
    async with connect(kind, unused_url()) as client, script("spare"):
        with inject(fault, times=None, model="big") as injection:
            assert await llm.acall(lambda leg: client.ask(model=leg.model)) == "spare"
    assert (injection.count, llm.state()["primary"]["health"]) == (1, health)
