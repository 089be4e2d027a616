"""The framework modules that a recording hooks, each by its own name, as soon as it is imported."""

from everycall._runtime.imports import Installer
from everycall.integrations import (
    _adk,
    _agent_framework,
    _crewai,
    _dspy,
    _langchain,
    _llama_index,
    _mcp,
    _openai_agents,
    _promptflow,
    _pydantic_ai,
    _smolagents,
    _strands,
)

INSTALLERS: dict[str, Installer] = {
    **_adk.INSTALLERS,
    **_agent_framework.INSTALLERS,
    **_crewai.INSTALLERS,
    **_dspy.INSTALLERS,
    **_langchain.INSTALLERS,
    **_llama_index.INSTALLERS,
    **_mcp.INSTALLERS,
    **_openai_agents.INSTALLERS,
    **_promptflow.INSTALLERS,
    **_pydantic_ai.INSTALLERS,
    **_smolagents.INSTALLERS,
    **_strands.INSTALLERS,
}
