"""A framework's unit of work (an agent's run, a tool's, a node, a handler) as a step.

- A unit's step is active only inside `resumed()`, which never spans a yield to the unit's consumer.
- One piece of work often passes several seams, as when `arun` calls `run`. The same subject arriving at
  another seam is the same unit; arriving at the same seam again, it is recursion, and a new one.
- Outside any recording, every wrapper passes straight through.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from everycall._runtime.context import Context, context_var, current_context, restore
from everycall._runtime.endings import OK, WAITING, ending_of
from everycall._runtime.patches import Wrapper
from everycall._runtime.steps import start_step
from everycall.integrations._seams import Framework

_unit: ContextVar["Unit | None"] = ContextVar("everycall.unit", default=None)


class Unit:
    __slots__ = ("context", "ending", "seam", "step", "subject")

    def __init__(self, context: Context, name: str, kind: str, subject: object = None, seam: object = None):
        self.step = start_step(context, name, kind, {})
        self.context = context.with_step(self.step)
        self.subject, self.seam = subject, seam
        self.ending = OK
        """How it ends if nothing is raised: the place to note an error that the framework swallows."""

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Run a block of the unit's own work. Steps that the block leaves open are there for the next."""
        if self.is_active():
            yield
            return
        token, unit_token = context_var.set(self.context), _unit.set(self)
        try:
            yield
        finally:
            context = current_context()
            if restore(token):
                _unit.reset(unit_token)
                self.context = context

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run all of the unit's work, and end it."""
        try:
            with self.resumed():
                yield
        except BaseException as error:
            self.step.end(ending_of(error))
            raise
        self.step.end(self.ending)

    def is_active(self) -> bool:
        step = current_context().step
        while step is not None and step is not self.step:
            step = step.parent
        return step is not None


def current_unit(kind: str) -> Unit | None:
    """The innermost unit, if it is of this kind and still running."""
    unit = _unit.get()
    if unit is None or unit.step.kind != kind or unit.step.ending is not None or not unit.is_active():
        return None
    return unit


def is_counted(kind: str, subject: object, seam: object) -> bool:
    unit = current_unit(kind) if subject is not None else None
    return unit is not None and unit.subject is subject and unit.seam is not seam


def note_tool_error(error: BaseException) -> None:
    if tool := current_unit("tool"):
        tool.ending = ending_of(error)


Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], tuple[str, object] | None]
"""From a call's instance, args and kwargs: its step's name and its subject, or `None` for no step."""


def stepping(
    framework: Framework,
    kind: str,
    describe: Describe,
    *,
    awaited: bool,
    waits: Callable[[Any], bool] | None = None,
) -> Wrapper:
    """A wrapper that makes a unit of each call. `waits` tells from a result that it is left waiting."""

    def start(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Unit | None:
        with framework.reading():
            described = describe(instance, args, kwargs)
            if described is not None and not is_counted(kind, described[1], start):
                return Unit(current_context(), str(described[0]), kind, described[1], start)
        return None

    def judge(unit: Unit, result: object) -> None:
        if waits is not None and waits(result):
            unit.ending = WAITING

    def call(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        with unit.running():
            judge(unit, result := wrapped(*args, **kwargs))
            return result

    async def acall(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        with unit.running():
            judge(unit, result := await wrapped(*args, **kwargs))
            return result

    return when_recording(acall if awaited else call)


def when_recording(wrapper: Wrapper) -> Wrapper:
    def gate(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current_context().listeners():
            return wrapper(wrapped, instance, args, kwargs)
        return wrapped(*args, **kwargs)

    return gate


def named_instance(instance: Any, args: object, kwargs: object) -> tuple[str, object]:
    return instance.name, instance
