"""Gemini CLI. Its requests name no session and no sub-agent."""

import json

from benchmarks.agents.coding import ASK, SUB_TASK, delegating
from benchmarks.agents.program import Program
from tests.support.provider import Answer, ToolCall

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}


def finish(request):
    if request.fields.get("generationConfig", {}).get("responseMimeType") == "application/json":
        return Answer(json.dumps({"complexity_reasoning": "A greeting.", "complexity_score": 1}))
    if '"name": "complete_task"' in json.dumps(request.fields.get("tools")):
        return Answer(tool_calls=[ToolCall("complete_task", {"result": {"response": "Hello."}})])
    return Answer("Done.")


PROGRAM = Program(
    title="Gemini CLI",
    npm=["@google/gemini-cli"],
    command=["{installed}/node_modules/.bin/gemini", "-p", ASK],
    proxy=True,
    variables={"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_TELEMETRY_ENABLED": "false"},
    home_files={".gemini/settings.json": json.dumps(SETTINGS)},
    reply=delegating(ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": SUB_TASK}), finish),
    retries=1,
)
