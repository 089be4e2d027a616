"""The rows of shared budgets. The rules are in `_budget.account`; each function here runs in a transaction.

Every change may be repeated with the effect of once, since a commit can succeed and its answer be lost.
"""

import os
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from everycall._store import liveness
from everycall._store.database import Connection, chunks, marks

_KEPT_S = 40 * 86_400
"""A budget with a period is deleted when nobody has used it for longer than any period."""


class Counts(NamedTuple):
    usd: float
    calls: int
    tokens: int


class Standing(NamedTuple):
    spent: Counts
    reserves: dict[str, Counts]


def budget_id(key: str, period: str) -> str:
    """A key is often a customer's name, and may be of any length, so the store has only its hash."""
    return xxh3_128_hexdigest(key.encode("utf-8", "surrogatepass")) + period


def lock(connection: Connection, budget: str) -> None:
    """Make the budget if it is new, and hold off its other users until the transaction ends."""
    connection.execute(
        f"INSERT INTO stored_budgets VALUES (?, 0, 0, 0, {connection.now})"
        " ON CONFLICT (id) DO UPDATE SET used_at = excluded.used_at",
        budget,
    )


def spent(connection: Connection, budget: str) -> Counts:
    found = connection.rows("SELECT usd, calls, tokens FROM stored_budgets WHERE id = ?", budget)
    return Counts(*found[0]) if found else Counts(0.0, 0, 0)


def standing(connection: Connection, budget: str) -> Standing:
    sql = "SELECT id, usd, calls, tokens FROM stored_reserves WHERE budget = ? AND NOT expired"
    reserves = {row[0]: Counts(*row[1:]) for row in connection.rows(sql, budget)}
    return Standing(spent(connection, budget), reserves)


def reserve(connection: Connection, budget: str, attempt: str, counts: Counts, if_lost: Counts) -> None:
    connection.execute(
        f"INSERT INTO stored_reserves VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {connection.now}, FALSE)"
        " ON CONFLICT DO NOTHING",
        *(budget, attempt, *counts, if_lost.usd, if_lost.tokens, *_this_process(os.getpid())),
    )


@lru_cache(maxsize=1)
def _this_process(pid: int) -> tuple[str, int, str | None]:
    return liveness.machine(), pid, liveness.birth(pid)


def settle(connection: Connection, budget: str, attempt: str, cost: Counts) -> None:
    """Replace a reserve with its cost. If it had expired, the cost replaces what was charged for it then."""
    sql = "DELETE FROM stored_reserves WHERE budget = ? AND id = ?"
    sql += " RETURNING expired, lost_usd, calls, lost_tokens"
    for expired, *charged in connection.rows(sql, budget, attempt):
        _spend(
            connection, budget, Counts(*(new - old * expired for new, old in zip(cost, charged, strict=True)))
        )


def _spend(connection: Connection, budget: str, counts: Counts) -> None:
    sql = "UPDATE stored_budgets SET usd = usd + ?, calls = calls + ?, tokens = tokens + ? WHERE id = ?"
    connection.execute(sql, *counts, budget)


def renew(connection: Connection, budget: str, attempts: list[str]) -> None:
    """Show that the process which holds these reserves is alive."""
    for chunk in chunks(attempts):
        sql = f"UPDATE stored_reserves SET seen_at = {connection.now}"
        connection.execute(f"{sql} WHERE budget = ? AND id IN ({marks(chunk)})", budget, *chunk)


def expire(connection: Connection, budget: str) -> bool:
    """Free the reserves of dead processes, charging each its `if_lost`. Returns whether there were any."""
    here, dead = _this_process(os.getpid()), []
    sql = f"SELECT machine, pid, born, {connection.now} - max(seen_at) FROM stored_reserves"
    for *process, silent_s in connection.rows(
        f"{sql} WHERE budget = ? AND NOT expired GROUP BY 1, 2, 3", budget
    ):
        machine, pid, born = process
        if not liveness.is_alive(machine == here[0], pid, born, silent_s):
            dead.append((machine, pid, born or ""))
    for process_key in dead:
        sql = "UPDATE stored_reserves SET expired = TRUE WHERE budget = ? AND NOT expired"
        sql += (
            " AND machine = ? AND pid = ? AND coalesce(born, '') = ? RETURNING lost_usd, calls, lost_tokens"
        )
        for charge in connection.rows(sql, budget, *process_key):
            _spend(connection, budget, Counts(*charge))
    return bool(dead)


def prune(connection: Connection) -> None:
    old = f"{connection.now} - {_KEPT_S}"
    connection.execute(f"DELETE FROM stored_budgets WHERE length(id) > 32 AND used_at < {old}")
    connection.execute("DELETE FROM stored_reserves WHERE budget NOT IN (SELECT id FROM stored_budgets)")
