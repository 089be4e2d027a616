"""Websockets pass through, with their handshake and their close."""

import queue
import socket
import threading

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from everycall._runtime.context import MUTED, InContext
from tests.support.provider import Failure


@pytest.fixture
def socket_server():
    """It echoes, but for two commands. `.closes` gets the code with which each connection ended."""

    def talk(connection):
        server.requests.append(connection.request)
        try:
            while (message := connection.recv()) not in ("close", "vanish"):
                connection.send(message)
            if message == "close":
                connection.close(4001, "Enough.")
            else:
                connection.socket.shutdown(socket.SHUT_RDWR)
        except ConnectionClosed as closed:
            server.closes.put(closed.rcvd and closed.rcvd.code)

    def add_header(connection, request, response):
        response.headers["x-routing"] = "7"

    def select(connection, offered):
        return offered[-1] if offered else None

    options = {"process_response": add_header, "select_subprotocol": select, "max_size": None}
    with serve(talk, "127.0.0.1", 0, **options) as server:
        server.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        server.requests, server.closes = [], queue.SimpleQueue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server


def connect_to(proxy, path="/echo", **options):
    """As a program that no tap sees."""
    with InContext(MUTED):
        return connect(f"ws://{proxy.host}/openai{path}", max_size=None, **options)


def test_messages_and_the_handshake_pass(make_proxy, socket_server):
    proxy = make_proxy(openai=socket_server.url)
    options = {"subprotocols": ["a", "b"], "additional_headers": {"Authorization": "Bearer made-up"}}
    with connect_to(proxy, "/echo?model=m", **options) as client:
        assert (client.subprotocol, client.response.headers["x-routing"]) == ("b", "7")
        for message in ("héllo", b"\x00\xff", "large" * 1_000_000):
            client.send(message)
            assert client.recv(30) == message
        client.close(4002)
    (request,) = socket_server.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/echo?model=m", "Bearer made-up")
    assert socket_server.closes.get(timeout=10) == 4002
    assert proxy.stop() == []


@pytest.mark.parametrize(
    ("command", "code", "reason"), [("close", 4001, "Enough."), ("vanish", 1011, "broke off")]
)
def test_the_upstreams_end_reaches_the_client(make_proxy, socket_server, command, code, reason):
    with (
        connect_to(make_proxy(openai=socket_server.url)) as client,
        pytest.raises(ConnectionClosed) as closed,
    ):
        client.send(command)
        client.recv(30)
    assert closed.value.rcvd.code == code and reason in closed.value.rcvd.reason


def test_a_client_that_vanishes_ends_the_connection(make_proxy, socket_server):
    with connect_to(make_proxy(openai=socket_server.url)) as client:
        client.socket.shutdown(socket.SHUT_RDWR)
        socket_server.closes.get(timeout=10)


def test_a_declined_upgrade_keeps_its_reply(proxy, provider):
    provider.script(Failure(426, message="Use HTTP."))
    with pytest.raises(InvalidStatus) as declined:
        connect_to(proxy)
    assert declined.value.response.status_code == 426 and b"Use HTTP." in declined.value.response.body


def test_a_web_page_may_not_connect(proxy, provider):
    with pytest.raises(InvalidStatus, match="403"):
        connect_to(proxy, origin="https://page.example")
    assert provider.count == 0
