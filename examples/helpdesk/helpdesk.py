"""A careful help-desk agent with three planted weaknesses, for `pytest --fault-sweep` to find.

Each of its three steps goes to a spare model if the first one fails or gives an answer that is no use.
"""

import json
import time
from contextlib import suppress

import openai

MODEL, SPARE_MODEL = "gpt-5", "gpt-5-mini"
TOPICS = ("refund", "shipping")


def look_up_order(order_id: str) -> str:
    return f"Order {order_id} is due on Friday."


FUNCTIONS = {"look_up_order": look_up_order}
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"type": "function", "function": {"name": "look_up_order", "parameters": PARAMETERS}}]


def classify(client: openai.OpenAI, ticket: str) -> str:
    messages = [{"role": "user", "content": f"Answer with one of {TOPICS}: {ticket}"}]
    model = MODEL
    while True:
        try:
            topic = client.chat.completions.create(model=model, messages=messages).choices[0].message.content
        except openai.RateLimitError as error:
            if error.code == "rate_limit_exceeded":
                time.sleep(1)
                continue  # The first weakness: it never gives up on a rate limit.
            topic = None
        except openai.APIError:
            topic = None
        if topic in TOPICS or model == SPARE_MODEL:
            return topic or "other"
        model = SPARE_MODEL


def research(client: openai.OpenAI, ticket: str) -> str:
    messages = [{"role": "user", "content": f"Find the facts for: {ticket}"}]
    for model in (MODEL, SPARE_MODEL):
        with suppress(openai.APIError, json.JSONDecodeError):
            reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
            for call in reply.choices[0].message.tool_calls or ():
                # The second weakness: the model may name a tool that does not exist.
                return FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
    return "Nothing is known."


def write_answer(client: openai.OpenAI, topic: str, facts: str) -> str:
    messages = [{"role": "user", "content": f"Answer a question about {topic}. {facts}"}]
    for model in (MODEL, SPARE_MODEL):
        with suppress(openai.APIError):
            reply = client.chat.completions.create(model=model, messages=messages)
            # The third weakness: an answer that was cut at the token limit is sent to the customer.
            if text := reply.choices[0].message.content:
                return text
    return "A colleague will write to you."


def handle(client: openai.OpenAI, ticket: str) -> str:
    return write_answer(client, classify(client, ticket), research(client, ticket))
