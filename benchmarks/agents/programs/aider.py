"""aider, which calls through LiteLLM, with one retry."""

from benchmarks.agents.program import Program
from tests.support.provider import Failure

SWITCHED_OFF = ("analytics", "check-update", "git", "show-model-warnings", "show-release-notes")

PROGRAM = Program(
    title="aider",
    pip=["aider-chat"],
    command=[
        "{installed}/bin/aider",
        *("--model", "gpt-4o-mini", "--message", "Say hi.", "--yes-always"),
        *(f"--no-{name}" for name in SWITCHED_OFF),
    ],
    variables={"OPENAI_API_BASE": "{url}/v1"},
    script=[Failure(500)],
    retries=1,
)
