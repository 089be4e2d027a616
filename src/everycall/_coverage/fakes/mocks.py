"""Sees the calls of whatever a test has put in an SDK's place: a mock, or a plain function.

A mock does not know what it stands for, so its call counts if its name and its arguments are a model
call's. A plain function counts if `monkeypatch.setattr` or `mock.patch` put it over an SDK's own.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import wrapt

from everycall._coverage.fakes import langchain, parts, sdk_calls
from everycall._coverage.fakes.calls import OpenCall, OpenCalls
from everycall._records.conversation import Conversation, Part
from everycall._runtime.patches import Method, hook, patch_method

_SDK_METHODS = {
    *("create", "parse", "stream", "completion", "acompletion", "responses", "aresponses"),
    *("generate_content", "generate_content_stream", "converse", "converse_stream"),
    *("chat", "chat_completion", "complete", "complete_async"),
}
_SDK_MODULES = ("litellm", "openai.resources", "anthropic.resources", "google.genai.models")
# These take the messages as their first argument: LangChain's, LlamaIndex's and CrewAI's.
_FRAMEWORK_METHODS = {
    *("invoke", "ainvoke", "stream", "astream", "_generate", "_agenerate", "_stream", "_astream"),
    *("chat", "achat", "call", "acall"),
}
_COPYABLE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())))


def _read_request(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Conversation | None:
    if (name in _SDK_METHODS or "model" in kwargs) and (request := sdk_calls.read_request(kwargs)):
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


def _called(
    calls: OpenCalls,
    name: str,
    fake: Any,
    run: Callable[[], Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    __tracebackhide__ = True
    call = OpenCall(calls, fake, _read_reply, is_fake=True)
    if not call.begin(lambda: _read_request(name, args, kwargs)):
        return run()
    result = call.run(run)
    if result is getattr(fake, "__dict__", {}).get("_mock_return_value"):
        # The test holds this very object and may check for it, so it gets no proxy.
        call.add(result)
        call.finish()
        return result
    return call.follow(result)


def _watching_function(calls: OpenCalls, old: object, new: object) -> Any:
    """`new`, wrapped if it is a plain function that takes the place of an SDK's call."""
    if not (inspect.isroutine(old) and inspect.isroutine(new)):
        return new
    name = getattr(old, "__name__", "")
    if name not in _SDK_METHODS or not str(old.__module__).startswith(_SDK_MODULES):
        return new

    def wrapper(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        return _called(calls, name, new, functools.partial(wrapped, *args, **kwargs), args, kwargs)

    return wrapt.FunctionWrapper(new, wrapper)


@contextmanager
def watching_mocks(calls: OpenCalls, mock: ModuleType) -> Iterator[None]:
    """`mock` is `unittest.mock` or its backport. It has no public way to ask for a mock's name."""

    def make_call(beneath: Method, gate: Sized) -> Method:
        def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            name = vars(self).get("_mock_name") or vars(self).get("_mock_new_name")
            if not gate or not (name in _SDK_METHODS or name in _FRAMEWORK_METHODS or "model" in kwargs):
                return beneath(self, *args, **kwargs)
            return _called(
                calls, str(name), self, functools.partial(beneath, self, *args, **kwargs), args, kwargs
            )

        return call

    def enter(wrapped: Any, patcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        new = wrapped(*args, **kwargs)
        if (watched := _watching_function(calls, vars(patcher).get("temp_original"), new)) is not new:
            setattr(patcher.target, patcher.attribute, watched)
        return new

    patcher_class = type(mock.patch("os.getcwd"))
    with patch_method(mock.CallableMixin, "__call__", make_call), hook(patcher_class, "__enter__", enter):
        yield


@contextmanager
def watching_monkeypatch(calls: OpenCalls, pytest: ModuleType) -> Iterator[None]:
    """`setattr` takes its target in two forms, so we read what it did from its own list of things to undo."""

    def set_attribute(wrapped: Any, patcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        __tracebackhide__ = True
        wrapped(*args, **kwargs)
        for target, name, old in vars(patcher).get("_setattr", [])[-1:]:
            new = inspect.getattr_static(target, name, None)
            if (watched := _watching_function(calls, old, new)) is not new:
                setattr(target, name, watched)

    with hook(pytest.MonkeyPatch, "setattr", set_attribute):
        yield
