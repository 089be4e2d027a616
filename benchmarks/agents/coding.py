"""The provider's part in a coding agent's run: one failure, one sub-agent, and then plain answers."""

import json

from tests.support.provider import Answer, Failure, ToolCall

ASK = "Say hi."
SUB_TASK = "Say hello."


def delegating(call: ToolCall, otherwise=lambda request: Answer("Done.")):
    """Replies that fail the first request which offers the tool of `call`, and call it in the second."""
    script = [Failure(500), Answer(tool_calls=[call])]

    def reply(request):
        is_offered = f'"name": "{call.name}"' in json.dumps(request.json)
        return script.pop(0) if script and is_offered else otherwise(request)

    return reply
