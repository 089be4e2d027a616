"""What `replay` and `inject` share: a block in which the taps ask a stand-in."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, TypeVar

from everycall._runtime.imports import when_imported
from everycall._taps import INSTALLERS
from everycall._taps.stand_ins import StandIn, standing_in

T = TypeVar("T")


@contextmanager
def tapped(stand_in: StandIn) -> Iterator[None]:
    with when_imported(INSTALLERS), standing_in(stand_in):
        yield


class Block(Generic[T]):
    """For `with` or `async with`, once."""

    def __init__(self, scope: AbstractContextManager[T]) -> None:
        self._scope = scope
        self._used = False

    def __enter__(self) -> T:
        if self._used:
            raise RuntimeError("This block has been entered before. Call replay() or inject() again.")
        self._used = True
        return self._scope.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._scope.__exit__(*error)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)
