"""`show --curl` gives a command that, run by a shell, sends what the attempt sent."""

import json
import os
import shutil
import subprocess

import pytest
import urllib3
from click.testing import CliRunner

import everycall
from everycall._cli import main
from everycall._records.attempts import Encoded
from everycall._store.location import DEFAULT_STORE
from tests.cli.stores import attempt, store_run

TEXT = 'it\'s "$(touch made)" `id` \\n é 日本\nJSON\n\x1b[2J\x9b\x7f\u202e' + " long" * 30_000
USER = [{"role": "user", "content": TEXT}]
TOOL = {"name": "add", "parameters": {"type": "object", "maximum": 10**30}}
CHAT = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, *USER], "temperature": 0.5}
CLAUDE = {
    "system": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}],
    "messages": USER,
}
GEMINI = {"systemInstruction": {"parts": [{"text": "Hi"}]}, "contents": [{"parts": [{"text": TEXT}]}]}
CONVERSE = {"system": [{"text": "Hi"}], "messages": [{"role": "user", "content": [{"text": TEXT}]}]}
VERTEX = "/v1/projects/p/locations/l/publishers"
OPENAI = "authorization: Bearer OPENAI_API_KEY"
BEDROCK = "authorization: Bearer AWS_BEARER_TOKEN_BEDROCK"
GOOGLE = "x-goog-api-key: GEMINI_API_KEY"
REQUESTS = [
    (
        "/v1/chat/completions",
        CHAT | {"tools": [{"type": "function", "function": TOOL}], "stream": True},
        OPENAI,
    ),
    ("/v1/chat/completions", CHAT | {"functions": [TOOL]}, OPENAI),
    (
        "/openai/deployments/d/chat/completions?api-version=OPENAI_API_VERSION",
        CHAT,
        "api-key: AZURE_OPENAI_API_KEY",
    ),
    ("/v1/responses", {"model": "m", "instructions": "Be brief.", "input": TEXT}, OPENAI),
    ("/v1/responses", {"model": "m", "input": CHAT["messages"]}, OPENAI),
    ("/v1/embeddings", {"model": "m", "input": ["a", TEXT]}, OPENAI),
    ("/v1/messages", CLAUDE | {"model": "m", "max_tokens": 9}, "x-api-key: ANTHROPIC_API_KEY"),
    (f"{VERTEX}/anthropic/models/claude@1:rawPredict", CLAUDE, "authorization: Bearer GOOGLE_ACCESS_TOKEN"),
    ("/model/anthropic.c%3A0/invoke", CLAUDE | {"anthropic_version": "bedrock-2023-05-31"}, BEDROCK),
    (
        "/model/nova/converse",
        CONVERSE | {"toolConfig": {"tools": [TOOL], "toolChoice": {"any": {}}}},
        BEDROCK,
    ),
    ("/v1beta/models/g:streamGenerateContent?alt=sse", GEMINI | {"tools": [TOOL]}, GOOGLE),
    ("/v1beta/interactions", {"model": "g", "input": TEXT, "system_instruction": "Hi"}, GOOGLE),
    ("/api/chat", CHAT | {"stream": False}, "content-type: application/json"),
    ("/v2/chat", CHAT, "authorization: Bearer CO_API_KEY"),
]
VARIABLES = {header.split()[-1] for _, _, header in REQUESTS} | {"OPENAI_API_VERSION"}


def curl(number=1, status=0):
    result = CliRunner().invoke(main, ["show", "--attempt", str(number), "--curl"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_command_sends_the_same_request_again(provider, folder):
    with everycall.record(DEFAULT_STORE):
        for path, body, _ in REQUESTS:
            urllib3.request(
                "POST", provider.url + path, json=body, headers={"authorization": "Bearer k3y-of-mine"}
            )
    environment = {"PATH": os.environ["PATH"]} | {name: name for name in VARIABLES}
    for number, (path, body, header) in enumerate(REQUESTS, 1):
        result = curl(number)
        assert result.stderr == "" and "k3y-of-mine" not in result.stdout
        assert result.stdout.replace("\n", "").isprintable()
        subprocess.run("sh", input=result.stdout_bytes, env=environment, check=True, capture_output=True)
        resent = provider.requests[len(REQUESTS) + number - 1]
        assert (resent.path, resent.json) == (path, body)
        name, value = header.split(": ")
        assert resent.headers[name] == value
    assert not (folder / "made").exists()


def test_it_says_how_the_request_differs(provider):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 200}}
    with everycall.record(DEFAULT_STORE):
        for content in ("My key is sk-ant-api03-" + "aB3dE6gH9" * 10, [image]):
            body = {"model": "m", "messages": [{"role": "user", "content": content}]}
            urllib3.request("POST", provider.url + "/v1/chat/completions", json=body)
    assert "was redacted" in curl(1).stderr and "media" not in curl(1).stderr
    assert "media was not kept" in curl(2).stderr


def test_another_provider_is_not_sent_openais_key():
    encoded = Encoded(messages=(json.dumps(USER[0]).encode(),))
    store_run([attempt(base_url="https://api.groq.com/openai/v1", provider="groq", encoded=encoded)])
    assert '"Authorization: Bearer $GROQ_API_KEY"' in curl().stdout


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({}, "content was not recorded"),
        ({"source": "manual"}, "was not seen"),
        ({"encoded": Encoded(messages=()), "base_url": "wss://host/v1"}, "HTTP address"),
        ({"encoded": Encoded(messages=()), "base_url": "https://host", "api": "other"}, "which field"),
    ],
)
def test_an_attempt_that_cannot_be_resent_says_why(fields, why):
    store_run([attempt(**fields)])
    assert why in curl(status=1).stderr
