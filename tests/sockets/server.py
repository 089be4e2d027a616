"""A scripted websocket server on loopback, and the three APIs' messages, written from the SDKs' types."""

import json
import threading
from contextlib import contextmanager, suppress
from socket import SHUT_RDWR
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

KEY = "test-key-4f9a81c2d7e35b60"
AUDIO = "UklGRiQAAABXQVZF" * 64
RECEIVE, DROP = object(), object()


class Close(NamedTuple):
    code: int
    reason: str = ""


@contextmanager
def serving(*script, ssl=None):
    """Yield the server's `host:port`. Each connection gets the script, and then stays open."""

    def play(connection):
        with suppress(ConnectionClosed):
            for action in script:
                if action is RECEIVE:
                    connection.recv()
                elif action is DROP:
                    connection.socket.shutdown(SHUT_RDWR)
                elif isinstance(action, Close):
                    connection.close(*action)
                else:
                    connection.send(json.dumps(action, indent=1) if isinstance(action, dict) else action)
            for _ in connection:
                pass

    with serve(play, "127.0.0.1", 0, ssl=ssl) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield f"127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()
            thread.join()


CREATE = {"type": "response.create", "model": "gpt-4o", "input": "Hi"}


def responses_events(text="Hello", id="resp_1", **lane):
    response = {
        "id": id,
        "object": "response",
        "model": "gpt-4o-2024-08-06",
        "status": "in_progress",
        "output": [],
    }
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    done = response | {
        "status": "completed",
        "output": [message],
        "usage": {"input_tokens": 11, "output_tokens": 7},
    }
    return [
        {"type": "response.created", "response": response, **lane},
        {"type": "response.output_text.delta", "delta": text, "output_index": 0, **lane},
        {"type": "response.completed", "response": done, **lane},
    ]


def realtime_events(id="resp_1", **changes):
    spoken = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_audio", "transcript": "Hello"}],
    }
    usage = {
        "input_tokens": 300,
        "output_tokens": 50,
        "input_token_details": {
            "audio_tokens": 200,
            "cached_tokens": 100,
            "cached_tokens_details": {"audio_tokens": 60},
        },
        "output_token_details": {"audio_tokens": 40},
    }
    done = {"id": id, "status": "completed", "output": [spoken], "usage": usage} | changes
    return [
        {"type": "response.created", "response": {"id": id, "status": "in_progress", "output": []}},
        {"type": "response.output_audio.delta", "response_id": id, "delta": AUDIO},
        {"type": "response.output_audio_transcript.delta", "response_id": id, "delta": "Hel"},
        {"type": "response.done", "response": done},
    ]


LIVE_USAGE = {
    "promptTokenCount": 100,
    "responseTokenCount": 30,
    "thoughtsTokenCount": 5,
    "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 30}],
}
LIVE_ANSWER = [
    {"serverContent": {"modelTurn": {"parts": [{"inlineData": {"mimeType": "audio/pcm", "data": AUDIO}}]}}},
    {"serverContent": {"outputTranscription": {"text": "Hello"}}},
    {"serverContent": {"turnComplete": True}, "usageMetadata": LIVE_USAGE},
]
