"""`step`, `turn` and `aux`: a description of a step that starts one each time it is used."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Generator,
    Iterable,
    Mapping,
)
from contextvars import Token
from typing import Any, TypeVar, overload

from everycall._runtime.context import Context, context_var, current_context, restore
from everycall._runtime.decorators import decorate
from everycall._runtime.endings import ending_of
from everycall._runtime.generators import adrive, drive
from everycall._runtime.ids import new_id
from everycall._runtime.steps import NO_TAGS, ActiveStep, Tags, start_step

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class StepScope:
    """Use it with `with`, with `async with`, as a decorator, or through `wrap`; any number of times."""

    __slots__ = ("_attributes", "_entered", "_kind", "_name", "_tags")

    def __init__(self, name: str, kind: str, attributes: Mapping[str, Any], tags: Tags = NO_TAGS) -> None:
        self._name = name
        self._kind = kind
        self._attributes = attributes
        self._tags = tags
        self._entered: dict[ActiveStep, Token[Context]] = {}

    def _start(self, context: Context) -> ActiveStep:
        tags = self._tags
        if self._kind == "turn" and tags.turn_id is None:
            tags = tags._replace(turn_id=new_id())
        return start_step(context, self._name, self._kind, self._attributes, tags)

    def __enter__(self) -> ActiveStep:
        context = current_context()
        step = self._start(context)
        self._entered[step] = context_var.set(context.with_step(step))
        return step

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        context = current_context()
        step = context.step
        while step is not None and step not in self._entered:
            step = step.outer
        if step is None:
            # A plain generator held the block open across a yield, and is being closed somewhere else.
            step, _ = self._entered.popitem()
            step.stray = True
        else:
            token = self._entered.pop(step)
            if step is context.step:
                # `set` follows, since a recording or interceptor opened inside the block may still be open.
                step.stray = not restore(token)
                if (
                    current_context().recordings is not context.recordings
                    or current_context().interceptors is not context.interceptors
                    or current_context().step is not step.outer
                ):
                    context_var.set(context.with_step(step.outer))
            else:
                step.stray = True
        step.end(ending_of(error))

    async def __aenter__(self) -> ActiveStep:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def __call__(self, function: F) -> F:
        stepped: F = decorate(function, self._start)
        return stepped

    @overload
    def wrap(self, iterable: AsyncIterable[T]) -> AsyncGenerator[T, Any]: ...
    @overload
    def wrap(self, iterable: Iterable[T]) -> Generator[T, Any, Any]: ...
    def wrap(self, iterable: AsyncIterable[T] | Iterable[T]) -> object:
        """Iterate inside the step, which lasts from the first item asked for to the last."""
        if isinstance(iterable, AsyncIterable):
            return adrive(aiter(iterable), current_context(), self._start)
        if isinstance(iterable, Iterable):
            return drive(iter(iterable), current_context(), self._start)
        raise TypeError(
            f"wrap() takes an iterable or an async iterable, not {type(iterable).__name__}. "
            "Call a generator function first, or await a coroutine first: `.wrap(reply())`."
        )


def step(name: str, kind: str = "step", **attributes: object) -> StepScope:
    """A named stretch of work. Its `attributes` reach every attempt made under it."""
    if not (isinstance(name, str) and isinstance(kind, str) and name and kind):
        raise TypeError(
            f"step() takes a name and a kind as non-empty strings, not {name!r} and {kind!r}. "
            'As a decorator, write `@everycall.step("name")`.'
        )
    return StepScope(name, kind, attributes, Tags(aux_task=name) if kind == "aux" else NO_TAGS)


def turn(
    session_id: object = None, turn_id: object = None, task_id: object = None, platform: object = None
) -> StepScope:
    """One turn of a conversation. Ids are kept as strings; each use makes a `turn_id` if none is given."""
    if callable(session_id):
        raise TypeError("turn() takes a session id first. As a decorator, write `@everycall.turn()`.")
    ids = (None if value is None else str(value) for value in (session_id, turn_id, task_id, platform))
    return StepScope("turn", "turn", {}, Tags(*ids))


def aux(task: str, **attributes: object) -> StepScope:
    """A side task, such as a title or a summary. Its attempts go to the auxiliary observer methods."""
    if not (isinstance(task, str) and task):
        raise TypeError(
            f"aux() takes the task's name as a non-empty string, not {task!r}. "
            'As a decorator, write `@everycall.aux("title")`.'
        )
    return StepScope(task, "aux", attributes, Tags(aux_task=task))
