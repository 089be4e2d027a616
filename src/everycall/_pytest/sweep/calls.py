"""The model calls of a test's first run, kept in memory with their replies as they came."""

import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

from everycall._records.conversation import SYSTEM_ROLES, Media, Part, Text, ToolResult, ToolUse, Unknown
from everycall._records.jsontext import loads
from everycall._runtime import native
from everycall._runtime.callers import calling_line
from everycall._runtime.endings import ABANDONED, Ending
from everycall._runtime.interceptors import FakeReply, Interception
from everycall._wire.answers import Answer, Block
from everycall._wire.compression import decompress
from everycall._wire.conversation import read_message
from everycall._wire.parsed import Reply, Request
from everycall._wire.replies import read_reply
from everycall._wire.writing import can_write, write_reply
from everycall.testing._faults import FAULTS, TOOL_FAULTS, Fault, can_fail, offered_tools
from everycall.testing._replies import WAIT_FOR_CANCELLATION_S, how_it_ended

Prompt = tuple[int, ...]
"""A hash of each part of what a request says. It is the same in any API, for any model and any settings."""

_FRAMING_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


def prompt_of(request: Interception) -> Prompt:
    parsed = request.parsed
    if not parsed.messages:
        return (hash(request.body),)
    messages = (read_message(parsed.api, bytes(each)) for each in parsed.messages)
    history = dropwhile(lambda message: message.role in SYSTEM_ROLES, messages)
    parts = filter(None, (_gist(part) for message in history for part in message.parts))
    return hash(parsed.system_prompt or ""), *map(hash, parts)


def _gist(part: Part) -> str:
    """Ids, reasoning and cache markers are left out, since they do not carry over to another provider."""
    match part:
        case Text():
            return part.text
        case ToolUse():
            with suppress(ValueError, RecursionError):
                return f"{part.name} {loads(part.arguments or '{}')}"
            return f"{part.name} {part.arguments}"
        case ToolResult():
            return "result " + "".join(map(_gist, part.parts))
        case Media():
            return part.sha256 or part.name or part.kind
        case Unknown():
            return part.json
    return ""


class Form(NamedTuple):
    """Requests of one form can take the same bytes as their reply."""

    api: str
    endpoint: str
    streaming: bool


def form_of(request: Interception) -> Form:
    return Form(request.parsed.api, request.route.suffix, request.parsed.streaming)


class KeptReply(NamedTuple):
    form: Form
    fake: FakeReply
    parsed: Reply | None
    """`None` unless it is an answer."""

    def for_request(self, request: Interception) -> FakeReply | None:
        """The reply as it came, or else its answer in the request's own form, if that can be written."""
        if self.form == form_of(request):
            return self.fake
        if self.parsed is None or not can_write(request.parsed):
            return None
        return FakeReply("replay", 200, *write_reply(request.parsed, _portable(self.parsed)))


def _portable(reply: Reply) -> Answer:
    blocks = [Block("text", reply.text)] if reply.text else []
    blocks += [Block("refusal", reply.refusal)] if reply.refusal else []
    blocks += [Block("tool_call", call.arguments or "", call.name, call.id) for call in reply.tool_calls]
    return Answer(
        blocks=tuple(blocks),
        finish_reason=reply.finish_reason,
        usage=reply.usage,
        response_id=reply.response_id or f"sweep{id(reply)}",
    )


@dataclass(eq=False)
class Call:
    """One request of the first run, with the attempts that repeated it after it had failed."""

    caller: str | None
    prompt: Prompt
    faults: tuple[Fault, ...]
    """Those that a provider could answer it with."""
    replies: dict[str | None, list[KeptReply]]
    """In order, by the model that was asked."""
    last_reply: KeptReply
    varying: set[int] = field(default_factory=set)
    """The places in `prompt` that have been seen to change from run to run, as a date or an id does."""

    def differences(self, prompt: Prompt) -> set[int] | None:
        """The places where `prompt` says something else. `None` if it has more parts, or fewer."""
        if len(prompt) != len(self.prompt):
            return None
        return {at for at, part in enumerate(prompt) if part != self.prompt[at]} - self.varying


def _possible_faults(request: Request) -> tuple[Fault, ...]:
    has_tools = bool(offered_tools(request))
    return tuple(
        each for each in FAULTS if can_fail(each, request) and (has_tools or each not in TOOL_FAULTS)
    )


class _Attempt:
    def __init__(self, request: Interception) -> None:
        self.request, self.heard = request, request.listen()
        self.prompt, self.caller = prompt_of(request), calling_line()
        self.ending: Ending | None = None

    def has_failed(self) -> bool:
        return (self.heard.status or 0) >= 300 or (self.ending is not None and self.ending.outcome == "error")

    def kept_reply(self) -> KeptReply:
        heard, form = self.heard, form_of(self.request)
        failure = self._failure()
        if heard.status is None:
            return KeptReply(form, self.request.fake_reply or failure, None)
        body = decompress(b"".join(heard.chunks), heard.headers.get("content-encoding", ""), sys.maxsize)
        headers = {name: value for name, value in heard.headers.items() if name not in _FRAMING_HEADERS}
        parsed = read_reply(self.request.parsed, heard.status, headers, body, complete=False)
        chunks = [body] if "content-encoding" in heard.headers else list(heard.chunks)
        fake = failure if parsed.outcome == "abandoned" and not parsed.answered else FakeReply("replay")
        fake = fake._replace(status=heard.status, headers=list(headers.items()), chunks=chunks)
        return KeptReply(form, self.request.fake_reply or fake, None if parsed.outcome == "error" else parsed)

    def _failure(self) -> FakeReply:
        """How a reply that is not whole ended."""
        ending = self.ending or ABANDONED
        how = how_it_ended(ending.outcome, [ending.error_type or ""])
        if how == "cancelled":
            return FakeReply("replay", failure="timeout", stall_s=WAIT_FOR_CANCELLATION_S)
        return FakeReply("replay", failure=None if how == "complete" or how == "abandoned" else how)


class CallListener:
    """Listens to requests, whoever answers them: a provider, a replay or a script."""

    def __init__(self) -> None:
        self._attempts: dict[Interception, _Attempt] = {}
        self._calls: list[list[_Attempt]] = []
        self._by_prompt: dict[Prompt, list[list[_Attempt]]] = defaultdict(list)
        self._lock = native.Lock()

    def intercept(self, request: Interception) -> None:
        attempt = self._attempts[request] = _Attempt(request)
        with self._lock:
            alike = self._by_prompt[attempt.prompt]
            call = next((each for each in alike if each[-1].has_failed()), None)
            if call is None:
                alike.append(call := [])
                self._calls.append(call)
            call.append(attempt)

    def ended(self, request: Interception, ending: Ending) -> None:
        if attempt := self._attempts.get(request):
            attempt.ending = ending

    def calls(self) -> list[Call]:
        """In the order in which they began. One that a budget refused is none."""
        with self._lock:
            made = [[each for each in call if _was_made(each.request)] for call in self._calls]
        return [_call_of(attempts) for attempts in made if attempts]


def _was_made(request: Interception) -> bool:
    return request.is_sent or request.fake_reply is not None


def _call_of(attempts: list[_Attempt]) -> Call:
    replies: dict[str | None, list[KeptReply]] = {}
    for attempt in attempts:
        reply = attempt.kept_reply()
        replies.setdefault(attempt.request.parsed.model, []).append(reply)
    first = attempts[0]
    return Call(first.caller, first.prompt, _possible_faults(first.request.parsed), replies, reply)
