"""A call of a model, reduced to what coverage reads."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from everycall._coverage.evidence import FakeCall
from everycall._coverage.replies import react_action
from everycall._records.attempts import Attempt
from everycall._records.conversation import SYSTEM_ROLES, Message, Settings, Tool, ToolResult, ToolUse
from everycall._wire import conversation

CACHED = 20_000
"""How many distinct messages, tools and settings each cache remembers."""
_SMOLAGENTS_CALL = re.compile(r"^Calling tools:\n.*?'name': '(\w+)'", re.MULTILINE)


class ModelCall(NamedTuple):
    messages: Sequence[Message]
    """The system prompt included."""
    tools: Sequence[Tool]
    settings: Settings
    replies: Sequence[Message]
    delivered: bool = True
    """Whether the request is known to have reached the model."""
    ended: bool = True
    """Whether the replies' text is whole."""
    agents: tuple[str, ...] = ()
    """The names of the agents' steps that it was made in, innermost first."""
    is_fake: bool = False

    @property
    def instructions(self) -> str:
        return "\n".join(message.text for message in self.messages if message.role in SYSTEM_ROLES)


class AttemptReader:
    """An agent resends its history and its tools with every call, so this reads each distinct piece once."""

    def __init__(self) -> None:
        self._message = lru_cache(CACHED)(conversation.read_message)
        self._tools = lru_cache(CACHED)(conversation.read_tools)
        self._settings = lru_cache(CACHED)(conversation.read_settings)

    def read(self, attempt: Attempt, agents: tuple[str, ...]) -> ModelCall:
        api, encoded = attempt.api, attempt.encoded
        history = [self._message(api, each) for each in encoded.messages or ()]
        system = conversation.read_system(attempt)
        return ModelCall(
            [system, *history] if system else history,
            self._tools(api, encoded.tools),
            self._settings(api, encoded.params),
            conversation.read_replies(attempt) if attempt.outcome != "error" else (),
            # A budget's refusal was never sent, and a failure with no status may not have been.
            delivered=attempt.outcome != "refused"
            and (attempt.status is not None or attempt.outcome != "error"),
            ended=attempt.outcome == "ok" and attempt.finish_reason != "length",
            agents=agents,
        )


def read_fake_call(call: FakeCall) -> ModelCall:
    sent = call.conversation
    messages = [*filter(None, [sent.system]), *(sent.messages or ())]
    return ModelCall(messages, sent.tools, sent.settings, sent.replies, agents=call.agents, is_fake=True)


@lru_cache(CACHED)
def letters_of(name: str) -> str:
    """One form for the name of an agent or a tool, however a framework spells it for the model."""
    return re.sub(r"[\W_]", "", name).lower()


def tool_parts(message: Message) -> list[ToolUse | ToolResult]:
    """A message's calls of the client's tools and their results, also those that are written as text."""
    found: list[ToolUse | ToolResult] = [
        part
        for part in message.parts
        if isinstance(part, ToolResult) or (isinstance(part, ToolUse) and part.name and not part.by_provider)
    ]
    if message.role == "assistant" and (action := react_action(message.text)):
        found.append(action)
    elif message.role == "assistant" and (written := _SMOLAGENTS_CALL.search(message.text)):
        found.append(ToolUse(None, written[1], None))
    elif message.role == "user" and message.text.startswith("Observation:"):
        found.append(ToolResult(None, None, ()))
    return found
