"""Agents' traffic, written in each provider's own JSON and read by the real parsers and price list."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from everycall import Attempt
from everycall._prices import Prices
from everycall._records.attempts import Encoded
from everycall._wire import routes
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request

START = 1_780_000_000.0
POLICY = " ".join(f"Rule {number} is to be kind." for number in range(900))
"""About 5,600 tokens, which is over every model's minimum."""
OUTPUT_TOKENS = 20
JSON = {"content-type": "application/json"}
_MARKER = {"cache_control": {"type": "ephemeral"}}


class Say(NamedTuple):
    role: str
    text: str


class Use(NamedTuple):
    """A tool call with its result."""

    id: str
    name: str
    arguments: dict
    result: str


def chat(turns, topic="shipping"):
    """The history of a conversation's call number `turns`."""
    said = [
        (Say("user", f"Question {n} on {topic}"), Say("assistant", f"Answer {n} on {topic}"))
        for n in range(turns)
    ]
    return [each for pair in said for each in pair][:-1]


def _spec(name, schema_key):
    description = f"Does {name}. " + "Use it with care. " * 30
    return {"name": name, "description": description, schema_key: {"type": "object"}}


class OpenAI:
    """The rates are list prices, in dollars a million tokens."""

    model, other_model = "gpt-4.1", "gpt-4.1-2025-04-14-other"
    input, read, write, output = 2.0, 0.5, 2.0, 8.0

    def request(self, model, system, history, tools, settings, marked):
        messages = [{"role": "system", "content": system}]
        for each in history:
            if isinstance(each, Say):
                messages.append({"role": each.role, "content": each.text})
                continue
            function = {"name": each.name, "arguments": json.dumps(each.arguments)}
            call = {"id": each.id, "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": each.id, "content": each.result})
        offered = [{"type": "function", "function": _spec(name, "parameters")} for name in tools]
        body = {"model": model, "messages": messages, "tools": offered, **settings}
        return "https://api.openai.com/v1/chat/completions", body

    def reply(self, model, text, tokens, read, marked, at_limit):
        choice = {"message": {"content": text}, "finish_reason": "length" if at_limit else "stop"}
        usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS}
        return {"choices": [choice], "usage": usage | {"prompt_tokens_details": {"cached_tokens": read}}}


class Anthropic:
    model, other_model = "claude-sonnet-4-5", "claude-sonnet-4-0"
    input, read, write, output = 3.0, 0.3, 3.75, 15.0

    def request(self, model, system, history, tools, settings, marked):
        messages = []
        for each in history:
            if isinstance(each, Say):
                messages.append({"role": each.role, "content": each.text})
                continue
            call = {"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments}
            result = {"type": "tool_result", "tool_use_id": each.id, "content": each.result}
            messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        if marked is True:  # As agents do, the marker moves on, and turns a string into a block.
            last = messages[-1]["content"]
            block = {"type": "text", "text": last} if isinstance(last, str) else last[0]
            messages[-1]["content"] = [block | _MARKER]
        if marked == "system":
            system = [{"type": "text", "text": system, **_MARKER}]
        offered = [_spec(name, "input_schema") for name in tools]
        body = {"model": model, "max_tokens": 500, "system": system, "messages": messages, "tools": offered}
        return "https://api.anthropic.com/v1/messages", body | settings

    def reply(self, model, text, tokens, read, marked, at_limit):
        written = tokens - read if marked and marked != "system" else 0
        usage = {"input_tokens": tokens - read - written, "output_tokens": OUTPUT_TOKENS}
        return {
            "type": "message",
            "content": [{"type": "text", "text": text}],
            "stop_reason": "max_tokens" if at_limit else "end_turn",
            "usage": usage | {"cache_read_input_tokens": read, "cache_creation_input_tokens": written},
        }


class Gemini:
    model, other_model = "gemini-2.5-flash", "gemini-2.5-flash-preview-09-2025"
    input, read, write, output = 0.3, 0.03, 0.3, 2.5

    def request(self, model, system, history, tools, settings, marked):
        contents = []
        for each in history:
            if isinstance(each, Say):
                contents.append(
                    {"role": each.role.replace("assistant", "model"), "parts": [{"text": each.text}]}
                )
                continue
            call = {"functionCall": {"name": each.name, "args": each.arguments}}
            result = {"functionResponse": {"name": each.name, "response": {"output": each.result}}}
            contents += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
        body = {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": contents,
            "tools": [{"functionDeclarations": [_spec(name, "parameters") for name in tools]}]
            if tools
            else [],
            "generationConfig": settings,
        }
        return f"https://generativelanguage.googleapis.com/v1beta/models/{model}:generateContent", body

    def reply(self, model, text, tokens, read, marked, at_limit):
        answer = {
            "content": {"parts": [{"text": text}]},
            "finishReason": "MAX_TOKENS" if at_limit else "STOP",
        }
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": OUTPUT_TOKENS}
        return {
            "candidates": [answer],
            "usageMetadata": usage | ({"cachedContentTokenCount": read} if read else {}),
        }


PROVIDERS = [OpenAI(), Anthropic(), Gemini()]


@dataclass
class Traffic:
    """The attempts of one run, ten seconds apart unless a call says otherwise."""

    provider: object
    prices: Prices = field(default_factory=Prices)
    attempts: list = field(default_factory=list)
    now: float = START

    def call(
        self,
        history,
        tokens,
        read=0,
        *,
        system=POLICY,
        tools=(),
        model=None,
        settings=None,
        marked=True,
        at_limit=False,
        text="Done.",
        **fields,
    ):
        """`tokens` and `read` are what the provider reports. `marked` may also be "system"."""
        provider, model = self.provider, model or self.provider.model
        url, body = provider.request(model, system, history, tools, settings or {}, marked)
        return self.exchange(url, body, provider.reply(model, text, tokens, read, marked, at_limit), **fields)

    def exchange(self, url, body, answer, **fields):
        return self.wire(
            url, JSON, json.dumps(body).encode(), 200, JSON, json.dumps(answer).encode(), **fields
        )

    def wire(self, url, headers, body, status, reply_headers, reply_body, /, *, after_s=10, **fields):
        self.now += after_s
        request = read_request(routes.match("POST", url), url, headers, body, from_sdk=True)
        reply = read_reply(request, status, reply_headers, reply_body, complete=True)
        cost, number = self.prices.cost(request, reply, self.now), len(self.attempts) + 1
        asked = ("api", "provider", "base_url", "model", "system_prompt", "max_tokens")
        answered = ("outcome", "response_id", "response_model", "finish_reason", "text", "usage")
        usual = {
            **{name: getattr(request, name) for name in asked},
            **{name: getattr(reply, name) for name in (*answered, "tool_calls", "server_tool_calls")},
            "id": f"a{number}",
            "call_id": f"c{number}",
            "run_id": "",
            "caller": "agent.py:7 ask",
            "started_at": self.now,
            "ended_at": self.now + 1,
            "duration_s": 1,
            "status": status,
            "cost_usd": cost and cost.usd,
            "cost_source": cost and cost.source,
            "request_bytes": len(body),
            "encoded": Encoded(
                messages=tuple(map(bytes, request.messages or ())),
                tools=tuple(map(bytes, request.tools or ())),
                system=tuple(map(bytes, request.system or ())),
                params=request.params,
            ),
        }
        self.attempts.append(Attempt(**usual | fields))
        return self.attempts[-1]

    def healthy(self, histories, **options):
        """Calls that each read all of the one before from the cache."""
        for turn, history in enumerate(histories):
            self.call(history, 6000 + 20 * turn, 5980 + 20 * turn if turn else 0, **options)

    def with_clock(self, turns=3):
        """A conversation whose system prompt starts with the time."""
        for turn in range(turns):
            self.call(chat(turn + 1), 6000 + 20 * turn, system=f"It is 09:{turn + 8:02}. {POLICY}")
