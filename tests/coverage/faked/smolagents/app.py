from shop import SYSTEM, Verdict
from smolagents import Tool, ToolCallingAgent, tool


class Lookup(Tool):
    name = "lookup"
    description = "Find the order."
    inputs = {"detail": {"type": "string", "description": "How much.", "enum": ["brief", "full"]}}  # noqa: RUF012
    output_type = "string"

    def forward(self, detail):
        return "sent"


@tool
def refund() -> str:
    """Pay the order back."""
    return "paid"


def ask(model, stream):
    agent = ToolCallingAgent([Lookup(), refund], model, instructions=SYSTEM, stream_outputs=stream)
    return Verdict.model_validate_json(agent.run("Hi"))
