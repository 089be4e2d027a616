"""The framework modules that a recording hooks, each by its own name, as soon as it is imported."""

from everycall._runtime.imports import Installer
from everycall.integrations import (
    _agent_framework,
    _langchain,
    _llama_index,
    _openai_agents,
    _promptflow,
    _pydantic_ai,
)

INSTALLERS: dict[str, Installer] = {
    **_agent_framework.INSTALLERS,
    **_langchain.INSTALLERS,
    **_llama_index.INSTALLERS,
    **_openai_agents.INSTALLERS,
    **_promptflow.INSTALLERS,
    **_pydantic_ai.INSTALLERS,
}
