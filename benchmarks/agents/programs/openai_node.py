"""The openai SDK on Node: one call with a retry, and one stream."""

from benchmarks.agents.program import node_program

SOURCE = """
import OpenAI from "openai";

const client = new OpenAI(), ask = { model: "gpt-4o-mini", input: "Say hi." };
console.log((await client.responses.create(ask)).output_text);
for await (const event of await client.responses.create({ ...ask, stream: true })) console.log(event.type);
"""

PROGRAM = node_program("openai (Node)", ["openai"], SOURCE)
