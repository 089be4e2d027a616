from app import ask
from crewai import BaseLLM


class Canned(BaseLLM):
    def call(self, messages, *args, **kwargs):
        if any(each["role"] == "assistant" for each in messages):
            return 'Thought: Done.\nFinal Answer: {"intent": "refund", "urgent": false}'
        return 'Thought: Look.\nAction: lookup\nAction Input: {"detail": "full"}'

    def supports_function_calling(self):
        return False


def test_plain():
    assert ask(Canned(model="canned"), False).pydantic.urgent is False


def test_streamed():
    output = ask(Canned(model="canned"), True)
    list(output)
    assert output.result.pydantic.urgent is False
