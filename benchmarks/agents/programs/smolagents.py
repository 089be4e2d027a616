"""The tool-calling agent of smolagents."""

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program("smolagents", ["smolagents[openai]"], answer_tool="final_answer")


def main():
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    print(ToolCallingAgent([tool(weather)], OpenAIModel("gpt-4o-mini")).run(QUESTION))


if __name__ == "__main__":
    main()
