"""A framework's unit of work (an agent's run, a tool's, a node, a handler) as a step.

- A unit's step is active only inside `resumed()`, which never spans a yield to the unit's consumer.
- One piece of work often passes several hook points, as when `arun` calls `run`. The same subject (the agent
  or tool) at another point is the same unit. At the same point again it is recursion, and a new unit.
- Outside any recording, every wrapper passes straight through.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from everycall._runtime.context import Context, context_var, current_context, restore
from everycall._runtime.endings import OK, WAITING, ending_of
from everycall._runtime.patches import Wrapper
from everycall._runtime.steps import start_step
from everycall.integrations._frameworks import Framework, HookPoint

_unit: ContextVar["Unit | None"] = ContextVar("everycall.unit", default=None)


class Unit:
    def __init__(self, context: Context, name: str, kind: str, subject: object = None, point: object = None):
        self.step = start_step(context, name, kind, {})
        self.context = context.with_step(self.step)
        self.subject, self.point = subject, point
        self.ending = OK
        """How it ends if nothing is raised. An error that the framework swallows is noted here."""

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


def has_unit(kind: str, subject: object, point: object) -> bool:
    """Whether another hook point has already made a unit of this work."""
    unit = current_unit(kind) if subject is not None else None
    return unit is not None and unit.subject is subject and unit.point is not point


def note_tool_error(error: BaseException) -> None:
    if tool := current_unit("tool"):
        tool.ending = ending_of(error)


class Work(NamedTuple):
    step_name: object
    subject: object = None


Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], Work | None]
"""Is given a call's instance, args and kwargs. It returns `None` if the call is to have no step."""


def stepping(
    framework: Framework,
    path: str,
    kind: str,
    describe: Describe,
    *,
    awaited: bool = False,
    reads: tuple[str, ...] = (),
    waits: Callable[[Any], bool] | None = None,
) -> HookPoint:
    """Hook a function so that each call is a unit. `waits` tells whether a result waits for a person."""

    def start(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Unit | None:
        with framework.reading():
            work = describe(instance, args, kwargs)
            if work is not None and not has_unit(kind, work.subject, start):
                return Unit(current_context(), str(work.step_name), kind, work.subject, start)
        return None

    def judge(unit: Unit, result: object) -> object:
        if waits is not None and waits(result):
            unit.ending = WAITING
        return result

    def call(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        with unit.running():
            return judge(unit, wrapped(*args, **kwargs))

    async def acall(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        with unit.running():
            return judge(unit, await wrapped(*args, **kwargs))

    return HookPoint(path, when_recording(acall if awaited else call), awaited, reads)


def when_recording(wrapper: Wrapper) -> Wrapper:
    def gate(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current_context().listeners():
            return wrapper(wrapped, instance, args, kwargs)
        return wrapped(*args, **kwargs)

    return gate


def named_instance(instance: Any, args: object, kwargs: object) -> Work:
    return Work(instance.name, instance)
