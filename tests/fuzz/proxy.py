"""The proxy's input. An input is a request line, headers, a blank line and a body, with LF for CRLF.

It is sent to a proxy on loopback, whose every upstream is the server in this file. The harness adds the
headers that frame the body, so that the proxy never waits for more. An input that has a `Transfer-Encoding`
is sent in chunks.
"""

import base64
import hashlib
import http.client
import re
import socket
import socketserver
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

import everycall
from everycall._proxy import server
from everycall._proxy.upstreams import Upstream
from tests.fuzz import exchanges
from tests.wire import samples

_BASE = b"/base"
_REPLY = samples.encode(samples.CHAT_REPLY)
_FRAMING = re.compile(rb"(?i)content-length|transfer-encoding")
_CHUNK_BYTES = 37
_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Arrival(NamedTuple):
    method: bytes
    target: bytes
    headers: http.client.HTTPMessage
    body: bytes


class _Upstream(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while line := self.rfile.readline():
                method, target, _ = line.split(b" ")
                headers = http.client.parse_headers(self.rfile)
                body = self.read_body(headers)
                self.server.arrivals.append(Arrival(method, target, headers, body))
                if key := headers.get("sec-websocket-key"):
                    accept = base64.b64encode(hashlib.sha1(key.encode() + _WEBSOCKET_GUID).digest())
                    switch = b"HTTP/1.1 101 \r\nConnection: upgrade\r\nUpgrade: websocket\r\n"
                    return self.wfile.write(switch + b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept)
                head = b"HTTP/1.1 200 OK\r\nLocation: %b/moved\r\nContent-Length: %d\r\n\r\n" % (
                    _BASE,
                    len(_REPLY),
                )
                self.wfile.write(head + _REPLY * (method != b"HEAD"))

    def read_body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(headers.get("content-length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)


def _request(line, *headers, body=None):
    head = "\n".join([line, "Host: PROXY", *headers]).encode()
    return head + b"\n\n" + (b"" if body is None else samples.encode(body))


def seeds():
    chat, messages = "POST /openai/chat/completions", "POST /anthropic/messages?beta=true"
    claude = [f"x-claude-code-{name}-id: {name}" for name in ("session", "agent", "parent-agent")]
    upgrade = "Connection: upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"
    handshake = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==", "Sec-WebSocket-Protocol: a, b"
    return [
        _request(chat, "Authorization: Bearer made-up", "x-stainless-retry-count: 1", body=exchanges.CHAT),
        _request(chat, "session-id: a", "thread-id: b", "x-codex-parent-thread-id: c", body=samples.ASK),
        _request(
            chat, "x-opencode-session-id: a", "x-parent-session-id: b", "Content-Encoding: gzip", body=b"a"
        ),
        _request(
            chat, "Connection: x-a", "x-a: 1", "Proxy-Authorization: a", "Expect: 100-continue", body={}
        ),
        _request(messages, "x-api-key: made-up", *claude, body=samples.ASK),
        _request("POST /gemini/v1beta/models/m%3AgenerateContent?key=a", body=exchanges.GEMINI),
        _request(
            "POST /openai/audio/speech", "Content-Type: multipart/form-data; boundary=b", body=exchanges.FORM
        ),
        _request("GET /openai/responses/resp_1", "Cookie: a=b"),
        _request("GET /openai/realtime?model=m", *upgrade, *handshake),
        _request("PUT /openai/files/a%2Fb;c", body=b"a"),
        _request(chat, "Transfer-Encoding: chunked", body=exchanges.CHAT),
        _request("PUT /openai/files/a", "Transfer-Encoding: chunked", body=exchanges.FORM),
        _request("HEAD /openai"),
        _request("GET /openai/a/%2e%2e/b"),
        _request("GET /nowhere"),
        _request("GET /openai/models", "Origin: null"),
        _request(chat, "Authorization: AWS4-HMAC-SHA256 a", body=samples.ASK),
    ]


def _send(port, lines, body, in_chunks):
    framing = b"Transfer-Encoding: chunked" if in_chunks else b"Content-Length: %d" % len(body)
    if in_chunks:
        chunks = [body[at : at + _CHUNK_BYTES] for at in range(0, len(body), _CHUNK_BYTES)]
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    head = b"\r\n".join([lines[0] + b" HTTP/1.1", framing, *lines[1:]])
    method = lines[0].partition(b" ")[0].decode(errors="replace").upper()
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(head.replace(b"PROXY", b"127.0.0.1:%d" % port) + b"\r\n\r\n" + body)
        with http.client.HTTPResponse(client, method=method) as reply:
            reply.begin()
            return reply.status, reply.read()


def check(port, arrivals, run, data):
    """A request is turned away unsent, or reaches its upstream once and unchanged. Returns the status."""
    head, _, body = data.partition(b"\n\n")
    line, *headers = head.split(b"\n")
    arrivals.clear()
    lines = [line, *(each for each in headers if each and not _FRAMING.match(each))]
    status, reply = _send(port, lines, body, in_chunks=b"\ntransfer-encoding" in head.lower())
    assert status in (101, 200, 400, 403, 404), (status, reply)
    assert len(arrivals) == (status < 400)
    for arrival in arrivals:
        path = arrival.target.partition(b"?")[0]
        assert (path + b"/").startswith(_BASE + b"/") and ".." not in unquote(path).split("/")
        assert not {"proxy-authorization", "sec-fetch-site"} & {name.lower() for name in arrival.headers}
        assert b"PROXY" in head
        if status == 200:
            assert (arrival.method, arrival.body) == (line.split()[0].upper(), body)
            assert reply == _REPLY * (arrival.method != b"HEAD")
    assert run.flush() and not run.dropped
    return status


@contextmanager
def checking():
    with (
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Upstream) as upstream,
        tempfile.TemporaryDirectory() as folder,
    ):
        upstream.arrivals, upstream.daemon_threads = [], True
        threading.Thread(target=upstream.serve_forever, args=(0.05,), daemon=True).start()
        url = URL(f"http://127.0.0.1:{upstream.server_address[1]}{_BASE.decode()}")
        upstreams = {name: Upstream(name, url, ()) for name in ("openai", "anthropic", "gemini")}
        try:
            with (
                everycall.record(f"{folder}/runs.db", keep=0) as run,
                server.listen(0, upstreams) as listener,
                server.serving(listener, upstreams),
            ):
                yield partial(check, listener.getsockname()[1], upstream.arrivals, run)
        finally:
            upstream.shutdown()
