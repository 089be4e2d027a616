"""What a script is made of. The package's docstring is the manual."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

_numbers = itertools.count(1)

APIS = {
    "/chat/completions": "openai.chat",
    "/responses": "openai.responses",
    "/embeddings": "openai.embeddings",
    "/messages": "anthropic.messages",
    ":rawPredict": "anthropic.messages",
    ":streamRawPredict": "anthropic.messages",
    "/invoke": "anthropic.messages",
    "/invoke-with-response-stream": "anthropic.messages",
    ":generateContent": "gemini.generate",
    ":streamGenerateContent": "gemini.generate",
    "/converse": "bedrock.converse",
    "/converse-stream": "bedrock.converse",
}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    reply: object = None
    status: int | None = None
    hung_up: bool = False
    done: threading.Event = field(default_factory=threading.Event, repr=False)
    number: int = field(default_factory=lambda: next(_numbers), repr=False)

    @cached_property
    def json(self):
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None

    @cached_property
    def fields(self):
        return self.json if isinstance(self.json, dict) else {}

    @cached_property
    def route(self):
        return unquote(self.path.partition("?")[0]).rstrip("/")

    @cached_property
    def api(self):
        return next((api for suffix, api in APIS.items() if self.route.endswith(suffix)), None)

    @cached_property
    def model(self):
        in_path = re.search(r"/models?/(.+)[:/][\w-]+$", self.route)
        return self.fields.get("model") or (in_path[1] if in_path else "model")

    @property
    def streaming(self):
        return self.fields.get("stream") is True or bool(re.search(r"(-stream|:stream\w+)$", self.route))

    @property
    def on_bedrock(self):
        return bool(re.search(r"/(converse|invoke)[\w-]*$", self.route))


@dataclass(frozen=True)
class Usage:
    input: int = 10
    output: int = 5
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None
    namespace: str | None = None
    """Of the Responses API alone."""

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True, kw_only=True)
class Reply:
    delay: float = 0
    hold: bool | threading.Event = False
    headers: dict = field(default_factory=dict)
    gap: float = 0
    encoding: str | None = None
    split: int | None = None


@dataclass(frozen=True)
class Answer(Reply):
    text: str | list | None = None
    tool_calls: list | tuple = ()
    usage: Usage | None = Usage()
    finish: str = "stop"
    model: str | None = None
    always_usage: bool = False
    cut_after: int | None = None
    abrupt: bool = False
    error_after: int | None = None
    stall_after: int | None = None
    ping_after: int | None = None

    @property
    def deltas(self):
        if self.text is None:
            return [] if self.tool_calls else ["Hello", " world"]
        return re.findall(r"\s*\S+|\s+", self.text) if isinstance(self.text, str) else list(self.text)

    @property
    def whole_text(self):
        return "".join(self.deltas)

    @property
    def reason(self):
        return "tool_calls" if self.tool_calls and self.finish == "stop" else self.finish


@dataclass(frozen=True)
class Failure(Reply):
    status: int = 500
    code: str | None = None
    message: str | None = None
    type: str | None = None


@dataclass(frozen=True)
class Raw(Reply):
    body: bytes | list = b""
    status: int = 200
    content_type: str = "application/json"
    abrupt: bool = False


@dataclass(frozen=True)
class Drop(Reply):
    pass
