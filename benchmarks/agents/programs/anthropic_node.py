"""The Anthropic SDK on Node: one call with a retry, and one stream."""

from benchmarks.agents.program import node_program

SOURCE = """
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic();
const ask = { model: "claude-haiku-4-5", max_tokens: 20, messages: [{ role: "user", content: "Say hi." }] };
console.log((await client.messages.create(ask)).content);
console.log(await client.messages.stream(ask).finalText());
"""

PROGRAM = node_program("@anthropic-ai/sdk (Node)", ["@anthropic-ai/sdk"], SOURCE)
