"""A provider for the examples: yours if one is configured, otherwise a scripted one on loopback.

The scripted one speaks Chat Completions, plain and streamed, and plays a shop's support model by
keyword. It needs only the standard library. Its token counts are estimates, and nothing is billed.
Run as a script, it serves until Ctrl-C, and prints the variables that point the openai SDK at it.
"""

import itertools
import json
import os
import re
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "gpt-4o-mini"


@contextmanager
def provider(rate_limited: Collection[int] = ()) -> Iterator[tuple[str, str, str]]:
    """Yield `(base_url, api_key, model)`, and say on stderr which provider that is.

    OPENAI_API_KEY or OPENAI_BASE_URL selects your own, and OPENAI_MODEL its model.
    """
    base_url, api_key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if base_url or api_key:
        model = os.environ.get("OPENAI_MODEL") or MODEL
        setting = "OPENAI_BASE_URL" if base_url else "OPENAI_API_KEY"
        print(f"Using your provider ({setting} is set), with the model {model}.", file=sys.stderr)
        yield base_url or "https://api.openai.com/v1", api_key or "unused", model
    else:
        print("Using a scripted provider on loopback. Set OPENAI_API_KEY to use your own.", file=sys.stderr)
        with scripted(rate_limited) as base_url:
            yield base_url, "scripted-provider-key", MODEL


@contextmanager
def scripted(rate_limited: Collection[int] = ()) -> Iterator[str]:
    """Yield a scripted provider's base URL. Requests numbered (from 1) in `rate_limited` get a 429."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.numbers, server.rate_limited = itertools.count(1), rate_limited
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _answer(request: dict) -> dict:
    """The assistant's message: a decision, a tool call or some text."""
    messages = request["messages"]
    asked = next((str(each["content"]) for each in reversed(messages) if each["role"] == "user"), "")
    if schema := request.get("response_format", {}).get("json_schema", {}).get("schema"):
        return {"content": json.dumps(_fill(schema, schema, asked))}

    offered = {tool["function"]["name"] for tool in request.get("tools", ())}
    called = {call["function"]["name"] for each in messages for call in each.get("tool_calls") or ()}
    if order := re.search(r"\b[A-Z]-\d+\b", asked):
        wanted = ["look_up_order", "refund_order"] if "refund" in asked.lower() else ["look_up_order"]
        arguments = {"order_id": order[0]}
    else:
        wanted, arguments = ["escalate"], {"reason": asked}
    for name in wanted:
        if name in offered - called:
            function = {"name": name, "arguments": json.dumps(arguments)}
            return {"tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}]}

    results = [each["content"] for each in messages if each["role"] == "tool"]
    return {"content": f"Thanks for writing. {results[-1]}" if results else "Thanks for writing."}


def _fill(schema: dict, root: dict, asked: str) -> object:
    """A value that fits a JSON schema. Of an enum, it is the first that the user named, else the last."""
    if "$ref" in schema:
        return _fill(root["$defs"][schema["$ref"].rpartition("/")[2]], root, asked)
    if "enum" in schema:
        return next((each for each in schema["enum"] if str(each) in asked.lower()), schema["enum"][-1])
    if "properties" in schema:
        return {name: _fill(part, root, asked) for name, part in schema["properties"].items()}
    return {"string": asked[:40], "boolean": "urgent" in asked.lower(), "array": []}.get(
        schema.get("type"), 0
    )


def _deltas(message: dict) -> Iterator[dict]:
    yield {"role": "assistant"}
    for word in re.findall(r"\S+\s*", message.get("content", "")):
        yield {"content": word}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{"index": index, **call}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        number = next(self.server.numbers)
        if number in self.server.rate_limited:
            error = {"message": "Rate limit reached.", "type": "requests", "code": "rate_limit_exceeded"}
            self._send_json(429, {"error": error}, {"retry-after-ms": "300"})
            return

        request = json.loads(body)
        message = _answer(request)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        sent, received = len(body) // 4, len(json.dumps(message)) // 4
        usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
        usage["prompt_tokens_details"] = {"cached_tokens": 0}
        head = {"id": f"chatcmpl-{number}", "created": int(time.time()), "model": request["model"]}
        if not request.get("stream"):
            message = {"role": "assistant", "content": None, **message}
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            self._send_json(200, {**head, "object": "chat.completion", "choices": choices, "usage": usage})
            return

        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(message)]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        if request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        self._send(
            200, {"content-type": "text/event-stream"}, [f"data: {e}\n\n" for e in [*events, "[DONE]"]]
        )

    def _send_json(self, status: int, body: dict, headers: dict | None = None) -> None:
        self._send(status, {"content-type": "application/json", **(headers or {})}, [json.dumps(body)])

    def _send(self, status: int, headers: dict, parts: list[str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        try:
            for part in parts:
                self.wfile.write(part.encode())
                time.sleep(0.002)
        except ConnectionError:
            pass  # A client may leave a stream at any point.

    def log_message(self, *args: object) -> None:
        pass


if __name__ == "__main__":
    with scripted(rate_limited={2}) as url, suppress(KeyboardInterrupt):
        print(f"export OPENAI_BASE_URL={url} OPENAI_API_KEY=scripted-provider-key", flush=True)
        threading.Event().wait()
