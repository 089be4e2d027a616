"""Strands, with an OpenAI model."""

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program("Strands", ["strands-agents[openai]"])


def main():
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    Agent(model=OpenAIModel(model_id="gpt-4o-mini"), tools=[tool(weather)])(QUESTION)


if __name__ == "__main__":
    main()
