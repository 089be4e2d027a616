"""Google ADK's `BaseLlm`. Its requests and replies hold the Gemini SDK's objects."""

from typing import Any

from everycall._coverage.fakes import parts
from everycall._coverage.fakes.interfaces import Arguments, Interface, Method
from everycall._records.conversation import Conversation, OutputFormat, Part


def _request(model: Any, arguments: Arguments) -> Conversation:
    asked = arguments["llm_request"]
    config = asked.config
    wanted = config.response_schema or config.response_json_schema
    output = parts.output_format(wanted) if isinstance(wanted, type) else None
    if output is None and (schema := parts.json_text(wanted)):
        output = OutputFormat(None, schema)
    return parts.request(
        parts.wire_messages(asked.contents),
        parts.wire_tools(config.tools),
        system=config.system_instruction and parts.wire_message(config.system_instruction).text,
        output=output,
    )


def _reply(responses: list[Any]) -> list[Part]:
    """A stream's partial responses are usually followed by one that holds them all."""
    whole = [each for each in responses if not each.partial] or responses
    return parts.joined(part for each in whole for part in parts.wire_message(each.content).parts)


INTERFACE = Interface(
    "google.adk.models.base_llm",
    "BaseLlm",
    {"generate_content_async": Method(("llm_request",), _request, _reply)},
)
