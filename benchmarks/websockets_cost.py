"""What the websocket tap adds to each message on the calling thread, beside decoding that message's JSON.

Run it with `python benchmarks/websockets_cost.py`. There is no network, whose time would hide the cost.
"""

import json
import time
from types import SimpleNamespace

import everycall
from everycall._taps.sockets import Handshake, socket_of

REPEATS = 20_000
AUDIO = "UklGRiQAAABXQVZF" * 400  # A tenth of a second.
REALTIME, LIVE = "wss://api.openai.com/v1/realtime", "wss://example.com/ws/Service.BidiGenerateContent"
CASES = {
    "another service": ("wss://example.com/feed", {"type": "tick", "price": 1.5}),
    "Realtime text": (REALTIME, {"type": "response.output_text.delta", "response_id": "r", "delta": "word"}),
    "Realtime audio": (REALTIME, {"type": "response.output_audio.delta", "response_id": "r", "delta": AUDIO}),
    "Live audio": (LIVE, {"serverContent": {"modelTurn": {"parts": [{"inlineData": {"data": AUDIO}}]}}}),
}


def microseconds(handle, message):
    started = time.thread_time()
    for _ in range(REPEATS):
        handle(message)
    return (time.thread_time() - started) / REPEATS * 1e6


def receiver(url):
    connection = SimpleNamespace()

    def describe(_):
        return Handshake(url, [])

    def receive(message):
        if socket := socket_of(connection, describe):
            socket.received(message)

    receive('{"type": "response.created", "response": {"id": "r"}}')
    return receive


if __name__ == "__main__":
    with everycall.record():
        for name, (url, fields) in CASES.items():
            text = json.dumps(fields)
            ours, decoding = microseconds(receiver(url), text), microseconds(json.loads, text)
            print(f"{name:16} {ours:5.1f} µs, {ours / decoding:.2f} of json.loads")
