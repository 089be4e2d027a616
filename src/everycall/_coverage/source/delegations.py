"""Finds the handoffs that an agent may make."""

from dataclasses import dataclass

from everycall._coverage.items import Item


@dataclass(eq=False)
class Delegation:
    item: Item
    source: str | None
    """The name of the agent that hands off, or `None` where the source does not say."""
    target: str
    tool_name: str
    """The tool that the model calls to hand off."""
