"""What the HTTP clients send to each leg, and what they leave alone."""

import anthropic
import openai
import pytest
from google import genai

import everycall
from everycall import Fallback, Leg
from everycall._fallback.http import httpx
from tests.fallback.rig import KEYS, MESSAGES, TLS, Events, chat, each_driver, http, names, text_of
from tests.support import corpus
from tests.support.provider import Answer, Drop, Failure, Raw

FIRST, SECOND, _ = KEYS

needs_anthropic = pytest.mark.skipif(
    not issubclass(anthropic.DefaultHttpxClient, httpx.Client),
    reason="this openai takes only httpx clients, and this anthropic only httpx2 clients",
)


def client_of(*legs, **settings):
    return Fallback(*legs, **{"max_attempts": 1, **settings}).http_client(verify=TLS, trust_env=False)


def everything_in(request):
    return f"{request.path} {request.headers} {request.body}"


@pytest.mark.parametrize("second_key", [SECOND, None])
@pytest.mark.parametrize("first_key", [FIRST, None])
def test_nothing_of_one_account_reaches_another_leg(primary, backup, first_key, second_key):
    """Neither the key, in whichever header or query, nor the organisation, project or cookies."""
    primary.default = Failure(500, headers={"set-cookie": "session=first-cookie"})
    backup.default = Answer(headers={"set-cookie": "other=second-cookie"})
    client = client_of(
        Leg(base_url=f"{primary.url}/v1", api_key=first_key),
        Leg(base_url=f"{backup.url}/other/v1/", api_key=second_key, model="small"),
        cooldown_seconds=0,
    )
    client.cookies.set("session", "first-cookie")
    sdk = openai.OpenAI(
        base_url=f"{primary.url}/v1",
        api_key=FIRST,
        organization="first-org",
        project="first-project",
        default_headers={
            "x-api-key": FIRST,
            "x-odd": f"v1 {FIRST}",
            "helicone-auth": "first-1",
            "x-trace": "7",
        },
        default_query={"key": FIRST, "tag": "a b"},
        http_client=client,
    )
    for _ in range(2):
        chat(sdk, "big", temperature=0.25)
    first, second = primary.requests[1], backup.requests[1]
    assert "first" not in everything_in(second) and "second" not in everything_in(first)
    assert (first.headers["openai-organization"], first.headers["helicone-auth"]) == ("first-org", "first-1")
    assert second.headers.get("authorization") == (second_key and f"Bearer {second_key}")
    assert (second.path, second.headers["x-trace"]) == ("/other/v1/chat/completions?tag=a+b", "7")
    assert second.headers["host"] == backup.url.removeprefix("http://")
    assert second.json == {**first.json, "model": "small"}


def test_two_accounts_and_two_models_at_one_address(primary):
    """A leg with only a model keeps the SDK's account. One with its own key does not."""
    primary.script(Failure(500), Failure(500))
    client = client_of(Leg(api_key=FIRST), Leg(api_key=SECOND), Leg(model="small"))
    chat(
        openai.OpenAI(base_url=primary.url, api_key="the-sdks", organization="org", http_client=client), "big"
    )
    assert [
        (r.model, r.headers["authorization"], r.headers.get("openai-organization")) for r in primary.requests
    ] == [
        ("big", f"Bearer {FIRST}", "org"),
        ("big", f"Bearer {SECOND}", None),
        ("small", "Bearer the-sdks", "org"),
    ]


def test_legs_made_of_sdk_clients(primary, backup, make_provider):
    """Each is reached with its client's address, key, headers and query, wherever the SDK above points."""
    elsewhere = make_provider()
    primary.default = Failure(500)
    first = openai.OpenAI(
        base_url=f"{primary.url}/v1", api_key=FIRST, organization="first-org", http_client=http()
    )
    azure = openai.AzureOpenAI(
        azure_endpoint=backup.url, api_key=SECOND, api_version="v9", http_client=http()
    )
    client = client_of(Leg(first, model="big"), Leg(azure, model="small"))
    chat(openai.OpenAI(base_url=f"{elsewhere.url}/v1", api_key="unused", http_client=client), "any")
    [first], [second] = primary.requests, backup.requests
    assert (first.headers["authorization"], first.headers["openai-organization"]) == (
        f"Bearer {FIRST}",
        "first-org",
    )
    assert second.path == "/openai/deployments/small/chat/completions?api-version=v9"
    assert second.headers["api-key"] == SECOND and "first" not in everything_in(second)
    assert elsewhere.count == 0 and "unused" not in everything_in(first) + everything_in(second)


def test_an_azure_leg_with_a_token(primary, backup):
    """The token goes in the key's place."""
    primary.default = Failure(500)
    azure = openai.AzureOpenAI(
        azure_endpoint=backup.url, azure_ad_token=SECOND, api_version="v9", http_client=http()
    )
    chat(openai.OpenAI(base_url=primary.url, api_key=FIRST, http_client=client_of(Leg(), Leg(azure))), "big")
    [request] = backup.requests
    assert request.headers["authorization"] == f"Bearer {SECOND}" and "api-key" not in request.headers


@needs_anthropic
@pytest.mark.parametrize("streams", [False, True])
def test_anthropic_and_gemini_above(primary, backup, streams):
    """Their keys and models move too, in the header and the place that each API uses."""
    primary.default = Answer(error_after=0)
    legs = Leg(base_url=primary.url, api_key=FIRST), Leg(base_url=backup.url, api_key=SECOND, model="small")
    claude = anthropic.Anthropic(base_url=primary.url, api_key=FIRST, http_client=client_of(*legs))
    assert list(claude.messages.create(model="big", messages=MESSAGES, max_tokens=9, stream=streams))
    options = {
        "base_url": primary.url,
        "api_version": "v1beta",
        "httpx_client": client_of(*legs),
        "async_client_args": {"verify": TLS},
    }
    with genai.Client(api_key=FIRST, http_options=options) as gemini:
        ask = gemini.models.generate_content_stream if streams else gemini.models.generate_content
        assert list(ask(model="big", contents="Hi"))
    assert [request.model for request in primary.requests + backup.requests] == [
        "big",
        "big",
        "small",
        "small",
    ]
    assert backup.requests[0].path == "/v1/messages" and SECOND in everything_in(backup.requests[0])
    assert (
        backup.requests[1].path.startswith("/v1beta/models/small:") and "model" not in backup.requests[1].json
    )
    assert backup.requests[1].headers["x-goog-api-key"] == SECOND
    assert not any(FIRST in everything_in(request) for request in backup.requests)


def mocked(handler, *legs, **settings):
    return Fallback(*legs, max_attempts=1, **settings).http_client(transport=httpx.MockTransport(handler))


@pytest.mark.parametrize(
    ("sent", "base", "expected"),
    [
        ("/v1/responses", "/api/v3", "/api/v3/responses"),
        ("/v1/messages?beta=true", "/anthropic", "/anthropic/v1/messages?beta=true"),
        ("/v1/messages", "/v1", "/v1/messages"),
        ("/v1beta/models/big:generateContent?key=abc", "/v1", "/v1/models/small:generateContent"),
        (
            "/v1/projects/a/locations/b/publishers/google/models/big:generateContent",
            "/v1/projects/c/locations/d",
            "/v1/projects/c/locations/d/publishers/google/models/small:generateContent",
        ),
        ("/model/arn%3Aaws%2Fbig/converse", "", "/model/small/converse"),
        (
            "/openai/deployments/big/embeddings?api-version=1",
            "/openai",
            "/openai/deployments/small/embeddings?api-version=1",
        ),
        (
            "/openai/deployments/big/embeddings?api-version=1",
            "",
            "/openai/deployments/small/embeddings?api-version=1",
        ),
        ("/openai/deployments/big/chat/completions?api-version=1", "/v1", "/v1/chat/completions"),
    ],
)
def test_addresses(sent, base, expected):
    """The endpoint is joined to the leg's base as that leg's own SDK would join it."""
    seen = []

    def handler(request):
        seen.append(str(request.url))
        return httpx.Response(500 if len(seen) == 1 else 200, json={"id": "a"})

    client = mocked(handler, Leg(), Leg(base_url=f"http://127.0.0.1:2{base}", model="small"))
    client.post(f"http://127.0.0.1:1{sent}", json={"model": "big"})
    assert seen == [f"http://127.0.0.1:1{sent}", f"http://127.0.0.1:2{expected}"]


def test_the_model_is_replaced_in_a_body_too_large_to_record():
    """Millions of token ids reach the next leg as they were."""
    sent, body = [], b'{"model":"big","input":[%b0]}' % (b"0," * 2_100_000)

    def handler(request):
        sent.append(request.content)
        return httpx.Response(500 if len(sent) == 1 else 200, json={"data": [1]})

    mocked(handler, Leg(), Leg(model="small")).post("http://127.0.0.1:1/v1/embeddings", content=body)
    assert [
        each == body.replace(b"big", name) for each, name in zip(sent, (b"big", b"small"), strict=True)
    ] == [True] * 2


def test_a_model_in_a_form(primary, backup):
    """Uploads are sent again whole, and the SDK's retry after a dropped connection sends nothing."""
    primary.default = backup.default = Drop()
    client = client_of(Leg(), Leg(base_url=backup.url, model="small"))
    sdk = openai.OpenAI(base_url=primary.url, api_key=FIRST, http_client=client, max_retries=1)
    with pytest.raises(openai.APIConnectionError) as caught:
        sdk.audio.transcriptions.create(model="big", file=("a.wav", b"sound"))
    [first], [second] = primary.requests, backup.requests
    assert second.body == first.body.replace(b"\r\nbig\r\n", b"\r\nsmall\r\n") != first.body
    assert "primary" in caught.value.__cause__.__notes__[0]


async def test_other_requests_pass_untouched(primary, backup):
    """They go once to where they were sent, with no leg's key and no event."""
    seen = Events()
    llm = Fallback(Leg(base_url=backup.url, api_key=FIRST), Leg(api_key=SECOND), observers=[seen])
    primary.default = Raw(b"busy", status=503)
    with llm.http_client(verify=TLS) as client:
        assert client.get(f"{primary.url}/v1/models").text == "busy"
        assert client.post(f"{primary.url}/rooms/1/messages", json={"text": "Hi"}).status_code == 503
    async with llm.async_http_client(verify=TLS) as client:
        assert "x-should-retry" not in (await client.post(f"{primary.url}/v1/files", content=b"x")).headers
    assert (primary.count, backup.count, llm.flush(), seen) == (3, 0, True, [])
    assert not any("authorization" in request.headers for request in primary.requests)


def test_a_legs_redirect_does_not_draw_the_sdks_key(primary, backup):
    """It is followed beneath the SDK, with the leg's own request."""
    primary.default = Failure(500)
    backup.script(Raw(status=307, headers={"location": "/moved/chat/completions"}))
    client = client_of(Leg(), Leg(base_url=backup.url, api_key=SECOND))
    chat(openai.OpenAI(base_url=primary.url, api_key=FIRST, http_client=client), "big")
    assert [request.headers["authorization"] for request in backup.requests] == [f"Bearer {SECOND}"] * 2


@pytest.mark.parametrize("shape", [{"encoding": "gzip"}, {"split": 3}], ids=str)
def test_compressed_and_split_replies(primary, backup, shape):
    """They are judged and delivered like any other. A leg with no model is labelled with the request's."""
    primary.default, backup.default = Answer(error_after=0, **shape), Answer("Grüß dich", **shape)
    llm = Fallback(Leg(), Leg(base_url=backup.url), max_attempts=1, cooldown_seconds=0)
    sdk = openai.OpenAI(base_url=primary.url, api_key=FIRST, http_client=llm.http_client(verify=TLS))
    with everycall.record() as run:
        assert chat(sdk, "big").choices[0].message.content == "Grüß dich"
        assert "".join(map(text_of, chat(sdk, "big", stream=True))) == "Grüß dich"
    assert {event.model for event in run.fallback_events} == {llm.state()["primary"]["model"]} == {"big"}


@needs_anthropic
def test_the_last_legs_error_event_reaches_the_sdk(primary):
    """The SDK raises its own exception for it."""
    primary.default = Answer(error_after=0)
    sdk = anthropic.Anthropic(base_url=primary.url, api_key=FIRST, http_client=client_of(Leg(), Leg()))
    with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
        list(sdk.messages.create(model="big", messages=MESSAGES, max_tokens=9, stream=True))
    assert primary.count == 2


def test_a_leg_without_an_address_is_refused():
    """Its requests would silently go to the SDK's address instead."""
    with pytest.raises(ValueError, match="base_url"):
        Fallback(Leg(object()), Leg(model="small")).http_client()


def test_recorded_traffic_passes_unchanged():
    """Every real reply arrives byte for byte, and only those that are errors count as failures."""
    if not corpus.load():
        pytest.skip("the recorded traffic in ../shared/wire is absent")
    for exchange in corpus.load():
        headers = {"content-type": exchange.headers.get("content-type", "application/json")}
        pieces = [exchange.body[at : at + 500] for at in range(0, len(exchange.body), 500)]
        seen, sent = Events(), []

        def handler(request, exchange=exchange, headers=headers, pieces=pieces, sent=sent):
            sent.append((request.url, request.content))
            return httpx.Response(exchange.status, headers=headers, content=iter(pieces))

        llm = Fallback(Leg(), Leg(), max_attempts=1, observers=[seen])
        client, body = llm.http_client(transport=httpx.MockTransport(handler)), b""
        url = httpx.URL(exchange.url).copy_with(scheme="http", host="127.0.0.1")
        with client.stream("POST", url, content=exchange.request_body) as reply:
            try:
                for piece in reply.iter_bytes():
                    body += piece
            except httpx.RemoteProtocolError:
                assert exchange.expected["error"], exchange.id
        assert llm.flush(30) and ("error" in names(seen)) == exchange.expected["error"], exchange.id
        assert body == exchange.body or (exchange.expected["error"] and exchange.body.startswith(body))
        assert (sent[0][0].raw_path, sent[0][1]) == (url.raw_path, exchange.request_body), exchange.id
        assert seen[0].streaming == exchange.stream, exchange.id


@each_driver(["http", "ahttp", "http-stream", "ahttp-stream"])
@pytest.mark.parametrize(
    "reply",
    [
        Raw(b"{}"),
        Raw(b'{"id": "c", "object": "chat.completion"}'),
        Raw(b"\n<!doctype html><title>Sign in</title>", content_type="text/html; charset=utf-8"),
    ],
    ids=["empty", "no-choices", "page"],
)
async def test_a_200_with_no_answer_in_it_moves_on(make_rig, primary, reply):
    """The SDK would return it, or an empty stream, as if all were well."""
    primary.default = reply
    rig = make_rig(max_attempts=1)
    assert await rig.ask() == "Hello world"
    assert [(event.leg, event.status) for event in rig.named("error")] == [("primary", 200)]
