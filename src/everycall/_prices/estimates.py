"""Token counts guessed from sizes, with no tokeniser."""

from everycall._wire.parsed import Reply, Request

_BYTES_A_TOKEN = 4


def estimate_input_tokens(request: Request) -> int:
    """The tokens of a request's system prompt, history and tools."""
    parts = (*(request.messages or ()), *(request.tools or ()))
    return (sum(map(len, parts)) + len((request.system_prompt or "").encode())) // _BYTES_A_TOKEN


def estimate_output_tokens(reply: Reply) -> int:
    """The tokens of a reply's text and tool calls."""
    texts = (reply.text or "", *(f"{call.name}{call.arguments}" for call in reply.tool_calls))
    return sum(len(text.encode()) for text in texts) // _BYTES_A_TOKEN
