"""The context manager that `replay`, `script` and `inject` return."""

from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Scope(Generic[T]):
    """Lets `manager` be entered with `with` or with `async with`, but only once."""

    def __init__(self, manager: AbstractContextManager[T]) -> None:
        self._manager = manager
        self._used = False

    def __enter__(self) -> T:
        if self._used:
            raise RuntimeError(
                "This block has been entered before. Call replay(), script() or inject() again."
            )
        self._used = True
        return self._manager.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._manager.__exit__(*error)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)
