"""The Claude Agent SDK, whose calls are made by a Claude Code that it starts."""

import asyncio

from benchmarks.agents.program import Program

PROGRAM = Program(
    title="Claude Agent SDK",
    pip=["claude-agent-sdk"],
    proxy=True,
    variables={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"},
    tree=["agent"],
)


async def main():
    from claude_agent_sdk import query

    async for message in query(prompt="Say hi."):
        print(message)


if __name__ == "__main__":
    asyncio.run(main())
