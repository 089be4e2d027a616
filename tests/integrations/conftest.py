import pytest

from everycall.integrations import (
    _adk,
    _crewai,
    _dspy,
    _handlers,
    _langchain,
    _llama_index,
    _mcp,
    _openai_agents,
    _pydantic_ai,
    _smolagents,
    _strands,
)

FRAMEWORKS = (
    _adk.ADK,
    _crewai.CREWAI,
    _dspy.DSPY,
    _handlers.AGENT_FRAMEWORK,
    _langchain.LANGCHAIN,
    _langchain.LANGGRAPH,
    _llama_index.LLAMA_INDEX,
    _mcp.MCP,
    _openai_agents.AGENTS,
    _pydantic_ai.PYDANTIC_AI,
    _smolagents.SMOLAGENTS,
    _strands.STRANDS,
)


@pytest.fixture
def models(provider):
    from tests.integrations.trees import Models

    models = Models(provider)
    with models.client:
        yield models


@pytest.fixture(autouse=True)
def every_seam_fits(monkeypatch, request):
    """Fails a test in which a real framework was found unsupported, unless that is in the test's name."""
    for framework in FRAMEWORKS:
        monkeypatch.setattr(framework, "warned", False)
    yield
    if "unsupported" not in request.node.name:
        assert [framework.distribution for framework in FRAMEWORKS if framework.warned] == []
