"""LlamaIndex's function-calling agent."""

import asyncio

from benchmarks.agents.frameworks import QUESTION, framework_program, weather

PROGRAM = framework_program(
    "LlamaIndex", ["llama-index-core", "llama-index-llms-openai"], variables={"OPENAI_API_BASE": "{url}/v1"}
)


def main():
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai import OpenAI

    async def ask():
        print(await FunctionAgent(llm=OpenAI("gpt-4o-mini"), tools=[weather]).run(QUESTION))

    asyncio.run(ask())


if __name__ == "__main__":
    main()
