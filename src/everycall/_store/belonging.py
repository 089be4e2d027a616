"""The steps that go with a filter's attempts, for the commands that copy or delete a part of a run."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import structs

from everycall._store import keys
from everycall._store.database import Connection
from everycall._store.filters import ATTRIBUTE, Condition, Filter


class StepRow(NamedTuple):
    seq: int
    run: int
    id: str


def split_attributes(chosen: Filter) -> tuple[list[Condition], Filter]:
    """The filter's conditions on attributes, and the rest of it."""
    attributes = [each for each in chosen.where if each.key.startswith(ATTRIBUTE)]
    return attributes, structs.replace(chosen, where=tuple(c for c in chosen.where if c not in attributes))


def steps(connection: Connection, chosen: Filter) -> list[StepRow]:
    """The steps that meet the filter. As an attempt does, a step has the attributes of the steps above it."""
    if not keys.fits_steps(chosen):
        return []
    attributes, rest = split_attributes(chosen)
    meets_rest = keys.steps(connection, rest)
    if not attributes:
        return list(
            map(StepRow._make, connection.rows(f"SELECT seq, run, id FROM stored_steps t WHERE {meets_rest}"))
        )
    sets_first = keys.steps(connection, Filter(where=(attributes[0],)))
    runs = f"SELECT DISTINCT run FROM stored_steps t WHERE {keys.runs(connection, chosen)} AND {sets_first}"
    verdicts = ", ".join(
        f"{keys.value(connection, k)} = {keys.literal(connection, v)}" for k, v in attributes
    )
    found = []
    for (run,) in connection.rows(runs):
        sql = f"SELECT seq, id, parent_id, {meets_rest}, {verdicts} FROM stored_steps t WHERE run = {run:d}"
        rows = connection.rows(sql)
        parents = {step: parent for _, step, parent, *_ in rows}
        having = [_inherited(parents, {row[1]: row[4 + n] for row in rows}) for n in range(len(attributes))]
        having_all = set.intersection(*having)
        found += [StepRow(seq, run, step) for seq, step, _, meets, *_ in rows if meets and step in having_all]
    return found


def _inherited(parents: dict[str, str | None], verdicts: dict[str, bool | None]) -> set[str]:
    """The steps whose verdict is true, or who have none of their own and are under such a step."""
    heirs = defaultdict(list)
    for step, parent in parents.items():
        if verdicts[step] is None:
            heirs[parent].append(step)
    found = [step for step, verdict in verdicts.items() if verdict]
    for step in found:
        found += heirs.pop(step, ())
    return set(found)


class Related(NamedTuple):
    """What belongs with the attempts that a filter keeps in one run."""

    calls: set[str]
    steps: set[str]
    """The steps that meet the filter themselves."""
    enclosing: set[str]
    """Those, and every step above them or above one of the attempts."""


def related(connection: Connection, chosen: Filter) -> Related:
    """`chosen` must name one run."""
    sql = f"SELECT call_id, step_id FROM stored_attempts t WHERE {keys.attempts(connection, chosen)}"
    attempts = connection.rows(sql)
    own = {step.id for step in steps(connection, chosen)}
    sql = f"SELECT id, parent_id FROM stored_steps WHERE {keys.runs(connection, chosen)}"
    parents: dict[str, str] = dict(connection.rows(sql))
    enclosing = set()
    for step in own | {step for _, step in attempts}:
        while step in parents:
            enclosing.add(step)
            step = parents.pop(step)
    return Related({call for call, _ in attempts}, own, enclosing)
