"""The framework modules that a recording hooks, each by its own name, as soon as it is imported.

An integration is itself imported only then, so the keys of its `INSTALLERS` are listed here too.
"""

from everycall._runtime.imports import Installer, deferred_table

_HOOKED_MODULES = {
    "_adk": ("google.adk.agents.base_agent", "google.adk.flows.llm_flows.functions"),
    "_agent_framework": (
        *(
            "agent_framework",
            "agent_framework._agents",
            "agent_framework._middleware",
            "agent_framework._tools",
        ),
        *("agent_framework._workflows._agent", "agent_framework._workflows._executor"),
    ),
    "_crewai": (
        "crewai.agent.core",
        "crewai.lite_agent",
        "crewai.tools.base_tool",
        "crewai.tools.structured_tool",
    ),
    "_dspy": ("dspy.primitives.module", "dspy.adapters.types.tool"),
    "_langchain": ("langgraph.pregel", "langchain_core.tools.base"),
    "_llama_index": (
        "llama_index.core.agent.workflow.base_agent",
        "llama_index.core.agent.workflow.multi_agent_workflow",
        "llama_index.core.tools.function_tool",
    ),
    "_mcp": ("mcp.client.session", "mcp.client.client"),
    "_openai_agents": ("agents",),
    "_promptflow": ("promptflow._core.tool",),
    "_pydantic_ai": ("pydantic_ai",),
    "_smolagents": ("smolagents.agents", "smolagents.tools"),
    "_strands": ("strands.agent.agent", "strands.tools.executors._executor"),
}

INSTALLERS: dict[str, Installer] = {
    name: installer
    for integration, names in _HOOKED_MODULES.items()
    for name, installer in deferred_table(f"everycall.integrations.{integration}", *names).items()
}
