"""`--max-cost` and `--max-calls`."""

import math
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from everycall._budget.account import Caps


def _dollars(text: str) -> float:
    try:
        dollars = float(text.strip().removeprefix("$"))
    except ValueError:
        dollars = math.nan
    if not 0 <= dollars < math.inf:
        raise ValueError(f"{text!r} is no amount of dollars. Write a number such as 2.50.")
    return dollars


max_cost_option = click.option(
    "--max-cost",
    metavar="DOLLARS",
    type=_dollars,
    help="Refuse calls once this many dollars are spent, in all processes together.",
)
max_calls_option = click.option(
    "--max-calls",
    metavar="N",
    type=click.IntRange(0),
    help="Refuse calls after this many. Each retry is one.",
)


def given(max_cost: float | None, max_calls: int | None) -> "Caps":
    caps: Caps = {}
    if max_cost is not None:
        caps["usd"] = max_cost
    if max_calls is not None:
        caps["calls"] = max_calls
    return caps
