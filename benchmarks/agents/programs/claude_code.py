"""Claude Code, with a base URL in its settings, which would override the proxy's variable."""

from benchmarks.agents.coding import ASK, SUB_TASK, delegating
from benchmarks.agents.program import Program
from tests.support.provider import ToolCall

TASK = {"description": "greet", "prompt": SUB_TASK, "subagent_type": "general-purpose"}

PROGRAM = Program(
    title="Claude Code",
    npm=["@anthropic-ai/claude-code"],
    command=["{installed}/node_modules/@anthropic-ai/claude-code-linux-x64/claude", "-p", ASK],
    proxy=True,
    variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    home_files={".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "{url}"}}'},
    reply=delegating(ToolCall("Agent", TASK)),
    tree=["agent/agent"],
    retries=1,
)
