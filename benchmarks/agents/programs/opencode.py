"""opencode, with its Anthropic provider, which leaves the version out of its path."""

from benchmarks.agents.coding import ASK, SUB_TASK, delegating
from benchmarks.agents.program import Program
from tests.support.provider import ToolCall

SWITCHED_OFF = ("AUTOUPDATE", "CLAUDE_CODE", "LSP_DOWNLOAD", "MODELS_FETCH")

PROGRAM = Program(
    title="opencode",
    npm=["opencode-ai"],
    command=[
        "{installed}/node_modules/opencode-linux-x64/bin/opencode",
        "run",
        "-m",
        "anthropic/claude-haiku-4-5",
        ASK,
    ],
    proxy=True,
    variables={f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF},
    reply=delegating(
        ToolCall("task", {"description": "greet", "prompt": SUB_TASK, "subagent_type": "general"})
    ),
    tree=["agent/agent"],
    retries=1,
)
