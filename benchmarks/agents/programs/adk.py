"""Google ADK, with a Gemini model."""

import asyncio

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program("Google ADK", ["google-adk"])


def main():
    from google.adk.agents import LlmAgent
    from google.adk.runners import InMemoryRunner

    agent = LlmAgent(name="forecaster", model="gemini-2.5-flash", tools=[weather])
    asyncio.run(InMemoryRunner(agent).run_debug(QUESTION))


if __name__ == "__main__":
    main()
