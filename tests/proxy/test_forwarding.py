"""What the proxy does with streams, failures and requests that may not pass."""

import base64
import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from everycall._runtime.context import MUTED, InContext
from everycall._runtime.interceptors import FakeReply, Refusal, Stage
from everycall._taps import intercepting
from tests.proxy.conftest import ASK, CHAT
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url

STREAM = {**ASK, "stream": True}
KEY = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz"


def read_until(reply, text):
    seen = b""
    while text not in seen:
        seen += reply.read1() or pytest.fail(f"The reply ended without {text}.")
    return seen


def test_a_stream_passes_chunk_by_chunk(proxy, provider):
    provider.script(Answer("One two", stall_after=1))
    reply = proxy.open(body=STREAM)
    assert b"two" not in read_until(reply, b"One")
    provider.release()
    assert b"two" in reply.read()
    assert [(each.outcome, each.text) for each in proxy.stop()] == [("ok", "One two")]


@pytest.mark.parametrize(
    "answer", [Answer(hold=True), Answer("One two", stall_after=1)], ids=["waiting", "reading"]
)
def test_a_client_that_leaves_ends_the_call(proxy, provider, answer):
    provider.script(answer)
    reply = proxy.send(body=STREAM)
    request = provider.wait_for(1)
    if not answer.hold:
        reply.begin()
        read_until(reply, b"One")
    reply.close()
    assert request.done.wait(10) and request.hung_up
    assert [each.outcome for each in proxy.stop()] == ["cancelled"]


def test_a_broken_reply_is_broken_for_the_client(proxy, provider):
    """It still gets all that came before the break."""
    provider.default = Answer("One two three", cut_after=2, abrupt=True)
    for _ in range(20):
        with pytest.raises(http.client.IncompleteRead) as broken:
            proxy.ask(body=STREAM)
        assert broken.value.partial.count(b'"One"') == broken.value.partial.count(b'" two"') == 1
    assert {(each.outcome, each.text) for each in proxy.stop()} == {("error", "One two")}


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_dead_upstream_gives_a_502(make_proxy, provider, is_listening):
    provider.script(Drop())
    url = provider.url if is_listening else unused_url()
    proxy = make_proxy(openai=url.replace("//", "//me:hunter2secret@"))
    reply = proxy.ask(f"{CHAT}?key={KEY}")
    message = json.loads(reply.data)["error"]["message"]
    assert (
        reply.status == 502 and f"upstream openai, {url}:" in message and "--upstream openai=URL" in message
    )
    (attempt,) = proxy.stop()
    assert (attempt.outcome, attempt.status, provider.count) == ("error", None, is_listening)
    assert not any(secret in f"{message} {attempt.to_dict()}" for secret in (KEY, "hunter2secret"))


@pytest.mark.parametrize(
    ("path", "headers", "status", "reason"),
    [
        (CHAT, {"Host": "rebound.example"}, 403, "answers only as 127.0.0.1"),
        (CHAT, {"Origin": "https://page.example"}, 403, "Origin"),
        (CHAT, {"Origin": "null"}, 403, "Origin"),
        (CHAT, {"Sec-Fetch-Site": "cross-site"}, 403, "web pages"),
        ("/v1/chat/completions", {}, 404, "/openai, /anthropic, /gemini"),
        ("/", {}, 404, "/openai, /anthropic, /gemini"),
        ("/openai/%2e%2e/admin", {}, 400, "out of the upstream"),
        (
            "/openai/model/m/converse",
            {"Authorization": "AWS4-HMAC-SHA256 Credential=x"},
            400,
            "signed Bedrock",
        ),
    ],
)
def test_requests_that_may_not_pass(proxy, provider, path, headers, status, reason):
    reply = proxy.ask(path, headers=headers)
    assert reply.status == status and reason in reply.data.decode()
    assert (provider.count, proxy.stop()) == (0, [])


def test_a_whole_url_names_no_upstream(proxy, make_provider):
    other = make_provider()
    assert proxy.ask(other.url + CHAT).status == 404
    assert other.count == 0


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("GET", "/models?a=%2f+b", b""), ("POST", "/files", bytes(3_000_000)), ("DELETE", "/files/1", b"")],
    ids=["list", "upload", "delete"],
)
def test_other_requests_pass_unrecorded(proxy, provider, method, path, body):
    provider.script(Raw(b"as it is", content_type="text/plain", headers={"set-cookie": "a=b"}))
    assert proxy.ask(f"/openai{path}", body, method=method).data == b"as it is"
    proxy.ask("/openai/models", b"", method="GET")
    first, second = provider.requests
    assert (first.method, first.path, first.body) == (method, f"/v1{path}", body)
    assert "cookie" not in second.headers and proxy.stop() == []


def test_a_large_call_passes(proxy, provider):
    ask = {**ASK, "messages": [{"role": "user", "content": "word " * 1_000_000}]}
    assert proxy.ask(body=ask, headers={"x-long": "a" * 20_000}).status == 200
    assert provider.requests[0].json == ask and len(proxy.stop()) == 1


def test_redirects_are_left_to_the_client(proxy, provider):
    provider.script(*(Raw(status=307, headers={"location": each}) for each in ("/v1/moved", "/elsewhere")))
    assert proxy.ask().getheader("location") == f"{proxy.url}/openai/moved"
    assert proxy.ask().getheader("location") == f"{provider.url}/elsewhere"
    assert provider.count == 2


def test_an_upstreams_credentials_are_sent(make_proxy, provider):
    make_proxy(openai=provider.url.replace("//", "//me:p%40ss@") + "/v1/?code=7").ask(f"{CHAT}?a=b")
    (request,) = provider.requests
    assert request.path == "/v1/chat/completions?a=b&code=7"
    assert base64.b64decode(request.headers["authorization"].removeprefix("Basic ")) == b"me:p@ss"


def test_both_spellings_of_anthropics_path_arrive(proxy, provider):
    for path in ("/anthropic/messages", "/anthropic/v1/messages"):
        proxy.ask(path)
    assert [request.path for request in provider.requests] == ["/v1/messages"] * 2


def test_a_companys_proxy_is_used(make_proxy, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.setenv("no_proxy", "localhost")
    assert make_proxy(openai="http://gateway.invalid/v1").ask().status == 200
    assert provider.requests[0].path == "http://gateway.invalid/v1/chat/completions"


def test_many_streams_are_open_at_once(proxy, provider):
    provider.default = Answer("One two", stall_after=1)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: proxy.open(body=STREAM), range(150)))
    provider.release()
    assert all(b"two" in reply.read() for reply in replies)
    assert [(each.outcome, each.retry_count) for each in proxy.stop()] == [("ok", 0)] * 150


def test_retries_are_linked_by_their_messages(proxy, provider):
    """An agent may number each as a first try, and reorder its body."""
    provider.script(Failure(500), Answer(), Answer(error_after=0))
    other = {**STREAM, "messages": [{"role": "user", "content": "Bye"}]}
    for body in (STREAM, other, dict(reversed(STREAM.items())), STREAM, STREAM):
        proxy.ask(body=body, headers={"x-stainless-retry-count": "0"})
    attempts = proxy.stop()
    assert [each.retry_count for each in attempts] == [0, 0, 1, 2, 0]
    assert len({each.call_id for each in attempts}) == 3


class Deciding:
    stage = Stage.LIMITS

    def __init__(self, decision):
        self.decision, self.urls = decision, []

    def intercept(self, request):
        self.urls.append(request.url)
        if isinstance(self.decision, Exception):
            raise self.decision
        return self.decision

    def ended(self, request, ending, error):
        pass


@pytest.mark.parametrize(
    ("path", "status", "field", "kind"),
    [
        (CHAT, 400, "code", "insufficient_quota"),
        ("/openai/responses", 400, "code", "insufficient_quota"),
        ("/anthropic/v1/messages", 402, "type", "billing_error"),
        ("/gemini/v1beta/models/m:generateContent", 400, "status", "FAILED_PRECONDITION"),
    ],
)
def test_a_refusal_is_the_providers_kind_of_error(make_proxy, provider, path, status, field, kind):
    with intercepting(interceptor := Deciding(Refusal("The cap is reached.")), process=False):
        proxy = make_proxy()
        reply = proxy.ask(path, {**ASK, "contents": [], "input": "Hi"})
        assert len(proxy.stop()) == 1
    error = json.loads(reply.data)["error"]
    assert (reply.status, error[field], error["message"]) == (status, kind, "everycall: The cap is reached.")
    assert provider.count == 0 and interceptor.urls[0].startswith(provider.url)


def test_sdks_stop_at_a_refusal(make_proxy):
    with intercepting(interceptor := Deciding(Refusal("No more.")), process=False):
        proxy = make_proxy()
        with InContext(MUTED):
            with pytest.raises(openai.BadRequestError, match="No more"):
                openai.OpenAI(base_url=f"{proxy.url}/openai", api_key=KEY).chat.completions.create(**ASK)
            with pytest.raises(anthropic.APIStatusError, match="No more"):
                client = anthropic.Anthropic(base_url=f"{proxy.url}/anthropic", api_key=KEY)
                client.messages.create(max_tokens=9, **ASK)
        proxy.stop()
    assert len(interceptor.urls) == 2


def test_an_interceptor_may_answer(make_proxy, provider):
    fake = FakeReply("injected", 429, [("content-type", "application/json")], [b'{"error": {}}'])
    with intercepting(Deciding(fake), process=False):
        proxy = make_proxy()
        reply = proxy.ask()
        assert [each.source for each in proxy.stop()] == ["injected"]
    assert (reply.status, reply.data, provider.count) == (429, b'{"error": {}}', 0)


def test_stopping_ends_open_calls(proxy, provider):
    provider.script(Answer("One two", stall_after=1))
    reply = proxy.open(body=STREAM)
    read_until(reply, b"One")
    assert [each.outcome for each in proxy.stop()] == ["cancelled"]
    assert provider.requests[0].done.wait(10) and provider.requests[0].hung_up
