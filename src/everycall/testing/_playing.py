"""From a replay's entry to the fake reply that a request gets."""

import json
import re
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from everycall._runtime.interceptors import FakeReply
from everycall._wire.answers import Answer, Block
from everycall._wire.layout import answer_of
from everycall._wire.parsed import Request
from everycall._wire.replies import read_reply
from everycall._wire.writing import can_write, write_reply
from everycall.testing._file import Answered, Entry, Failed
from everycall.testing._replies import ending_as, recorded_reply
from everycall.testing._stored import written_reply

_HOLD_JSON = ("tool_call", "verbatim")


def play(entry: Entry, request: Request, past_the_end: Callable[[], Exception]) -> FakeReply:
    """`past_the_end` is raised at a reader who goes on where the recorded one had stopped."""
    if isinstance(entry.stored, Answered | Failed):
        return ending_as(written_reply(entry.stored, entry.how, request), entry.how, past_the_end)
    return ending_as(recorded_reply(entry), entry.how, past_the_end)


def with_new_values(fake: FakeReply, request: Request, values: Mapping[str, str]) -> FakeReply:
    """The reply with each recorded value that the model repeats replaced by the one that was now sent.

    A stream may split a value anywhere, so a reply that changes is written anew. Any other keeps its bytes.
    """
    if not values or fake.status != 200 or fake.failure or not can_write(request):
        return fake
    headers = {name.lower(): value for name, value in fake.headers}
    reply = read_reply(request, 200, headers, b"".join(fake.chunks), complete=True, with_blocks=True)
    answer = answer_of(reply)
    changed = _replaced(answer, values)
    if reply.outcome != "ok" or changed == answer:
        return fake
    return FakeReply(fake.source, 200, *write_reply(request, changed))


def _replaced(answer: Answer, values: Mapping[str, str]) -> Answer:
    in_json = {_escaped(old): _escaped(new) for old, new in values.items()}

    def changed(block: Block) -> Block:
        return replace(block, text=_substitute(block.text, in_json if block.kind in _HOLD_JSON else values))

    others = tuple(_replaced(other, values) for other in answer.other_choices)
    return replace(answer, blocks=tuple(map(changed, answer.blocks)), other_choices=others)


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _substitute(text: str, values: Mapping[str, str]) -> str:
    """A value is not looked for inside a longer word or number. In JSON, one may follow an escape."""
    longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    pattern = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{longest_first})(?![A-Za-z0-9])"
    return re.sub(pattern, lambda found: values[found[0]], text)
