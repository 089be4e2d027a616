"""Agent frameworks. Their steps are automatic; `agent_framework` also offers a hook around handlers."""
