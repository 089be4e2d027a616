"""Which requests are model calls, and what is read from them."""

import gzip
import json
import subprocess
import sys

import httpx
import pytest

from everycall._wire import routes
from tests.wire.samples import (
    ASK,
    BEDROCK,
    CHAT,
    EMBEDDINGS,
    GEMINI,
    MESSAGES,
    RESPONSES,
    VERTEX,
    ask,
    encode,
)

HI = {"role": "user", "content": "Hi"}


def values(raws):
    return [json.loads(bytes(raw)) for raw in raws]


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/chat/completions", "openai.chat"),
        ("/api/paas/v4/chat/completions/", "openai.chat"),
        ("/v1/chat/completions#stream", "openai.chat"),
        ("/openai/deployments/x/chat/completions?api-version=1&next=/a", "openai.chat"),
        ("/v1/responses", "openai.responses"),
        ("/v1/embeddings", "openai.embeddings"),
        ("/v1/messages?beta=true", "anthropic.messages"),
        ("/v1/publishers/anthropic/models/c@1:streamRawPredict", "anthropic.messages"),
        ("/v1beta/models/g:generateContent?key=k", "gemini.generate"),
        ("/v1beta/models/g%3AstreamGenerateContent", "gemini.generate"),
        ("/model/a.b%3A0/converse-stream", "bedrock.converse"),
        ("/v1/completions", "other"),
        ("/v1/responses/compact", "other"),
        ("/v1/audio/transcriptions", "other"),
        ("/v1beta/models/g:batchEmbedContents", "other"),
        ("/v1/messages/count_tokens", None),
        ("/v1/messages/batches", None),
        ("/v1/responses/input_tokens", None),
        ("/v1/responses/resp_1/cancel", None),
        ("/v1/chat/completions/chatcmpl-1", None),
        ("/v1/threads/t/messages", None),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", None),
        ("/v1beta/models/g:countTokens", None),
        ("/v1beta/models/g:batchGenerateContent", None),
        ("/model/a.b/count-tokens", None),
        ("/chain/invoke", None),
        ("/search?next=/v1/chat/completions", None),
        ("/v1/files", None),
        ("", None),
    ],
)
def test_routes(path, api):
    """A POST is known by its path's suffix; no other method is a model call."""
    assert getattr(routes.match("POST", path), "api", None) == api
    assert routes.match("GET", path) is None


def test_routes_import_nothing():
    """The module that every request meets loads no third-party code."""
    code = "import sys, everycall._wire.routes; assert 'msgspec' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://discord.test/api/channels/1/messages", {"content": "hi"}),
        ("https://discord.test/api/channels/1/messages", None),
        ("https://sms.test/v1/messages", {"messages": [{"to": "1"}]}),
        ("https://sms.test/v1/messages", b"To=1&Body=hi"),
        ("https://cars.test/v1/messages", {"model": "S", "messages": "two"}),
        ("https://survey.test/v1/responses", {"input": "yes"}),
        ("https://course.test/v1/completions", {"lesson": 3}),
        ("https://serve.test/model/chain/invoke", {"input": "hi"}),
        ("https://serve.test/v1/models/iris:predict", {"instances": [[1, 2]]}),
        ("https://chat.googleapis.com/v1/spaces/s/messages", {"text": "hi"}),
    ],
)
def test_other_traffic(url, body):
    """A suffix that other services use is no model call without the body's shape."""
    assert ask(url, body) is None


@pytest.mark.parametrize(
    ("url", "provider", "base_url", "model"),
    [
        (CHAT, "openai", "https://api.openai.com/v1", None),
        ("http://u:p@ss@[::1]:80/v1/chat/completions?key=k#f", "::1", "http://[::1]:80/v1", None),
        ("https://api.openai.com.evil.test/chat/completions", "api.openai.com.evil.test", ..., None),
        ("https://API.Groq.com:443/openai/v1/chat/completions", "groq", ..., None),
        ("https://r.openai.azure.com/openai/deployments/my%20d/chat/completions", "azure", ..., "my d"),
        (f"{GEMINI}:generateContent?key=k", "google", GEMINI.partition("/models")[0], "gemini-2.5-flash"),
        (f"{VERTEX}/anthropic/models/c@1:rawPredict", "google", f"{VERTEX}/anthropic", "c@1"),
        ("http://h/v1beta/tunedModels/t:generateContent", "h", "http://h/v1beta", "tunedModels/t"),
        ("http://h/model/arn%3Aaws%3Ap%2Fus.a.b/converse", "h", "http://h", "arn:aws:p/us.a.b"),
        (f"{BEDROCK}/converse", "aws", ..., "us.anthropic.claude-sonnet-4-5-v1:0"),
    ],
)
def test_url_facts(url, provider, base_url, model):
    """The provider comes from the host, and the base has no user part, query or fragment."""
    request = ask(url, {"messages": [HI]})
    assert (request.provider, request.model) == (provider, model)
    assert base_url in (..., request.base_url)


SYSTEM = [{"role": "system", "content": "Be"}, {"role": "developer", "content": [{"text": "brief"}]}]
PARTS = [{"text": "Be"}, {"cachePoint": {}}, {"text": "brief"}]
TOOLS = [{"name": "a"}, {"name": "b"}]


@pytest.mark.parametrize(
    ("url", "body", "messages", "params"),
    [
        (
            CHAT,
            {"messages": [*SYSTEM, HI, SYSTEM[0]], "tools": TOOLS[:1], "functions": TOOLS[1:]},
            [*SYSTEM, HI, SYSTEM[0]],
            {"max_completion_tokens": 9, "response_format": {"type": "json_object"}, "top_p": 0.5},
        ),
        (
            RESPONSES,
            {"input": "Hi", "instructions": "Be\nbrief", "tools": TOOLS},
            ["Hi"],
            {"max_output_tokens": 9},
        ),
        (RESPONSES, {"input": [*SYSTEM, HI], "tools": TOOLS}, [*SYSTEM, HI], {"max_output_tokens": 9}),
        (
            MESSAGES,
            {"messages": [HI], "system": PARTS, "tools": TOOLS},
            [HI],
            {"max_tokens": 9, "stop": ["x"]},
        ),
        (
            f"{GEMINI}:generateContent",
            {"contents": [HI], "systemInstruction": {"parts": PARTS}, "tools": TOOLS},
            [HI],
            {"generationConfig": {"maxOutputTokens": 9}},
        ),
        (
            f"{GEMINI}:generateContent",
            {"contents": HI, "system_instruction": {"parts": {"text": "Be\nbrief"}}, "tools": TOOLS},
            [HI],
            {"generation_config": {"max_output_tokens": 9}},
        ),
        (
            f"{BEDROCK}/converse",
            {"messages": [HI], "system": PARTS, "toolConfig": {"tools": TOOLS, "toolChoice": {"any": {}}}},
            [HI],
            {"inferenceConfig": {"maxTokens": 9}, "toolConfig": {"toolChoice": {"any": {}}}},
        ),
    ],
)
def test_parts(url, body, messages, params):
    """Each API's system prompt, history, tools and limit are found, and all else is in `params`."""
    request = ask(url, {**params, **body, "model": "m", "stream": True})
    assert (request.system_prompt, request.max_tokens, request.streaming) == ("Be\nbrief", 9, True)
    assert (values(request.messages), values(request.tools)) == (messages, TOOLS)
    assert json.loads(request.params) == params


@pytest.mark.parametrize(
    ("given", "messages"),
    [("a", ["a"]), (["a", "b"], ["a", "b"]), ([1, 2], [[1, 2]]), ([[1], [2]], [[1], [2]])],
)
def test_embedding_inputs(given, messages):
    """Each input is one message; a flat list of tokens is one input."""
    assert values(ask(EMBEDDINGS, {"model": "m", "input": given}).messages) == messages


@pytest.mark.parametrize(
    ("url", "body", "api"),
    [
        (f"{BEDROCK}/invoke", {"messages": [HI]}, "anthropic.messages"),
        (f"{BEDROCK}/invoke", None, "anthropic.messages"),
        ("http://h/model/x/invoke", {"anthropic_version": "1", "messages": [HI]}, "anthropic.messages"),
        (f"{BEDROCK}/invoke", {"prompt": "Human: hi"}, "bedrock.invoke"),
        ("http://h/model/amazon.titan/invoke", {"inputText": "hi"}, "bedrock.invoke"),
        (f"{VERTEX}/mistralai/models/m:rawPredict", ASK, "openai.chat"),
        (f"{VERTEX}/google/models/imagen:predict", {"instances": []}, "other"),
        ("http://h/api/embeddings", {"model": "m", "prompt": "hi"}, "ollama.embed"),
    ],
)
def test_api_settled_by_the_request(url, body, api):
    """Where one path serves several APIs, the model or the body decides."""
    assert ask(url, body).api == api


def test_other_keeps_content_out_of_params():
    """A field that may hold a prompt is a message, whatever its name."""
    body = {"model": "m", "prompt": "a cat", "novel": {"text": "a dog"}, "size": "1x1", "n": 2}
    request = ask("http://h/v1/images/generations", body)
    assert values(request.messages) == [{"prompt": "a cat", "novel": {"text": "a dog"}}]
    assert json.loads(request.params) == {"size": "1x1", "n": 2}


@pytest.mark.parametrize("too_large", [False, True])
def test_multipart(too_large):
    """A form gives its model and settings, and no byte of its files."""
    fields = {"model": "whisper-1", "stream": "true", "language": "nb"}
    form = httpx.Request("POST", "http://h", data=fields, files={"file": ("a.wav", b"RIFF\r\n--\xff" * 99)})
    body = form.read()[:700] if too_large else form.read()
    request = ask("http://h/v1/audio/transcriptions", body, dict(form.headers), too_large=too_large)
    assert (request.model, request.streaming) == ("whisper-1", True)
    assert (request.params, request.messages) == ((b"{}", None) if too_large else (b'{"language":"nb"}', []))


def test_compressed():
    """A compressed request reads as the plain one."""
    assert ask(CHAT, gzip.compress(encode(ASK)), {"content-encoding": "gzip"}) == ask(CHAT)


@pytest.mark.parametrize(
    ("url", "body"),
    [(CHAT, None), (CHAT, b"{oops"), (CHAT, b"[]"), (MESSAGES, None), ("http://h/v1/messages", None)],
)
def test_unread_body(url, body):
    """A model call whose body cannot be seen or read is still one."""
    request = ask(url, body)
    assert (request.incomplete, request.messages) == ("unparsed", None)


@pytest.mark.parametrize("model_first", [True, False])
def test_too_large(model_first):
    """The ends of a huge body give its model, and none of its content."""
    settings, history = (
        {"model": "m", "stream": True},
        {"messages": [{"model": "no", "content": '\\"' * 99_999}]},
    )
    body = encode(settings | history if model_first else history | settings)
    request = ask(
        "http://h/messages", body[:65536], too_large=True, tail=None if model_first else body[-65536:]
    )
    assert (request.model, request.streaming, request.incomplete) == ("m", True, "too_large")
    assert (request.messages, request.params) == (None, b"{}")


def test_odd_json():
    """A BOM, NaN, invalid UTF-8 and lone surrogates lose nothing else; a message keeps its surrogate."""
    system = rb'{"role":"system","content":"a\ud800b \\ud800 \ud83d\ude00 NaN"}'
    body = b'\xef\xbb\xbf{"model":"m","top_p":NaN,"max_tokens":"9","messages":[%b,"\xff"]}' % system
    request = ask(CHAT, body)
    assert request.system_prompt == "a\ufffdb \\ud800 😀 NaN"
    assert [bytes(raw) for raw in request.messages] == [system, '"\ufffd"'.encode()]
    assert (request.max_tokens, json.loads(request.params)) == (None, {"top_p": None, "max_tokens": "9"})
