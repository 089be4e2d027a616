"""A reply that no model wrote, with all that a real one has: frameworks fail without ids and usage."""

from collections.abc import Iterable

from everycall._prices import estimate_input_tokens, estimate_output_tokens
from everycall._records.attempts import FinishReason, Source, ToolCall, Usage
from everycall._runtime.ids import new_id
from everycall._runtime.interceptors import FakeReply
from everycall._wire.answers import Answer, Block
from everycall._wire.parsed import Reply, Request
from everycall._wire.writing import write_reply


def made_up_reply(
    source: Source, request: Request, blocks: Iterable[Block], finish_reason: FinishReason | None = None
) -> FakeReply:
    """The reply's usage is an estimate from sizes. Its id is new, since frameworks merge messages by id."""
    said = Answer(blocks=tuple(blocks))
    calls = tuple(ToolCall(None, block.name or "", block.text) for block in said.of_kind("tool_call"))
    reply = Reply(outcome="ok", text=said.joined("text", "refusal"), tool_calls=calls)
    usage = Usage(estimate_input_tokens(request), estimate_output_tokens(request, reply))
    answer = Answer(blocks=said.blocks, finish_reason=finish_reason, usage=usage, response_id=new_id())
    return FakeReply(source, 200, *write_reply(request, answer))
