import json
import logging

import httpx2
import pytest
from anthropic import Anthropic
from openai import OpenAI

import everycall
from everycall import record
from tests.support.provider import Answer, Failure, ToolCall


@pytest.fixture
def everything_kept(tmp_path, caplog):
    """All that a finished run has left anywhere, as text."""
    caplog.set_level(logging.DEBUG, logger="everycall")

    def gather(run):
        store = everycall.open_store(tmp_path / "runs.db")
        records = [*run.attempts, *run.steps, *store.runs(), *store.attempts(), *store.steps()]
        files = (path.read_bytes().decode("latin-1") for path in tmp_path.iterdir())
        logs = (entry.getMessage() for entry in caplog.records if entry.name.startswith("everycall"))
        return "\n".join(
            [*map(repr, records), json.dumps([r.to_dict() for r in records]), run.summary(), *files, *logs]
        )

    return gather


def test_no_credential_is_kept(provider, tmp_path, everything_kept):
    """Not from a header, the query, the URL's user part or a body field, nor echoed by a 401."""
    keys = {place: f"Zq7{place}Xw9y" for place in ("header", "query", "user", "body", "nested")}
    echo = " ".join(keys.values())
    provider.script(
        Failure(401, message=f"Incorrect API key provided: {echo}", headers={"x-request-id": echo})
    )
    url = f"{provider.url}/v1/chat/completions?key={keys['query']}".replace("//", f"//me:{keys['user']}@")
    body = {
        "model": "m",
        "max_tokens": 5,
        "messages": [{"role": "system", "content": f"My keys are {echo}"}],
        "api_key": keys["body"],
        "data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": keys["nested"]}}}],
    }
    with record(tmp_path / "runs.db") as run, pytest.raises(RuntimeError), everycall.step("s"):
        reply = httpx2.post(url, json=body, headers={"x-api-key": keys["header"]})
        raise RuntimeError(reply.text)
    kept = everything_kept(run)
    assert "Incorrect API key" in kept and "Zq7" not in kept
    assert run.attempts[0].max_tokens == run.attempts[0].params["max_tokens"] == 5


@pytest.mark.parametrize("in_body", [False, True])
def test_a_resent_message_loses_a_key_that_has_become_known(provider, in_body):
    """A user pastes a key, and the agent then uses it while it still sends the history."""
    url, key = provider.url + "/v1/chat/completions", "Zq7pastedXw9y"
    body = {
        "model": "m",
        "messages": [{"role": role, "content": f"Use {key}"} for role in ("system", "user")],
    }
    with record() as run:
        httpx2.post(url, json=body)
        httpx2.post(
            url,
            json=body | {"api_key": key} if in_body else body,
            headers={} if in_body else {"x-api-key": key},
        )
    assert run.attempts[1].system_prompt == "Use [redacted]" and key not in str(run.attempts[1].to_dict())


def test_ever_new_credentials_do_not_have_the_history_redacted_for_ever():
    """The user's own function may be slow."""
    seen, transport = [], httpx2.MockTransport(lambda _: httpx2.Response(500))
    with record(redact=lambda text: seen.append(text) or text), httpx2.Client(transport=transport) as client:
        for number in range(200):
            body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
            client.post(
                "http://127.0.0.1/v1/chat/completions", json=body, headers={"x-api-key": f"Key{number:09}"}
            )
    assert seen.count("Hi") == 1


def test_without_content_no_marker_is_kept(provider, tmp_path, everything_kept):
    """Prompts, tool arguments and results, streamed text and error text go; the accounts stay."""
    provider.default = Answer("MARKER text", tool_calls=[ToolCall("add", {"a": "MARKER"})], always_usage=True)
    tool_call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '"MARKER"'}}
    messages = [
        {"role": "system", "content": "MARKER"},
        {"role": "assistant", "tool_calls": [tool_call]},
        {"role": "tool", "tool_call_id": "c", "content": "MARKER"},
    ]
    openai, anthropic = (
        OpenAI(base_url=provider.url, api_key="k"),
        Anthropic(base_url=provider.url, api_key="k"),
    )
    with record(tmp_path / "runs.db", content=False) as run, openai, anthropic:
        prediction = {"type": "content", "content": "MARKER"}
        list(
            openai.chat.completions.create(
                model="m", messages=messages, stream=True, prediction=prediction, n=1
            )
        )
        openai.responses.create(
            model="m", instructions="MARKER", prompt={"id": "p", "variables": {"a": "MARKER"}}
        )
        openai.embeddings.create(model="m", input="MARKER")
        openai.images.generate(model="m", prompt="MARKER")
        provider.script(Failure(400, message="MARKER is not allowed"))
        with pytest.raises(Exception, match="MARKER"), everycall.step("s"):
            anthropic.messages.create(model="m", max_tokens=5, system="MARKER", messages=messages[2:])
    assert "MARKER" not in everything_kept(run) and run.totals.attempts == 5
    first = run.attempts[0]
    assert (first.messages, first.message_count, first.params, first.usage.input_tokens) == (
        None,
        3,
        {"n": 1},
        10,
    )
    assert [(call.name, call.arguments) for call in first.tool_calls] == [("add", None)]


def test_nested_recordings_each_keep_their_own_rules(ask):
    """The inner one's `content=False` does not depend on the outer one's, nor change it."""
    with record() as outer, record(content=False) as inner:
        ask()
    assert (outer.attempts[0].text, inner.attempts[0].text) == ("Hello world", None)


def test_the_users_redaction_runs_after_ours_on_all_text(provider, ask, tmp_path, everything_kept):
    """It never sees a credential."""
    seen = []
    provider.script(Answer("Dear ann@x", tool_calls=[ToolCall("mail", {"to": "ann@x"})]))
    with record(
        tmp_path / "runs.db", redact=lambda text: seen.append(text) or text.replace("ann@x", "*")
    ) as run:
        with everycall.turn(session_id="ann@x"), everycall.step("for ann@x", user="ann@x"):
            ask("I am ann@x, with sk-abcdefghijklmnop0123456789", user="ann@x")
    assert "ann@x" not in everything_kept(run) and "sk-abc" not in "".join(seen)
    assert run.attempts[0].messages[0]["content"] == "I am *, with [redacted]"


@pytest.mark.parametrize("redact", [lambda text: 1 / 0, lambda text: None])
def test_a_broken_redaction_keeps_no_text(ask, redact, caplog):
    """The attempt is still counted, and the trouble is logged once."""
    with record(redact=redact) as run:
        ask()
    assert "Hello" not in str(run.attempts[0].to_dict()) and run.attempts[0].usage.input_tokens == 10
    assert caplog.text.count("`redact` function") == 1


def test_a_body_past_the_limit_passes_whole_and_is_kept_without_content(provider, ask):
    """The model and the usage are still known."""
    with record() as run:
        ask("x" * (64 * 2**20 + 1))
    [attempt] = run.attempts
    assert attempt.request_bytes == len(provider.requests[0].body) > 64 * 2**20
    assert (attempt.incomplete, attempt.messages, attempt.model) == ("too_large", None, "gpt-4o-mini")
    assert attempt.usage.input_tokens == 10
