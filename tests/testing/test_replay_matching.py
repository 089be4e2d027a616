"""A request that asks the same thing plays, whatever varies around it."""

import json
import os
import uuid

import httpx2
import pytest

from everycall.testing import ReplayMiss, replay, script
from tests.support.clients import connect, each_client
from tests.support.provider import Answer, Failure, ToolCall, unused_url

CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/m:generateContent"
HI = [{"role": "user", "content": "Hi"}]
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.jsonl"


@pytest.fixture
def plays(path, provider):
    """Record one body, and say whether another gets its answer."""

    def plays(recorded, sent, endpoint=CHAT, **options):
        with httpx2.Client(base_url=provider.url, verify=False) as http:
            with replay(path, "rewrite"):
                live = http.post(endpoint, json={"model": "m", **recorded})
            try:
                with replay(path, "none", **options):
                    return http.post(endpoint, json={"model": "m", **sent}).content == live.content
            except ReplayMiss:
                return False

    return plays


def tool(name, *required):
    return {"type": "function", "function": {"name": name, "parameters": {"required": required}}}


def test_cache_key_does_not_matter(plays):
    assert plays({"input": HI, "prompt_cache_key": "1"}, {"input": HI, "prompt_cache_key": "2"}, "/responses")


def test_order_of_tools_and_of_required_names_does_not_matter(plays):
    recorded = {"messages": HI, "tools": [tool("find", "a", "b"), tool("pay")]}
    assert plays(recorded, {"messages": HI, "tools": [tool("pay"), tool("find", "b", "a")]})
    assert not plays(recorded, {"messages": HI, "tools": [tool("pay", "a", "b"), tool("find")]})


RESULTS = {
    CHAT: lambda pairs: {
        "messages": [{"role": "tool", "tool_call_id": id, "content": text} for id, text in pairs]
    },
    "/v1/responses": lambda pairs: {
        "input": [{"type": "function_call_output", "call_id": id, "output": text} for id, text in pairs]
    },
    "/v1/messages": lambda pairs: {
        "messages": [
            {"content": [{"type": "tool_result", "tool_use_id": id, "content": t} for id, t in pairs]}
        ]
    },
    "/model/m/converse": lambda pairs: {
        "messages": [{"content": [{"toolResult": {"toolUseId": id, "content": t}} for id, t in pairs]}]
    },
    GEMINI: lambda pairs: {
        "contents": [{"parts": [{"functionResponse": {"name": id, "response": t}} for id, t in pairs]}]
    },
}


@pytest.mark.parametrize("endpoint", RESULTS)
def test_parallel_results_may_come_in_any_order(endpoint, plays):
    """Each must still belong to its own call."""
    body = RESULTS[endpoint]
    recorded = body([("a", "rain"), ("b", "noon")])
    assert plays(recorded, body([("b", "noon"), ("a", "rain")]), endpoint)
    assert not plays(recorded, body([("a", "noon"), ("b", "rain")]), endpoint)


def test_order_of_other_messages_matters(plays):
    messages = [*HI, {"role": "user", "content": "Bye"}]
    assert not plays({"messages": messages}, {"messages": messages[::-1]})


def test_ids_that_a_framework_makes_up_for_gemini_do_not_matter(plays):
    def body(id):
        return {
            "contents": [
                {"parts": [{kind: {"id": id, "name": "f"}}]} for kind in ("functionCall", "functionResponse")
            ]
        }

    assert plays(body("one"), body("other"), GEMINI)


def test_ignored_fields_may_differ_or_be_absent(plays):
    recorded = {"messages": HI, "seed": 1, "metadata": {"trace": 1}}
    assert plays(recorded, recorded | {"seed": 2}, ignore_fields="seed")
    assert plays(recorded, {"messages": HI}, ignore_fields=["seed", "metadata.trace"])
    assert not plays(recorded, recorded | {"metadata": {"user": 1}}, ignore_fields=["metadata.trace"])
    with pytest.raises(TypeError, match="names of fields"):
        replay("x.jsonl", ignore_fields=[1])


@each_client("openai", "anthropic", "boto3")
async def test_masked_value_comes_back_as_it_was_sent(kind, path, provider):
    """That holds in a stream that splits it, too."""
    old, new = str(uuid.uuid4()), str(uuid.uuid4())
    provider.script(f"Done: {old}.", Answer(["Done: " + old[:9], old[9:] + "."]))
    async with connect(kind, provider.url) as client:
        for mode, id in (("rewrite", old), ("none", new)):
            with replay(path, mode, ignore=UUID):
                assert await client.ask(f"Close {id}") == f"Done: {id}."
                assert await (await client.stream(f"Close {id}")).read() == f"Done: {id}."
    assert provider.count == 2


def test_masked_value_comes_back_in_arguments(path, provider):
    """A value that needs escapes leaves them valid JSON, and a longer word that holds it is left alone."""
    provider.script(Answer(tool_calls=[ToolCall("read", {"path": "C:\\a1", "other": "C:\\a12"})]))
    for mode, folder in (("rewrite", "C:\\a1"), ("none", "C:\\b2")):
        with replay(path, mode, ignore=r"C:\\\w+"):
            body = {"model": "m", "messages": [{"role": "user", "content": f"Read {folder}"}]}
            message = httpx2.post(provider.url + CHAT, json=body, verify=False).json()["choices"][0][
                "message"
            ]
        arguments = json.loads(message["tool_calls"][0]["function"]["arguments"])
        assert arguments == {"path": folder, "other": "C:\\a12"}


@pytest.mark.parametrize(("replies", "warns"), [([Failure(401)] * 2, True), ([Failure(500), "Hi"], False)])
def test_file_of_failures_is_written_with_a_warning(replies, warns, path, provider, caplog):
    provider.script(*replies)
    with replay(path, "rewrite"):
        for _ in replies:
            httpx2.post(provider.url + CHAT, json={"model": "m", "messages": HI}, verify=False)
    assert path.exists()
    assert ("holds no successful reply (the last: 401)" in caplog.text) is warns


def test_no_key_is_needed_to_play(path, provider, monkeypatch):
    """Only the file's own providers get a placeholder, and only inside the block."""
    import openai

    def ask(**key):
        with openai.OpenAI(base_url=f"{provider.url}/v1", **key) as client:
            return client.chat.completions.create(model="m", messages=HI).choices[0].message.content

    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with replay(path, "rewrite"):
        assert "OPENAI_API_KEY" not in os.environ
        recorded = ask(api_key="given")
    with replay(path, "none"):
        assert ask() == recorded
        assert "ANTHROPIC_API_KEY" not in os.environ
    with script("Scripted"):
        assert ask() == "Scripted"
    assert "OPENAI_API_KEY" not in os.environ


def test_miss_is_shown_at_the_tests_own_line(pytester, path, provider):
    """That holds with the marker or a block, and where the test swallows the miss."""
    with replay(path, "rewrite"):
        body = {"model": "m", "messages": [{"role": "user", "content": "Refund it"}]}
        httpx2.post(provider.url + CHAT, json=body, verify=False)
    pytester.makepyfile(
        test_shop=f"""
        import contextlib, openai, pytest
        from everycall.testing import replay

        def ask():
            with openai.OpenAI(base_url="{unused_url()}/v1", max_retries=0) as client:
                client.chat.completions.create(model="m", messages=[dict(role="user", content="Return it")])

        @pytest.mark.replay({str(path)!r})
        def test_marked():
            ask()

        @pytest.mark.replay({str(path)!r})
        def test_swallowed():
            with contextlib.suppress(Exception):
                ask()

        def test_block():
            with replay({str(path)!r}):
                ask()
        """
    )
    import openai  # noqa: F401 - so that the inner run neither imports it again nor unloads it

    reports = pytester.inline_run("-p", "no:asyncio").getfailures()
    assert len(reports) == 3
    for report, line in zip(reports, (10, 15, 19), strict=True):
        text = report.longreprtext
        assert f"test_shop.py:{line}:" in text and '+ sent:     "Return it"' in text
        assert text.endswith("test_shop.py:6: ReplayMiss") and len(text.splitlines()) < 30
        assert "site-packages" not in text and "everycall/" not in text
