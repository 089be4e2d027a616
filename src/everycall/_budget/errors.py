"""The error of a call that a budget refused."""

from everycall._runtime.interceptors import Refusal


class BudgetExceeded(Refusal):
    """A budget refused a call, and nothing was sent. The message says why.

    `limit` is the cap that stood in the way and `spent` is how much of it was used, both in that cap's unit:
    dollars, calls or tokens.
    """

    __module__ = "everycall"

    def __init__(self, message: str, name: str = "", limit: float = 0, spent: float = 0) -> None:
        super().__init__(message)
        self.name, self.limit, self.spent = name, limit, spent
