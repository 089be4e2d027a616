"""`script`: answer model calls in order, with no provider and no recording."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from everycall._records.attempts import ToolCall
from everycall._records.formats import counted
from everycall._runtime import native
from everycall._runtime.interceptors import FakeReply, Interception, Stage
from everycall._taps import intercepting
from everycall._wire.answers import Block
from everycall._wire.writing import can_write
from everycall.testing._keys import placeholder_keys
from everycall.testing._made_up import made_up_reply
from everycall.testing._misses import Misses
from everycall.testing._scope import Scope

ScriptedAnswer = str | ToolCall | Sequence[str | ToolCall]


def script(*answers: ScriptedAnswer) -> Scope[None]:
    """Answer the next model calls of this process with `answers`, in order. Nothing is sent.

    An answer is a text, a `ToolCall`, or a list of those that make one reply. Each is written in the API and
    the stream form that its call asks for, and its record has the source `replay`. A call past the last
    answer raises `ReplayMiss`, and so does the end of the block.
    """
    return Scope(_scripting(_Script([_blocks_of(answer) for answer in answers])))


def _blocks_of(answer: object) -> list[Block]:
    return [_block_of(part) for part in (answer if isinstance(answer, list | tuple) else [answer])]


def _block_of(part: object) -> Block:
    if isinstance(part, str):
        return Block("text", part)
    if not isinstance(part, ToolCall):
        raise TypeError(
            f"An answer of script() is a text, an everycall.ToolCall or a list of those, not {part!r}. "
            "For structured output, give the JSON as text."
        )
    if not isinstance(part.arguments, str | None):
        raise TypeError(
            f"The arguments of the call of {part.name!r} must be JSON text, not {part.arguments!r}. "
            "Use json.dumps()."
        )
    return Block("tool_call", part.arguments or "", part.name, part.id)


@contextmanager
def _scripting(player: "_Script") -> Iterator[None]:
    with player.misses.raised_at_the_end(), placeholder_keys(), intercepting(player, process=True):
        yield


class _Script:
    stage = Stage.REPLIES

    def __init__(self, answers: list[list[Block]]) -> None:
        self._answers, self._length = deque(answers), len(answers)
        self._lock = native.Lock()
        self.misses = Misses()

    def intercept(self, request: Interception) -> FakeReply:
        parsed, endpoint = request.parsed, request.route.suffix
        with self._lock:
            if not can_write(parsed):
                miss = (
                    f"script() answers with text and tool calls, which a request to {endpoint} cannot take."
                )
                return self.misses.answer(f"{miss} Use replay() for it.", request)
            if not self._answers:
                miss = f"The script has {counted(self._length, 'answer')}, and one more call was made"
                return self.misses.answer(f"{miss}, to {endpoint}. If that is meant, add an answer.", request)
            blocks = self._answers.popleft()
        return made_up_reply("replay", parsed, blocks)

    def ended(self, *_: object) -> None:
        pass
