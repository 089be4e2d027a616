"""The rules at the top of `_budget/account.py`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everycall._budget.account import Account, Amount, Claim, Go, Refuse, WaitFor


def claim(reserve, least=1):
    return Claim(Amount(0, 1, reserve), Amount(0, 1, least))


@pytest.mark.parametrize(
    ("spent", "other", "can_wait", "asked", "decision"),
    [
        (50, 30, True, claim(20), Go()),
        (50, 30, True, claim(21), WaitFor(("other",), "tokens")),
        (50, 30, True, claim(500), WaitFor(("other",), "tokens")),
        (50, 30, False, claim(500, least=20), Go()),
        (50, 30, False, claim(500, least=21), Refuse("tokens")),
        (50, 30, True, claim(51, least=51), Refuse("tokens")),
        (100, 0, True, claim(5), Refuse("tokens")),
    ],
)
def test_a_decision(spent, other, can_wait, asked, decision):
    account = Account(Amount(tokens=spent), {"other": Amount(0, 1, other)})
    assert account.admit("this", asked, {"tokens": 100}, lambda _: can_wait) == decision
    assert ("this" in account.reserves) == (decision == Go())


def test_a_call_in_flight_is_never_waited_for():
    """It cannot turn out to be less than one call."""
    account = Account(Amount(calls=1), {"other": Amount(calls=1)})
    assert account.admit("this", claim(0, 0), {"calls": 2}, lambda _: True) == Refuse("calls")


@given(st.booleans(), st.lists(st.tuples(st.integers(1, 60), st.floats(0, 1), st.booleans(), st.booleans())))
def test_spending_passes_the_cap_by_one_reply_at_most(strict, moves):
    account, costs, dearest = Account(), {}, 0
    for number, (reserve, share, can_wait, ends_one) in enumerate(moves):
        asked = claim(reserve, least=reserve if strict else 1)
        if account.admit(str(number), asked, {"tokens": 100}, lambda _, answer=can_wait: answer) == Go():
            costs[str(number)] = cost = int(reserve * share)
            dearest = max(dearest, cost)
        if ends_one and costs:
            ended = min(costs)
            account.settle(ended, Amount(0, 1, costs.pop(ended)))
        assert account.spent.tokens + sum(costs.values()) <= 100 + (0 if strict else dearest)
        assert account.reserved.calls == len(costs)
