import json

import openai
from pydantic import BaseModel
from shop import QUESTION, SYSTEM, Detail, Verdict


class Lookup(BaseModel):
    detail: Detail


NOTHING = {"type": "object", "properties": {}}
TOOLS = [
    openai.pydantic_function_tool(Lookup, name="lookup"),
    {"type": "function", "function": {"name": "refund", "parameters": NOTHING, "strict": True}},
]


async def ask():
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    while True:
        completions = openai.OpenAI().chat.completions
        reply = completions.parse(model="m", messages=messages, tools=TOOLS, response_format=Verdict)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.parsed
        messages.append(message)
        messages.append(
            {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": json.dumps("sent")}
        )
