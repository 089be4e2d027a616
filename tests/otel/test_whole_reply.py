"""What a real reply holds reaches the span."""

import json

import pytest
from google import genai

from tests.otel.test_spans import exporting, memory  # noqa: F401
from tests.recording.test_whole_reply import KEY, reply_saying


@pytest.fixture
def call_span(memory):  # noqa: F811
    """Gives the span of the one call that a function makes."""
    tracer_provider, finished = memory

    def of(ask, **options):
        with exporting(tracer_provider=tracer_provider, **options):
            ask()
        [span] = [span for span in finished() if "gen_ai.operation.name" in span.attributes]
        return span

    return of


@pytest.mark.parametrize("content", [True, False])
def test_each_choice(call_span, provider, ask, content):
    """The id and every finish reason are sent with or without content."""
    provider.script(reply_saying("Ann"))
    sent = call_span(ask, content=content).attributes
    assert sent["gen_ai.response.id"] == "r1"
    assert sent["gen_ai.response.finish_reasons"] == ("content_filter", "tool_calls")
    choices = json.loads(sent.get("gen_ai.output.messages", "[]"))
    kinds = [["reasoning", "server_tool_call", "refusal"], ["reasoning", "text", "tool_call"]]
    assert [[part["type"] for part in each["parts"]] for each in choices] == (kinds if content else [])


def test_geminis_operation(call_span, provider):
    """The conventions have a name of their own for it."""
    with genai.Client(api_key=KEY, http_options={"base_url": provider.url}) as client:
        span = call_span(lambda: client.models.generate_content(model="flash", contents="Hi"))
    assert (span.name, span.attributes["gen_ai.operation.name"]) == (
        "generate_content flash",
        "generate_content",
    )
