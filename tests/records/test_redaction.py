import base64
import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everycall._records.redaction import Redactor, credentials_in

TAIL = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"


@pytest.mark.parametrize(
    "text",
    [
        *(f"use {prefix}{TAIL} now" for prefix in ("sk-", "sk-ant-api03-", "gsk_", "hf_", "xai-", "AIza")),
        *(f"use {prefix}{TAIL} now" for prefix in ("ghp_", "github_pat_", "xoxb-", "sk_live_", "ya29.")),
        f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
        f"Authorization: Bearer {TAIL}",
        f"Authorization: Basic {TAIL}",
        f"postgresql://me:{TAIL}@db/x",
        f"https://example.com/v1?alt=sse&key={TAIL}&x=1",
        f"https://example.com/v1?X-Amz-Signature={TAIL}",
        f"export MY_API_KEY={TAIL}",
        f"password: {TAIL}",
        json.dumps({"client_secret": TAIL}),
        json.dumps(json.dumps({"apiKey": TAIL})),
        str({"access_token": TAIL}),
        f"-----BEGIN RSA PRIVATE KEY-----\n{TAIL}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_credentials_of_known_shapes_go_from_text_and_json(text):
    """Even when no request has shown them."""
    redactor = Redactor()
    for clean in (redactor.text(text), json.loads(redactor.json(json.dumps(text).encode()))):
        assert TAIL not in clean and "[redacted]" in clean


@pytest.mark.parametrize(
    "value",
    [
        "The bearer of this letter has a task-management-system-overview and a key: none.",
        "See https://example.com:8080/a?page=2 or mail a@example.com about sk-learn-compatible-estimators.",
        "I forgot my password: how do I reset it?",
        {"max_tokens": 5, "max_completion_tokens": 6, "prompt_cache_key": "chat", "key": "C major"},
        {"properties": {"password": {"type": "string"}, "api_key": {"description": "The key"}}},
        {"type": "text", "media_type": "text/plain", "data": "abcd"},
    ],
)
def test_ordinary_content_is_left_alone(value):
    """Token limits, schemas and prose survive."""
    assert json.loads(Redactor().json(json.dumps(value).encode(), settings=True)) == value


fragments = st.sampled_from(
    [
        *(
            "sk-",
            "hf_",
            "AKIA",
            "eyJ",
            ".eyJ",
            "Bearer ",
            "authorization",
            ": Basic ",
            "://u:p@",
            "?",
            "&",
            "sig",
        ),
        *(
            "api_key",
            "API Key",
            "password",
            "accessToken",
            "connection_string",
            "cookie",
            "x-signature",
            "key",
        ),
        *(
            "-----BEGIN PRIVATE KEY-----",
            "data:;base64,",
            '"',
            "'",
            "\\",
            ":",
            "=",
            " ",
            "\n",
            "x",
            "1",
            TAIL,
        ),
    ]
)


@settings(max_examples=1000)
@given(st.lists(fragments, max_size=7).map("".join))
def test_reading_json_as_written_misses_nothing(text):
    """Skipping the decoding never changes the result."""
    assert json.loads(Redactor().json(json.dumps({text: text}).encode())) == Redactor().value({text: text})


def test_a_requests_credentials_are_found_wherever_they_ride():
    """In headers, the query and the URL's user part."""
    basic = base64.b64encode(b"me:in-basic").decode()
    headers = {"authorization": f"Basic {basic}", "x-goog-api-key": "in-header", "idempotency-key": "no"}
    found = credentials_in("https://me:in%2Furl@host/v1?key=in-query&alt=sse", headers)
    assert set(found) == {basic, "in-basic", "in-header", "in%2Furl", "in/url", "in-query"}


def test_placeholder_keys_go_from_errors_but_not_from_prose():
    """A key such as "anything" is also a word."""
    redactor = Redactor()
    redactor.learn("anything")
    assert redactor.text("Ask me anything") == "Ask me anything"
    assert redactor.error("Bad key: anything.") == "Bad key: [redacted]."


def test_a_masked_echo_of_a_key_goes_too():
    """Providers show its first and last characters."""
    redactor = Redactor()
    redactor.learn("live-0123456789wxyz")
    assert redactor.error("Bad: live-01*****wxyz, ****wxyz") == "Bad: [redacted], [redacted]"


def test_credentials_in_settings_are_learnt():
    """An MCP server's header is then known in messages too."""
    redactor = Redactor()
    tool = {"type": "mcp", "headers": {"X-Team-Token": "Bearer opaque-value-1"}}
    assert b"opaque" not in redactor.json(json.dumps(tool).encode(), settings=True)
    assert redactor.text("it was opaque-value-1") == "it was [redacted]"


keys = st.text(st.characters(codec="utf-8", exclude_characters="[]redact"), min_size=13, max_size=30)
documents = st.recursive(
    st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
)


@given(keys, documents, st.booleans())
def test_a_learnt_key_is_removed_however_json_spells_it(key, document, ascii_only):
    """As a value or as a name, and the result is still JSON."""
    redactor = Redactor()
    redactor.learn(key)
    data = json.dumps([document, f"a{key}b", {key: 1}], ensure_ascii=ascii_only).encode()
    assert json.loads(redactor.json(data))[1:] == ["a[redacted]b", {"[redacted]": 1}]


PIXELS = bytes(range(256)) * 4
ENCODED = base64.b64encode(PIXELS).decode()


@pytest.mark.parametrize(
    ("block", "media_type"),
    [
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}, "image/png"),
        ({"type": "input_audio", "input_audio": {"data": ENCODED, "format": "wav"}}, "audio/wav"),
        ({"source": {"type": "base64", "media_type": "image/gif", "data": ENCODED}}, "image/gif"),
        (
            {"inlineData": {"mimeType": "image/png", "data": base64.urlsafe_b64encode(PIXELS).decode()}},
            "image/png",
        ),
        ({"image": {"format": "jpeg", "source": {"bytes": ENCODED}}}, "image/jpeg"),
        ({"type": "image_generation_call", "result": ENCODED}, "image/png"),
        ({"type": "file", "file": {"file_data": ENCODED}}, None),
        ({"instances": [{"image": {"bytesBase64Encoded": ENCODED}}]}, None),
        ({"images": [ENCODED]}, None),
    ],
)
def test_inline_media_becomes_type_size_and_hash(block, media_type):
    """In each provider's shape."""
    described = {"media_type": media_type, "size": 1024, "sha256": hashlib.sha256(PIXELS).hexdigest()}
    clean = Redactor().json(json.dumps(block).encode()).decode()
    assert json.dumps(described, separators=(",", ":")) in clean and len(clean) < 250


def test_a_media_type_hides_no_credential():
    """It is text from the message like any other."""
    assert TAIL.encode() not in Redactor().json(f'["data:image/sk-{TAIL};base64,AAAA"]'.encode())


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting_hides_no_credential(depth):
    """What is too deep to check is left out."""
    clean = Redactor().json(b"[" * depth + f'"sk-{TAIL}"'.encode() + b"]" * depth)
    assert TAIL not in str(json.loads(clean))


@pytest.mark.parametrize("name", ["token", "hf_token", "azure_ad_token", "userToken"])
def test_a_token_among_the_settings_is_a_credential(name):
    """It goes from the settings and from an echo. A tokeniser's tokens, and those in a conversation, stay."""
    redactor = Redactor()
    given = {name: TAIL, "eos_token": "</s>", "pad_token": "<pad>"}
    assert json.loads(redactor.json(json.dumps(given).encode(), settings=True)) == given | {
        name: "[redacted]"
    }
    assert redactor.error(f"Bad key {TAIL}.") == "Bad key [redacted]."
    assert redactor.value({"token": "Hello"}) == {"token": "Hello"}


@pytest.mark.parametrize("name", ["code", "auth", "hf_token"])
def test_gateways_names_for_a_key_in_the_query(name):
    """Azure Functions, for one, calls its key `code`."""
    assert set(credentials_in(f"https://example.com/v1?api-version=2025&{name}={TAIL}", {})) == {TAIL}


def test_no_header_of_a_remote_tool_server_is_kept():
    """Their names stay, and so does a schema that only describes a URL and headers."""
    server = {"type": "mcp", "server_label": "crm", "headers": {"X-Tenant-Pass": TAIL}}
    schema = {"properties": {"url": {"type": "string"}, "headers": {"type": "object"}}}
    clean = json.loads(Redactor().json(json.dumps([server, schema]).encode(), settings=True))
    assert clean == [server | {"headers": {"X-Tenant-Pass": "[redacted]"}}, schema]
