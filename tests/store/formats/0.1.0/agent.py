"""The agent that the files in this folder were recorded from."""

import everycall

GREETER_PROMPT = "You greet the customers of a bicycle shop, briefly."
REFUND_PROMPT = "You decide whether an order of the bicycle shop may be refunded."
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


def converse(client):
    """A plain call with a tool, and a streamed side task. Returns what the model said."""
    messages = [{"role": "system", "content": GREETER_PROMPT}, {"role": "user", "content": "Order 7?"}]
    with everycall.turn(session_id="ann"):
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        with everycall.aux("title"):
            stream = client.chat.completions.create(model="gpt-4o", messages=messages[1:], stream=True)
            title = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
    return reply.choices[0].message.tool_calls[0].function.name, title
