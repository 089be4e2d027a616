"""Hooks a framework's model interface: the methods of every subclass of its base, present and future."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from everycall._coverage.fakes.calls import OpenCall, OpenCalls, ReadReply, is_inside
from everycall._records.conversation import Conversation
from everycall._runtime.patches import Wrapper, hook

Arguments = dict[str, Any]
"""A call's arguments, by the names that the interface gives them."""

_FAKE_CLASS = re.compile("Fake|Mock|Test|Function|Script|Stub")


@dataclass(frozen=True)
class Method:
    """A method by which a framework asks a model for a reply."""

    positional: tuple[str, ...]
    """The names of its leading parameters. A subclass may call them something else."""
    read_request: Callable[[Any, Arguments], Conversation]
    """Takes the model, too."""
    read_reply: ReadReply
    follow: Callable[[OpenCall, Any], Any] = OpenCall.follow
    """Another is needed only where the method returns a stream of the framework's own type."""

    def __call__(
        self, calls: OpenCalls, wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        if model is None or is_inside(model):
            return wrapped(*args, **kwargs)
        call = OpenCall(calls, model, self.read_reply, is_fake=_is_fake(type(model)))
        arguments = kwargs | dict(zip(self.positional, args, strict=False))
        if not call.begin(partial(self.read_request, model, arguments)):
            return wrapped(*args, **kwargs)
        return self.follow(call, call.run(wrapped, *args, **kwargs))


class Interface(NamedTuple):
    module: str
    base: str
    """The class in `module` from which the framework's models derive."""
    methods: Mapping[str, Callable[..., Any]]
    """By name, each a `Method` or another function that takes the `OpenCalls` and then wrapt's arguments."""

    @contextmanager
    def hooked(self, calls: OpenCalls, module: ModuleType) -> Iterator[None]:
        base = getattr(module, self.base, None)
        if not isinstance(base, type):  # Another version, or a project's own module of this name.
            yield
            return
        wrappers: dict[str, Wrapper] = {name: partial(each, calls) for name, each in self.methods.items()}
        with ExitStack() as hooks:
            done: set[tuple[type, str]] = {(base, name) for name in wrappers}

            def hook_class(cls: type) -> None:
                for name, wrapper in wrappers.items():
                    owner = next((each for each in cls.__mro__ if name in vars(each)), base)
                    if (owner, name) not in done and _is_method(vars(owner)[name]):
                        done.add((owner, name))
                        hooks.enter_context(hook(owner, name, wrapper))

            hooks.enter_context(_each_new_subclass(base, hook_class))
            pending: list[type] = type.__subclasses__(base)
            for cls in pending:
                hook_class(cls)
                pending += type.__subclasses__(cls)
            yield


def _is_method(attribute: object) -> bool:
    """A mock in a method's place is not hooked: `mocks` sees its calls."""
    return inspect.isfunction(attribute) and not getattr(attribute, "__isabstractmethod__", False)


def _is_fake(cls: type) -> bool:
    return bool(_FAKE_CLASS.search(cls.__name__)) or "test" in cls.__module__


def _each_new_subclass(base: type, then: Callable[[type], None]) -> AbstractContextManager[None]:
    own = vars(base).get("__init_subclass__")

    def init_subclass(cls: type, /, **kwargs: Any) -> None:
        (own.__get__(None, cls) if own else super(base, cls).__init_subclass__)(**kwargs)  # type: ignore[arg-type]
        then(cls)

    @contextmanager
    def replaced() -> Iterator[None]:
        type.__setattr__(base, "__init_subclass__", classmethod(init_subclass))
        try:
            yield
        finally:
            if own:
                type.__setattr__(base, "__init_subclass__", own)
            else:
                type.__delattr__(base, "__init_subclass__")

    return replaced()
