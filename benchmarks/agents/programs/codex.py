"""Codex. The provider declines its websocket, so it falls back to HTTP."""

from benchmarks.agents.coding import ASK, SUB_TASK, delegating
from benchmarks.agents.program import KEY, Program
from tests.support.provider import Answer, ToolCall

CONFIG = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
"""


def finish(request):
    """The sub-agent works in the background, so the main one is kept waiting for it."""
    return Answer("Done.", delay=0 if "x-codex-parent-thread-id" in request.headers else 4)


PROGRAM = Program(
    title="Codex",
    npm=["@openai/codex"],
    command=[
        "{installed}/node_modules/.bin/codex",
        "exec",
        "--skip-git-repo-check",
        "-c",
        "hide_agent_reasoning=true",
        ASK,
    ],
    proxy=True,
    variables={"CODEX_API_KEY": KEY},
    home_files={".codex/config.toml": CONFIG},
    reply=delegating(
        ToolCall("spawn_agent", {"message": SUB_TASK, "task_name": "greet"}, namespace="collaboration"),
        finish,
    ),
    tree=["agent/agent"],
    retries=1,
)
