"""What a store can raise. No message, and no chained exception, holds a password."""


class StoreError(Exception):
    """The store cannot be used as asked. The message names the cause and the cure."""


class Unreachable(StoreError):
    """The store may be sound, but is locked, unwritable, full or down. A sink waits this out."""

    def __init__(self, message: str, *, brief: bool = False) -> None:
        super().__init__(message)
        self.brief = brief
        """Whether it may well pass within seconds, as a lock or a restart does."""


class Rejected(StoreError):
    """The database works, but refused a value."""


class Missing(StoreError):
    """Nothing has been recorded there yet."""


class BadQuestion(StoreError):
    """A key, a time or a condition cannot be understood."""
