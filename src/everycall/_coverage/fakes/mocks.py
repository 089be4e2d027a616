"""Sees the calls of whatever a test has put in a model's place: a mock, a function or a class of its own.

A mock's name and what a patch replaced have no public form, so this reads private attributes of
`unittest.mock` and of pytest's `MonkeyPatch`. Where one is missing, the call is only not seen.
"""

import inspect
import re
import sys
from collections.abc import Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import wrapt

from everycall._coverage.fakes.calls import OpenCalls
from everycall._coverage.fakes.unknown_calls import METHODS, SDK_METHODS, follow_call
from everycall._runtime.patches import Method, hook, patch_method

_SDK_MODULES = ("litellm", "openai.resources", "anthropic.resources", "google.genai.models")
_TEST_MODULE = re.compile(r"(^|\.)(tests?|test_\w*|\w*_test|conftest)($|\.)")
_CLIENT_DEPTH = 3
"""A fake client's method may lie this deep in it, as in `client.beta.chat.completions.create`."""


class Mocks:
    """Each `watching_` method is the hook for one module. `close` ends the hooks on the tests' classes."""

    def __init__(self, calls: OpenCalls) -> None:
        self._calls = calls
        self._seen_classes: set[type] = set()
        self._hooks = ExitStack()
        self.close = self._hooks.close

    @contextmanager
    def watching_mock(self, mock: ModuleType) -> Iterator[None]:
        """`mock` is `unittest.mock` or its backport."""

        def make_call(beneath: Method, gate: Sized) -> Method:
            def call(fake: Any, /, *args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                name = vars(fake).get("_mock_name") or vars(fake).get("_mock_new_name")
                if gate and (name in METHODS or "model" in kwargs):
                    return follow_call(self._calls, str(name), fake, partial(beneath, fake), args, kwargs)
                return beneath(fake, *args, **kwargs)

            return call

        def enter(wrapped: Any, patcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            __tracebackhide__ = True
            new = wrapped(*args, **kwargs)
            self._replaced(patcher.target, patcher.attribute, vars(patcher).get("temp_original"), new)
            self._watch_fake(patcher.kwargs.get("return_value"))
            return new

        patcher_class = type(mock.patch("os.getcwd"))
        with patch_method(mock.CallableMixin, "__call__", make_call), hook(patcher_class, "__enter__", enter):
            yield

    @contextmanager
    def watching_monkeypatch(self, pytest: ModuleType) -> Iterator[None]:
        def set_attribute(wrapped: Any, patcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            __tracebackhide__ = True
            wrapped(*args, **kwargs)
            # `setattr` takes its target in two forms. Its list of things to undo has just one.
            for target, name, old in vars(patcher).get("_setattr", [])[-1:]:
                self._replaced(target, name, old, inspect.getattr_static(target, name, None))

        with hook(pytest.MonkeyPatch, "setattr", set_attribute):
            yield

    def watch_test_modules(self) -> None:
        """Hook the hand-written fakes among the classes of the test modules that are imported by now."""
        for name, module in list(sys.modules.items()):
            if type(module) is ModuleType and _TEST_MODULE.search(name):
                for value in list(vars(module).values()):
                    if issubclass(type(value), type):
                        self._watch_fake(value)

    def _watch_fake(self, fake: object, depth: int = 0) -> None:
        """Hook the methods of a test's own class, and of what it holds, that have a model call's name."""
        cls = fake if issubclass(type(fake), type) else type(fake)
        assert isinstance(cls, type)
        if depth > _CLIENT_DEPTH or not (cls is SimpleNamespace or _is_the_tests_own(cls)):
            return
        if cls not in self._seen_classes:
            self._seen_classes.add(cls)
            for name in METHODS & vars(cls).keys():
                if type(vars(cls)[name]) in (FunctionType, staticmethod, classmethod):
                    with suppress(AttributeError, TypeError):  # A class may refuse to be changed.
                        self._hooks.enter_context(hook(cls, name, partial(self._call, name)))
        for name, value in {**vars(cls), **getattr(fake, "__dict__", {})}.items():
            if (
                type(fake) is SimpleNamespace
                and name in METHODS
                and type(value) in (FunctionType, MethodType)
            ):
                setattr(fake, name, wrapt.FunctionWrapper(value, partial(self._call, name)))
            else:
                self._watch_fake(value, depth + 1)

    def _replaced(self, target: object, attribute: str, old: object, new: Any) -> None:
        """A test has patched `target`. A function that it put over an SDK's own is wrapped in its place."""
        if type(new) not in (FunctionType, MethodType):
            self._watch_fake(new)
        elif name := _sdk_method(target, attribute, old):
            watched = wrapt.FunctionWrapper(new, partial(self._call, name))
            is_bound = type(new) is MethodType and isinstance(target, type)
            setattr(target, attribute, staticmethod(watched) if is_bound else watched)

    def _call(
        self, name: str, wrapped: Any, fake: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        return follow_call(self._calls, name, wrapped if fake is None else fake, wrapped, args, kwargs)


def _is_the_tests_own(cls: type) -> bool:
    """Libraries have modules with such names too, but a project's tests are not installed."""
    name = vars(cls).get("__module__")
    if not isinstance(name, str) or not _TEST_MODULE.search(name):
        return False
    return "site-packages" not in str(getattr(sys.modules.get(name), "__file__", ""))


def _sdk_method(target: object, attribute: str, old: object) -> str | None:
    """The name of the SDK's call that an attribute holds, be it in the SDK or imported from there."""
    if inspect.isroutine(old) and str(getattr(old, "__module__", "")).startswith(_SDK_MODULES):
        attribute = getattr(old, "__name__", attribute)
    elif isinstance(target, ModuleType):
        attribute = attribute if target.__name__.startswith(_SDK_MODULES) else ""
    elif not (target if isinstance(target, type) else type(target)).__module__.startswith(_SDK_MODULES):
        return None
    return attribute if attribute in SDK_METHODS else None
