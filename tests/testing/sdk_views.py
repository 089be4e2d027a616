"""For each API: the text, tool calls and usage that its SDK gets, when it asks as an exchange did."""

import json
from contextlib import closing, contextmanager

from tests.support.clients import KEY


def _asking(exchange):
    return {"model": "m", "messages": [{"role": "user", "content": exchange.id}]}


@contextmanager
def chat(url):
    import openai

    def view(exchange):
        reply = client.chat.completions.create(**_asking(exchange), stream=exchange.stream)
        text, names, arguments, usage = "", [], "", None
        for chunk in reply if exchange.stream else [reply]:
            fields = chunk.to_dict(warnings=False)
            usage = fields.get("usage") or fields.get("x_groq", {}).get("usage") or usage
            for choice in fields.get("choices") or ():
                said = choice.get("delta" if exchange.stream else "message") or {}
                content = said.get("content") or ""
                text += (
                    content if isinstance(content, str) else "".join(each.get("text", "") for each in content)
                )
                for call in said.get("tool_calls") or ():
                    function = call.get("function") or call["custom"]
                    names += [function["name"]] if function.get("name") else []
                    arguments += function.get("arguments") or function.get("input") or ""
        return (
            text,
            names,
            arguments.replace("{}", ""),
            usage and (usage["prompt_tokens"], usage["total_tokens"]),
        )

    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        yield view


@contextmanager
def responses(url):
    import openai

    def view(exchange):
        reply = client.responses.create(model="m", input=exchange.id, stream=exchange.stream)
        if exchange.stream:
            reply = [event.response for event in reply if hasattr(event, "response")][-1]
        items = [_filled(item.to_dict(warnings=False)) for item in reply.output]
        return items, reply.usage and (reply.usage.input_tokens, reply.usage.output_tokens)

    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as client:
        yield view


@contextmanager
def messages(url):
    import anthropic

    def view(exchange):
        client = on_bedrock if "/invoke" in exchange.url else direct
        if exchange.stream:
            with client.beta.messages.stream(**_asking(exchange), max_tokens=9) as events:
                reply = events.get_final_message()
        else:
            reply = client.beta.messages.create(**_asking(exchange), max_tokens=9)
        blocks = [_filled(block.to_dict(warnings=False)) for block in reply.content]
        return blocks, reply.usage.input_tokens, reply.usage.output_tokens

    direct = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)
    on_bedrock = anthropic.AnthropicBedrock(base_url=url, api_key=KEY, aws_region="us-east-1", max_retries=0)
    with direct, on_bedrock:
        yield view


@contextmanager
def gemini(url):
    from google import genai

    def view(exchange):
        ask = client.models.generate_content_stream if exchange.stream else client.models.generate_content
        reply = ask(model="m", contents=exchange.id)
        chunks = list(reply) if exchange.stream else [reply]
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        text = "".join(part.text or "" for part in parts if not part.thought)
        calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
        signatures = [part.thought_signature for part in parts if part.thought_signature]
        return (
            text,
            calls,
            signatures,
            chunks[-1].usage_metadata and chunks[-1].usage_metadata.total_token_count,
        )

    with genai.Client(api_key=KEY, http_options={"base_url": url}) as client:
        yield view


@contextmanager
def converse(url):
    import boto3

    def view(exchange):
        asked = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": exchange.id}]}]}
        if not exchange.stream:
            reply = client.converse(**asked)
            return reply["output"], reply["usage"]["inputTokens"], reply["usage"]["outputTokens"]
        events = list(client.converse_stream(**asked)["stream"])
        deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
        starts = [event["contentBlockStart"]["start"] for event in events if "contentBlockStart" in event]
        usage = events[-1]["metadata"]["usage"]
        return (
            "".join(delta.get("text", "") for delta in deltas),
            "".join(delta.get("reasoningContent", {}).get("signature", "") for delta in deltas),
            [
                start["toolUse"]
                for start in starts
                if start.get("toolUse", {}).get("type") != "server_tool_use" and "toolUse" in start
            ],
            usage["inputTokens"],
            usage["outputTokens"],
        )

    keys = {"aws_access_key_id": "test", "aws_secret_access_key": KEY}
    with closing(boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)) as client:
        yield view


def _filled(value):
    """Without the fields that are empty."""
    return json.loads(json.dumps(value), object_hook=lambda each: {k: v for k, v in each.items() if v})


VIEWS = {
    "openai.chat": chat,
    "openai.responses": responses,
    "anthropic.messages": messages,
    "gemini.generate": gemini,
    "bedrock.converse": converse,
}
