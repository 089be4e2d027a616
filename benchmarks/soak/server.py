"""A Chat Completions server that fails, stalls and cuts by the plan, and logs what each record must hold.

It uses nothing of everycall's. It reads only as much HTTP as the soak's clients send, to leave them the CPU.
"""

import asyncio
import re
import time
from collections import Counter

import msgspec
from msgspec.json import encode
from xxhash import xxh3_64_intdigest

from benchmarks.soak.plan import LEGS, cost_usd, session_of, words_of

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
_ERROR = encode({"error": {"message": "The server is overloaded.", "type": "server_error"}})
_PAUSE_S = 0.01


class Entry(msgspec.Struct, kw_only=True):
    """One request, as the server saw it or as a record tells it."""

    at: float
    call: int
    attempt: int
    session: str | None
    leg: str | None
    model: str
    streaming: bool
    request_bytes: int
    messages_digest: int
    is_ok: bool = False
    status: int | None = None
    request_id: str | None = None
    text: str = ""
    usage: tuple[int, int] | None = None
    micro_usd: float | None = None


def digest(messages):
    return xxh3_64_intdigest(encode(messages))


def _event(document):
    return b"data: %b\n\n" % (document if isinstance(document, bytes) else encode(document))


def _chunked(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def _stream(envelope, words, usage, fate):
    deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in words)]
    events = [envelope | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    if fate in ("ok", "slow"):
        last = {"index": 0, "delta": {}, "finish_reason": "stop"}
        events += [envelope | {"choices": [last]}, envelope | {"choices": [], "usage": usage}, b"[DONE]"]
    events += [_ERROR] * (fate == "error")
    return [*(_chunked(_event(each)) for each in events), *[b"0\r\n\r\n"] * (fate != "reset")]


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self._server, self._data = server, b""

    def connection_made(self, transport):
        self._transport = transport
        self._server.connections += 1

    def connection_lost(self, error):
        self._server.connections -= 1

    def data_received(self, data):
        self._data += data
        head, is_whole, body = self._data.partition(b"\r\n\r\n")
        if is_whole and len(body) >= int(_LENGTH.search(head)[1]):
            self._data = b""
            fate, pieces = self._server.answer(body)
            if fate == "slow":
                return self._trickle(pieces)
            self._transport.write(b"".join(pieces))
            if fate in ("drop", "reset"):
                self._transport.close()

    def _trickle(self, pieces):
        if pieces and not self._transport.is_closing():
            self._transport.write(pieces[0])
            asyncio.get_running_loop().call_later(_PAUSE_S, self._trickle, pieces[1:])


class _Server:
    def __init__(self, plan, log):
        self._plan, self._log = plan, log
        self._requests, self._failures, self.connections = 0, Counter(), 0

    def answer(self, body):
        """Log the request, and return its fate and the bytes of its reply."""
        request = msgspec.json.decode(body)
        # A doomed request may be overtaken by the next of its call, so the SDK's legs number their own.
        call, *numbered = map(int, request["messages"][-1]["content"].split())
        entry = Entry(
            at=time.time(),
            call=call,
            attempt=numbered[0] if numbered else self._failures.pop(call, 0),
            session=session_of(call),
            leg=LEGS[request["model"]] if self._plan.kind(call).has_legs else None,
            model=request["model"],
            streaming=request["stream"],
            request_bytes=len(body),
            messages_digest=digest(request["messages"]),
        )
        fate = self._plan.fate(call, entry.attempt)
        fate = "reset" if fate == "cut" and not entry.streaming else fate
        pieces = [] if fate in ("drop", "hang") else self._reply(entry, fate)
        if not entry.is_ok and not numbered:
            self._failures[call] = entry.attempt + 1
        self._log.write(encode(entry) + b"\n")
        return fate, pieces

    def _reply(self, entry, fate):
        """Also fills in what `entry` says of the reply."""
        self._requests += 1
        draw, words = (
            self._plan.draw(2**32, entry.call, entry.attempt, "reply"),
            words_of(entry.call, entry.model),
        )
        entry.request_id, entry.is_ok = f"req_{self._requests}", fate in ("ok", "slow")
        entry.status = (401, 429, 500, 503)[draw % 4] if fate == "status" else 200
        # No more than a budget reserves.
        tokens = 1 + entry.request_bytes // 40, 1 + draw % 99
        if entry.is_ok:
            entry.usage, entry.micro_usd = tokens, round(cost_usd(entry.model, *tokens) * 1e6, 3)
        else:
            words = words[: draw % 3] if entry.streaming and fate != "status" else []
        entry.text = "".join(words)

        head = f"HTTP/1.1 {entry.status} Soak\r\nx-request-id: {entry.request_id}\r\n".encode()
        head += b"retry-after-ms: 1\r\n" * (fate == "status")
        envelope = {"id": f"chatcmpl-{self._requests}", "model": entry.model}
        usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
        if entry.streaming and fate != "status":
            head += b"content-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            return [head, *_stream(envelope | {"object": "chat.completion.chunk"}, words, usage, fate)]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": entry.text},
            "finish_reason": "stop",
        }
        reply = envelope | {"object": "chat.completion", "choices": [choice], "usage": usage}
        body = _ERROR if fate in ("status", "error") else encode(reply)
        head += b"content-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        return [head, body[:20] if fate == "reset" else body]


def serve(plan, log_path, parent):
    """Send the port to `parent`. When that answers, serve until the last connection has closed."""

    async def main():
        server, loop = _Server(plan, log), asyncio.get_running_loop()
        async with await loop.create_server(lambda: _Connection(server), "127.0.0.1", 0) as listener:
            parent.send(listener.sockets[0].getsockname()[1])
            await asyncio.to_thread(parent.recv)
            deadline = time.monotonic() + 10
            while server.connections and time.monotonic() < deadline:
                await asyncio.sleep(0.01)

    with open(log_path, "wb") as log:
        asyncio.run(main())
