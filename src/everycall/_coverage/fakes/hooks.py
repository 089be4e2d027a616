"""Switches on the watch for fake models. To support another framework, add its `Interface` to the list."""

from contextlib import AbstractContextManager
from functools import partial

from everycall._coverage.fakes import (
    adk,
    agent_framework,
    crewai,
    langchain,
    llama_index,
    openai_agents,
    pydantic_ai,
    smolagents,
)
from everycall._coverage.fakes.calls import OpenCalls
from everycall._coverage.fakes.mocks import Mocks
from everycall._runtime.imports import when_imported

INTERFACES = (
    adk.INTERFACE,
    agent_framework.INTERFACE,
    crewai.INTERFACE,
    langchain.CHAT_INTERFACE,
    langchain.TEXT_INTERFACE,
    llama_index.INTERFACE,
    openai_agents.INTERFACE,
    pydantic_ai.INTERFACE,
    smolagents.INTERFACE,
)


def watching_fakes(calls: OpenCalls, mocks: Mocks) -> AbstractContextManager[None]:
    """Hook each framework as soon as it is imported, until the block ends."""
    return when_imported(
        {
            **{interface.module: partial(interface.hooked, calls) for interface in INTERFACES},
            **dict.fromkeys(("unittest.mock", "mock.mock"), mocks.watching_mock),
            "pytest": mocks.watching_monkeypatch,
        }
    )
