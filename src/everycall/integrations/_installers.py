"""The framework modules that a recording hooks, each by its own name, as soon as it is imported."""

from everycall.integrations._agent_framework import INSTALLERS as AGENT_FRAMEWORK
from everycall.integrations._langchain import INSTALLERS as LANGCHAIN
from everycall.integrations._llama_index import INSTALLERS as LLAMA_INDEX
from everycall.integrations._openai_agents import INSTALLERS as OPENAI_AGENTS
from everycall.integrations._promptflow import INSTALLERS as PROMPTFLOW
from everycall.integrations._pydantic_ai import INSTALLERS as PYDANTIC_AI

INSTALLERS = AGENT_FRAMEWORK | LANGCHAIN | LLAMA_INDEX | OPENAI_AGENTS | PROMPTFLOW | PYDANTIC_AI
