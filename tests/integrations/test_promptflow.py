import pytest

import everycall
from tests.integrations.trees import content_of

core = pytest.importorskip("promptflow.core", reason="needs `.ci/matrix promptflow`")
connections = pytest.importorskip("promptflow.connections", reason="needs `.ci/matrix promptflow`")


def test_a_tool_keeps_its_arguments_and_result_but_no_connection():
    with everycall.record() as run:

        @core.tool
        def weather(city: str, service: connections.CustomConnection):
            return f"Rain in {city}"

        weather(city="Oslo", service=connections.CustomConnection(secrets={"word": "sesame"}))

    assert content_of(run, "weather") == ({"city": "Oslo", "service": "<CustomConnection>"}, "Rain in Oslo")
