"""http.client and urllib.request, and urllib3 of either version on top of them."""

import http.client
import io
import json
import socket
import urllib.error
import urllib.request
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import requests

import everycall
from everycall._runtime.interceptors import FakeReply, Refusal
from everycall._taps import intercepting
from everycall.testing import inject, replay
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url
from tests.taps.interceptors import Scripted, refusing
from tests.taps.libraries import BODY, CHAT, FIELDS, STREAMED, results

TEXT = "naïve 日本語 text"


def connection_to(url):
    return closing(http.client.HTTPConnection(urlsplit(url).netloc))


def with_urllib(url, body):
    return urllib.request.urlopen(url + CHAT, body).read()


def with_a_file(url, body):
    with connection_to(url) as connection:
        connection.request("POST", CHAT, io.BytesIO(body))
        return connection.getresponse().read()


def piece_by_piece(url, body):
    with connection_to(url) as connection:
        connection.putrequest("POST", CHAT)
        connection.putheader("Content-Length", len(body))
        connection.endheaders()
        connection.send(body[:9])
        connection.send(bytearray(body[9:]))
        return connection.getresponse().read()


def with_requests(url, body):
    return requests.post(url + CHAT, body).content


each_sender = pytest.mark.parametrize("send", [with_urllib, with_a_file, piece_by_piece, with_requests])
each_body = pytest.mark.parametrize("body", [BODY, STREAMED], ids=["plain", "streamed"])


@each_sender
@each_body
def test_one_request_is_one_attempt(send, body, provider):
    provider.script(Answer(TEXT))
    with everycall.record() as run:
        send(provider.url, body)
    assert (results(run), run.unrecorded) == ([("ok", 200, TEXT)], {})
    (attempt,) = run.attempts
    assert (attempt.messages, attempt.base_url) == (FIELDS["messages"], provider.url + "/v1")
    assert attempt.caller.endswith(send.__name__) and provider.requests[0].body == body


@each_body
@pytest.mark.parametrize(
    "read",
    [
        list,
        lambda reply: list(iter(lambda: reply.read(7), b"")),
        lambda reply: list(iter(reply.read1, b"")),
        lambda reply: list(iter(lambda: reply.readinto(bytearray(5)), 0)),
        lambda reply: io.TextIOWrapper(reply, "utf-8").read(),
    ],
    ids=["lines", "read", "read1", "readinto", "text"],
)
def test_every_way_of_reading(read, body, provider):
    provider.script(Answer(TEXT))
    with everycall.record() as run:
        read(urllib.request.urlopen(provider.url + CHAT, body))
    assert results(run) == [("ok", 200, TEXT)]


def test_every_way_of_ending(provider):
    provider.script(Failure(429), Drop(), Raw([b'{"choices":'], abrupt=True), Answer(TEXT), Answer(TEXT))
    with everycall.record() as run:
        with pytest.raises(urllib.error.HTTPError) as refused:
            with_urllib(provider.url, BODY)
        refused.value.read()
        for error in (ConnectionError, http.client.IncompleteRead):
            with pytest.raises(error):
                with_urllib(provider.url, BODY)
        urllib.request.urlopen(provider.url + CHAT, STREAMED).close()
        with connection_to(provider.url) as connection:
            connection.request("POST", CHAT, BODY)
        with pytest.raises(urllib.error.URLError):
            with_urllib(unused_url(), BODY)
    assert [(attempt.outcome, attempt.status, attempt.error_type) for attempt in run.attempts][1:] == [
        ("error", None, "RemoteDisconnected"),
        ("error", 200, "IncompleteRead"),
        ("abandoned", 200, None),
        ("abandoned", None, None),
        ("error", None, "ConnectionRefusedError"),
    ]
    assert results(run)[0] == ("error", 429, None)


def test_other_requests_are_neither_recorded_nor_warned_of(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    with everycall.record() as run:
        assert json.load(urllib.request.urlopen(provider.url + "/v1/models")) == {"ok": True}
    assert (run.attempts, run.unrecorded) == ([], {})


def test_a_subclass_that_connects_in_its_own_way_gets_no_warning(provider):
    class Connection(http.client.HTTPConnection):
        def connect(self):
            self.sock = socket.create_connection((self.host, self.port))

    with everycall.record() as run, closing(Connection(urlsplit(provider.url).netloc)) as connection:
        connection.connect()
        connection.request("POST", CHAT, BODY)
        connection.getresponse().read()
    assert (len(run.attempts), run.unrecorded) == (1, {})


@each_sender
@each_body
def test_replay(send, body, provider, tmp_path):
    replies = []
    for mode in ("rewrite", "none"):
        with replay(tmp_path / "calls.yaml", mode=mode), everycall.record() as run:
            replies.append(send(provider.url, body))
    assert replies[0] == replies[1] and [each.body for each in provider.requests] == [body]
    assert [attempt.source for attempt in run.attempts] == ["replay"]


@each_sender
def test_interceptors_are_asked_once_and_may_refuse(send, provider):
    with intercepting(listener := Scripted(listens=True), process=False):
        reply = send(provider.url, BODY)
    assert (listener.models, listener.heard) == (["m"], [(200, reply)])
    with intercepting(refusing(), process=False), pytest.raises(Refusal):
        send(provider.url, BODY)
    assert provider.count == 1


def test_faults_are_the_librarys_own_errors(provider):
    with inject("quota"), pytest.raises(urllib.error.HTTPError, match="429"):
        with_urllib(provider.url, BODY)
    for failure, error in [("refused", urllib.error.URLError), ("timeout", TimeoutError)]:
        with intercepting(Scripted(FakeReply("fault", failure=failure)), process=False), pytest.raises(error):
            with_urllib(provider.url, BODY)
    assert provider.count == 0


def test_a_connection_works_on_after_a_refusal_and_a_fake_reply(provider):
    fake = FakeReply("replay", 200, [], [b"{}"])
    interceptor = Scripted(Refusal(), None, fake)
    with intercepting(interceptor, process=False), connection_to(provider.url) as connection:
        with pytest.raises(Refusal):
            connection.request("POST", CHAT, BODY)
        for _ in range(3):
            connection.request("POST", CHAT, BODY)
            assert json.load(connection.getresponse()) is not None
    assert provider.count == 2
