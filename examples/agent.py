"""A shop's support agent on the openai SDK. It needs no code to be recorded.

    everycall run examples/agent.py
    everycall run examples/agent.py "Where is order A-1002? The shipping is slow."

It sorts each ticket, then streams a reply, calling tools as the model asks. The scripted provider
refuses one request with a 429, which the SDK retries without a word. With FALLBACK_MODEL set,
an `everycall.Fallback` does the retrying, and moves to that model when the first one is down.
"""

import enum
import json
import os
import sys
from collections.abc import Iterator

from openai import OpenAI
from pydantic import BaseModel
from scripted_provider import provider

import everycall

TRIAGE_PROMPT = "You sort the tickets of a small online shop. Choose the one topic that fits best."
SUPPORT_PROMPT = (
    "You are the support agent of a small online shop, handling a ticket about: {topic}. "
    "Look an order up before you act on it, and escalate what you cannot settle. Answer in two sentences."
)
MAX_ROUNDS = 6

TICKETS = [
    "The kettle from order A-1001 arrived broken. I would like a refund.",
    "Where is order A-1002? The shipping is slow.",
]
ORDERS = {
    "A-1001": {"item": "kettle", "price": 39, "status": "delivered"},
    "A-1002": {"item": "toaster", "price": 54, "status": "due on Friday"},
}


class Topic(enum.Enum):
    REFUND = "refund"
    SHIPPING = "shipping"
    OTHER = "other"


class Triage(BaseModel):
    topic: Topic


def look_up_order(order_id: str) -> str:
    """Find an order's item and status."""
    if order := ORDERS.get(order_id):
        return f"The {order['item']} of order {order_id} is {order['status']}."
    return f"There is no order {order_id}."


def refund_order(order_id: str) -> str:
    """Pay back an order in full."""
    if order := ORDERS.get(order_id):
        return f"We have refunded ${order['price']} for order {order_id}."
    return f"There is no order {order_id}."


def escalate(reason: str) -> str:
    """Hand the ticket to a person."""
    return f"A colleague will write to you about this: {reason}"


def describe(function, argument: str) -> dict:
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {
        "type": "function",
        "function": {"name": function.__name__, "description": function.__doc__, "parameters": parameters},
    }


FUNCTIONS = {function.__name__: function for function in (look_up_order, refund_order, escalate)}
TOOLS = [
    describe(look_up_order, "order_id"),
    describe(refund_order, "order_id"),
    describe(escalate, "reason"),
]


def connect(base_url: str, api_key: str, model: str, fallback_model: str | None = None) -> OpenAI:
    if not fallback_model:
        return OpenAI(base_url=base_url, api_key=api_key)
    llm = everycall.Fallback(everycall.Leg(model=model), everycall.Leg(model=fallback_model), name="support")
    return OpenAI(base_url=base_url, api_key=api_key, http_client=llm.http_client())


def triage(client: OpenAI, model: str, ticket: str) -> Topic:
    messages = [{"role": "system", "content": TRIAGE_PROMPT}, {"role": "user", "content": ticket}]
    completion = client.chat.completions.parse(model=model, messages=messages, response_format=Triage)
    decision = completion.choices[0].message.parsed
    return decision.topic if decision else Topic.OTHER


def reply(client: OpenAI, model: str, ticket: str, topic: Topic) -> Iterator[str]:
    """Yield the answer as it arrives, running the tools that the model asks for on the way."""
    messages = [
        {"role": "system", "content": SUPPORT_PROMPT.format(topic=topic.value)},
        {"role": "user", "content": ticket},
    ]
    for _ in range(MAX_ROUNDS):
        with client.chat.completions.stream(
            model=model, messages=messages, tools=TOOLS, stream_options={"include_usage": True}
        ) as stream:
            yield from (event.delta for event in stream if event.type == "content.delta")
            message = stream.current_completion_snapshot.choices[0].message
        if not message.tool_calls:
            return
        wanted = {"id": True, "type": True, "function": {"name", "arguments"}}
        calls = [call.model_dump(include=wanted) for call in message.tool_calls]
        messages.append({"role": "assistant", "content": message.content, "tool_calls": calls})
        for call in message.tool_calls:
            result = run_tool(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    yield escalate("the agent could not settle the ticket.")


def run_tool(name: str, arguments: str) -> str:
    try:
        return FUNCTIONS[name](**json.loads(arguments))
    except (KeyError, TypeError, ValueError) as error:
        return f"That call was not valid: {error!r}"


def main(tickets: list[str]) -> None:
    with provider(rate_limited={2}) as (base_url, api_key, model):
        client = connect(base_url, api_key, model, os.environ.get("FALLBACK_MODEL"))
        for ticket in tickets:
            topic = triage(client, model, ticket)
            print(f"\nCustomer: {ticket}\nAgent ({topic.value}): ", end="")
            for text in reply(client, model, ticket, topic):
                print(text, end="", flush=True)
            print()


if __name__ == "__main__":
    main(sys.argv[1:] or TICKETS)
