"""Vercel's AI SDK on Node: one call with a retry, and one stream."""

from benchmarks.agents.program import node_program

SOURCE = """
import { openai } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";

const ask = { model: openai("gpt-4o-mini"), prompt: "Say hi." };
console.log((await generateText(ask)).text);
for await (const text of streamText(ask).textStream) console.log(text);
"""

PROGRAM = node_program("Vercel AI SDK (Node)", ["ai", "@ai-sdk/openai"], SOURCE)
