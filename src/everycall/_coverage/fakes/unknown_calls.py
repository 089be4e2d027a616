"""Reads a call of a mock or of a hand-written fake, neither of which says what it stands for.

The call counts if its name and its arguments are those of a model call.
"""

import copy
from collections.abc import Callable
from typing import Any

from everycall._coverage.fakes import langchain, parts, sdk_calls
from everycall._coverage.fakes.calls import OpenCall, OpenCalls
from everycall._records.conversation import Conversation, Part

SDK_METHODS = {
    *("create", "parse", "stream", "completion", "acompletion", "responses", "aresponses"),
    *("generate_content", "generate_content_stream", "converse", "converse_stream"),
    *("chat", "chat_completion", "complete", "complete_async"),
}
# These take the messages as their first argument: LangChain's, LlamaIndex's and CrewAI's.
_FRAMEWORK_METHODS = {
    *("invoke", "ainvoke", "stream", "astream", "_generate", "_agenerate", "_stream", "_astream"),
    *("chat", "achat", "call", "acall"),
}
METHODS = SDK_METHODS | _FRAMEWORK_METHODS
_COPYABLE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())))


def follow_call(
    calls: OpenCalls,
    name: str,
    fake: object,
    method: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Call `method`, which `fake` has under `name`, and follow the call if it is a model's."""
    __tracebackhide__ = True
    call = OpenCall(calls, fake, _read_reply, is_fake=True)
    call.known_result = getattr(fake, "__dict__", {}).get("_mock_return_value")
    if not call.begin(lambda: _read_request(name, args, kwargs)):
        return method(*args, **kwargs)
    return call.follow(call.run(method, *args, **kwargs))


def _read_request(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Conversation | None:
    if (name in SDK_METHODS or "model" in kwargs) and (request := sdk_calls.read_request(kwargs)):
        return request
    if name in _FRAMEWORK_METHODS:
        # With `autospec`, the model itself comes first.
        for given in (*args[:2], kwargs.get("messages"), kwargs.get("input")):
            if _is_input(given, name):
                return parts.request(langchain.read_input(given))
    return None


def _is_input(given: object, method: str) -> bool:
    if type(given) is list:
        return bool(given) and all(map(_is_message, given))
    return hasattr(type(given), "to_messages") or (type(given) is str and method.endswith("invoke"))


def _is_message(value: object) -> bool:
    if type(value) is tuple:
        return len(value) == 2 and value[0] in ("system", "human", "user", "ai", "assistant")
    return (type(value) is dict and "role" in value) or langchain.is_message(value)


def _read_reply(results: list[Any]) -> list[Part]:
    if len(results) == 1 and type(results[0]) in (list, tuple, *_COPYABLE_ITERATORS):
        results = list(copy.copy(results[0]))
    if found := sdk_calls.read_reply(results):
        return found
    if any(isinstance(each, str | dict) or hasattr(type(each), "model_fields") for each in results):
        return langchain.read_reply(results)
    return parts.joined(part for each in results for part in _answer_in(parts.as_data(each)))


def _answer_in(data: object) -> list[Part]:
    """A made-up reply often has only the attribute that the code reads, such as `.content[0].text`."""
    pending = [data]
    for node in pending:
        if isinstance(node, dict):
            if parsed := node.get("parsed") or node.get("output_parsed"):
                return parts.structured(parsed)
            if found := parts.texts(*map(node.get, ("output_text", "text", "content"))):
                return found
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return []
