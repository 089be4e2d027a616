"""The reply of each injected fault. The request's API writes it in its provider's format."""

from typing import Literal, get_args

from everycall._records.attempts import Source
from everycall._runtime.interceptors import FakeReply
from everycall._wire.answers import Block
from everycall._wire.api import ErrorFault
from everycall._wire.conversation import read_settings, read_tools
from everycall._wire.parsed import Reply, Request
from everycall._wire.writing import can_write, write_cut_reply, write_error
from everycall.testing._made_up import made_up_reply

BadAnswer = Literal["empty_reply", "truncated", "refusal", "bad_tool_arguments", "unknown_tool"]
"""The faults that come as a proper reply, with the status 200."""
Fault = Literal[ErrorFault, "timeout", "disconnect", "cut_stream", BadAnswer]
FAULTS: tuple[Fault, ...] = get_args(Fault)
TOOL_FAULTS: tuple[Fault, ...] = ("bad_tool_arguments", "unknown_tool")

_SOURCE: Source = "injected"
_CUT_TEXT = "This answer is cut sh"
_REFUSAL = "I'm sorry, but I can't help with that."
_CUT_ARGUMENTS = '{"argument": "cut sh'


def can_fail(fault: Fault, request: Request) -> bool:
    """Any request can meet an error, but one for embeddings, say, cannot get a bad answer."""
    return fault not in get_args(BadAnswer) or can_write(request)


def fault_reply(fault: Fault, request: Request, good: Reply | None = None) -> FakeReply:
    """`good` is the reply that the request would have had, where that is known. A bad answer spoils it."""
    match fault:
        case "timeout" | "disconnect":
            return FakeReply(_SOURCE, failure=fault)
        case "cut_stream":
            return FakeReply(_SOURCE, 200, *write_cut_reply(request, _CUT_TEXT), failure="disconnect")
        case "empty_reply":
            return made_up_reply(_SOURCE, request, [])
        case "truncated":
            text = (good and good.text) or ""
            half = Block("text", text[: len(text) // 2] or _CUT_TEXT)
            return made_up_reply(_SOURCE, request, [half], "length")
        case "refusal":
            return made_up_reply(_SOURCE, request, [Block("refusal", _REFUSAL)])
        case "bad_tool_arguments":
            name = good.tool_calls[0].name if good and good.tool_calls else _likely_tool(request)
            return made_up_reply(_SOURCE, request, [Block("tool_call", _CUT_ARGUMENTS, name)])
        case "unknown_tool":
            return made_up_reply(_SOURCE, request, [Block("tool_call", "{}", "no_such_tool")])
    status, written = write_error(request, fault, "(Injected by everycall.)")
    return FakeReply(_SOURCE, status, *written)


def offered_tools(request: Request) -> list[str]:
    """The names of the tools that the client would run."""
    tools = read_tools(request.api, map(bytes, request.tools or ()))
    return [tool.name for tool in tools if not tool.by_provider]


def _likely_tool(request: Request) -> str:
    forced = read_settings(request.api, request.params).forced_tool
    return forced or next(iter(offered_tools(request)), "tool")
