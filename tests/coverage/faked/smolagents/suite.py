import json

from app import ask
from smolagents import models

VERDICT = {"intent": "refund", "urgent": False}


class Canned(models.Model):
    def _call(self, messages):
        name, arguments = (
            ("final_answer", {"answer": json.dumps(VERDICT)})
            if messages[2:]
            else ("lookup", {"detail": "full"})
        )
        return models.ChatMessageToolCallFunction(name=name, arguments=json.dumps(arguments))

    def generate(self, messages, **kwargs):
        call = models.ChatMessageToolCall(self._call(messages), "1", "function")
        return models.ChatMessage("assistant", tool_calls=[call])

    def generate_stream(self, messages, **kwargs):
        delta = models.ChatMessageToolCallStreamDelta(0, "1", "function", self._call(messages))
        yield models.ChatMessageStreamDelta(tool_calls=[delta])


def test_plain():
    assert ask(Canned(), False).urgent is False


def test_streamed():
    assert ask(Canned(), True).urgent is False
