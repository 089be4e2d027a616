"""Ollama's own API, through its SDK: records, cut streams, fallback and injected faults."""

import json

import httpx
import ollama
import pytest

import everycall
from everycall import Fallback, Leg
from everycall._wire import conversation
from everycall.testing import inject
from tests.fallback.test_agreement import ASK, check_every_cut
from tests.support.provider import Raw
from tests.wire import samples as s

CHAT, GENERATE = "http://h/api/chat", "http://h/api/generate"
HISTORY = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
FIND = {"function": {"name": "find", "arguments": s.ARGUMENTS}}
COUNTS = {"done_reason": "stop", "prompt_eval_count": 11, "eval_count": 7}


def line(content="", done=False, tool_calls=None, **fields):
    message = {"role": "assistant", "content": content, "tool_calls": tool_calls}
    return s.encode({"model": "m-1", "message": message, "done": done, **fields}) + b"\n"


LINES = [line("Héllo"), line(" wörld", tool_calls=[FIND]), line(done=True, tool_calls=[FIND], **COUNTS)]
PLAIN = line(s.TEXT, True, [FIND, FIND], **COUNTS)
FAILED = b'{"error": "the runner has stopped"}\n'


def reply(*lines, status=200):
    return Raw(b"".join(lines), status=status, content_type="application/x-ndjson")


def chat(client, stream=True, **options):
    answer = client.chat("m", HISTORY, stream=stream, **options)
    return list(answer) if stream else [answer]


def text_of(chunks):
    return "".join(chunk.message.content for chunk in chunks)


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture
def client(server):
    with ollama.Client(server.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_is_recorded_whole(server, client, stream):
    """Text, tool calls from any line, usage, and the request as a conversation."""
    server.default = reply(*LINES) if stream else reply(PLAIN)
    tools = [{"type": "function", "function": {"name": "find"}}]
    with everycall.record() as run:
        chat(client, stream, tools=tools, format={"type": "object"}, options={"num_predict": 9, "top_k": 3})
    [attempt] = run.attempts
    assert (attempt.api, attempt.outcome, attempt.streaming, attempt.text) == (
        "ollama.chat",
        "ok",
        stream,
        s.TEXT,
    )
    assert [(call.name, json.loads(call.arguments)) for call in attempt.tool_calls] == [
        ("find", s.ARGUMENTS)
    ] * 2
    assert (attempt.usage.input_tokens, attempt.usage.output_tokens, attempt.finish_reason) == (
        11,
        7,
        "tool_calls",
    )
    assert (attempt.system_prompt, attempt.max_tokens, attempt.response_model) == ("Be brief.", 9, "m-1")
    said = conversation.read(attempt)
    assert [(message.role, message.text) for message in said.messages] == [
        ("system", "Be brief."),
        ("user", "Hi"),
    ]
    assert ([tool.name for tool in said.tools], said.settings.sampling.top_k) == (["find"], 3)
    assert json.loads(said.settings.output_format.schema) == {"type": "object"}


def test_generate_keeps_its_content_out_of_params():
    """So `content=False` drops all of it. Without `stream`, the reply streams."""
    content = {"prompt": "a", "system": "b", "suffix": "c", "context": [1], "images": ["d"], "template": "e"}
    request = s.ask(GENERATE, {"model": "m", "raw": True, **content})
    assert (request.streaming, request.system_prompt, request.params) == (True, "b", b'{"raw":true}')
    answer = s.answer(None, b'{"response":"Hi","done":false}\n{"done":true,"eval_count":2}', request=request)
    assert (answer.outcome, answer.text, answer.usage.input_tokens, answer.usage.output_tokens) == (
        "ok",
        "Hi",
        None,
        2,
    )


@pytest.mark.parametrize("body", [LINES[0], b"".join(LINES[:2]), LINES[0] + LINES[1][:20]])
def test_a_stream_without_its_last_line(body):
    """It is cut if the server ended it, and abandoned if the reader did."""
    assert s.answer(CHAT, body).error_type == "stream_cut"
    assert s.answer(CHAT, body, complete=False).outcome == "abandoned"


def test_errors():
    """One inside a stream keeps the text before it."""
    answer = s.answer(CHAT, LINES[0] + FAILED)
    assert (answer.error_type, answer.error, answer.text) == (
        "stream_error",
        "the runner has stopped",
        "Héllo",
    )
    assert s.answer(CHAT, FAILED, status=500).error == "the runner has stopped"


def test_thinking():
    """It is beside the text, wherever that is."""
    chats = b'{"message": {"thinking": "H"}, "done": false}\n{"message": {"thinking": "m."}, "done": true}'
    for answer in (s.answer(CHAT, chats), s.answer(CHAT, {"response": "", "thinking": "Hm.", "done": True})):
        assert (answer.outcome, answer.reasoning, answer.text) == ("ok", "Hm.", None)


def test_embeddings(server, client):
    """A batch, the older endpoint, and a failure."""
    batch = {"model": "m-1", "embeddings": [[0.5], [1.5]], "prompt_eval_count": 4}
    server.script(Raw(s.encode(batch)), Raw(b'{"embedding": [0.5]}'), Raw(FAILED, status=500))
    with everycall.record() as run:
        client.embed("m", ["a", "b"])
        client.embeddings("m", "a")
        with pytest.raises(ollama.ResponseError):
            client.embed("m", "a")
    assert {(each.api, each.incomplete) for each in run.attempts} == {("ollama.embed", None)}
    assert [(each.messages, each.usage and each.usage.input_tokens, each.error) for each in run.attempts] == [
        (["a", "b"], 4, None),
        (["a"], None, None),
        (["a"], None, "the runner has stopped"),
    ]


def test_another_service_at_the_same_path():
    """Many web applications have an `/api/chat`. Their replies are not called cut."""
    answer = s.answer(CHAT, b"".join(s.data({"type": "text-delta", "delta": "Hi"}, b"[DONE]")))
    assert (answer.outcome, answer.incomplete) == ("ok", "unparsed")


@pytest.mark.parametrize("read_size", [None, 1])
def test_the_record_and_fallback_agree(read_size):
    """Only the whole stream passes."""
    assert check_every_cut(CHAT, ASK, [line(), *LINES], read_size) == [False] * 4 + [True]
    assert not any(check_every_cut(CHAT, ASK, [LINES[0], FAILED], read_size))


def test_fallback_over_the_sdk(server, client):
    """Before content, a cut or an error is unseen. After it, a cut is raised."""
    llm = Fallback(Leg(client, max_attempts=9), Leg(client), backoff_seconds=0)

    def stream():
        return text_of(llm.stream(lambda leg: leg.client.chat("m", HISTORY, stream=True)))

    server.default = reply(*LINES)
    server.script(reply(line()), reply(line(), FAILED), reply(FAILED, status=503))
    assert (stream(), server.count) == (s.TEXT, 4)
    server.script(reply(LINES[0]), reply(PLAIN))
    assert llm.call(lambda leg: leg.client.chat("m", HISTORY)).done
    server.script(reply(*LINES[:2]))
    with pytest.raises(ConnectionError, match="cut short"):
        stream()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fault", "requests"), [("rate_limit", 2), ("server_error", 2), ("stream_error", 2), ("quota", 1)]
)
def test_injected_errors(client, fault, requests, stream):
    """The SDK raises its own exception, and Fallback retries all but a spent quota."""
    llm = Fallback(Leg(client), Leg(), backoff_seconds=0)
    with inject(fault, times=None) as injection:
        assert llm.call(lambda leg: leg.client and chat(leg.client, stream)) is None
        assert injection.count == requests
        with pytest.raises(ollama.ResponseError, match="Injected"):
            chat(client, stream)


def test_an_injected_cut_gives_text_first(client):
    """On both endpoints."""
    with inject("cut_stream", times=2):
        chats, texts = client.chat("m", HISTORY, stream=True), client.generate("m", "Hi", stream=True)
        assert next(chats).message.content == next(texts).response == "This answer is cut sh"
    for rest in (chats, texts):
        with pytest.raises(httpx.RemoteProtocolError):
            next(rest)
