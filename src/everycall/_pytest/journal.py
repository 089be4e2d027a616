"""Which tests a record belongs to.

Time is divided among owners: a test, a fixture that outlives a test, or nobody (as in collection). A
fixture's records belong to every test that uses it, so that the report does not depend on which came
first. Work in this process is noted by id as it starts, which holds even under a frozen clock; a child
process's work goes by its time. The journal is a file, so it outlives a worker that crashes.
"""

import json
from bisect import bisect_right
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from everycall._coverage.evidence import Evidence, FakeCall, encode
from everycall._coverage.fakes.calls import attempt_started
from everycall._coverage.items import Origin, Tests
from everycall._records.events import FallbackEvent
from everycall._records.memory import AnyRecord
from everycall._runtime import native
from everycall._runtime.context import PrivacyRules
from everycall._runtime.pending import PendingAttempt

NOBODY = 0


def _key(work: Any) -> str:
    return f"{work.call_id} {work.name}" if isinstance(work, FallbackEvent) else str(work.id)


class Journal:
    """Writes the journal. As a listener it hears of work that starts, and takes none of it."""

    run_id, rules, is_open = "", PrivacyRules(), False

    def __init__(self, path: Path) -> None:
        self._file = path.open("w", encoding="utf-8")
        self._entries: deque[tuple[str, int, str | float]] = deque()
        self._owners = NOBODY
        self._saw_work = False
        self.owner = NOBODY

    def new_owner(self) -> int:
        self._owners += 1
        return self._owners

    def switch(self, owner: int) -> None:
        self.owner = owner
        self._entries.append(("from", owner, native.time()))

    def add_test(self, owner: int, test: str) -> None:
        self._entries.append(("test", owner, test))

    def save(self) -> bool:
        """Write out the entries. True if any work has started since the last time."""
        saw_work, self._saw_work = self._saw_work, False
        self._file.writelines(json.dumps(self._entries.popleft()) + "\n" for _ in range(len(self._entries)))
        self._file.flush()
        return saw_work

    def close(self) -> None:
        self.save()
        self._file.close()

    def start(self, work: Any, size: int, among: object) -> bool:
        self._saw_work = True
        if isinstance(work, PendingAttempt):
            attempt_started()
        self._entries.append(("work", self.owner, _key(work)))
        return False

    def update(self, work: Any, size: int = 0) -> None:
        """Never called, since no start is accepted."""

    def observes(self, observer: object) -> bool:
        return False

    def flush(self) -> None:
        """Nothing waits for the journal."""


class EvidenceFile:
    """Writes down evidence under the journal's current owner."""

    def __init__(self, path: Path, journal: Journal) -> None:
        self._file, self._journal = path.open("ab", buffering=0), journal
        self._written: set[tuple[int, Evidence]] = set()

    def note(self, evidence: Evidence) -> None:
        entry = self._journal.owner, evidence
        if not isinstance(evidence, FakeCall):  # A tool may run a million times in one test.
            if entry in self._written:
                return
            self._written.add(entry)
        with suppress(ValueError, OSError):  # A thread may outlive the session, and a disk may fill.
            self._file.write(encode(*entry))

    def close(self) -> None:
        self._file.close()


class Owners:
    """Reads a journal back."""

    def __init__(self, path: Path) -> None:
        tests: dict[int, set[str]] = defaultdict(set)
        self._by_key: dict[str, int] = {}
        self._switches = [(0.0, NOBODY)]
        for line in path.read_text("utf-8").splitlines():
            with suppress(ValueError):  # A crash may have cut the last line.
                kind, owner, value = json.loads(line)
                if kind == "test":
                    tests[owner].add(value)
                elif kind == "work":
                    self._by_key[value] = owner
                else:
                    self._switches.append((value, owner))
        self._tests = {owner: tuple(sorted(names)) for owner, names in tests.items()}

    def tests_of(self, owner: int) -> Tests:
        return self._tests.get(owner, ())

    def origin_of(self, record: AnyRecord) -> Origin:
        if (owner := self._by_key.get(_key(record))) is not None:
            return Origin(self.tests_of(owner), watched=True)
        at = record.at if isinstance(record, FallbackEvent) else record.started_at
        _, owner = self._switches[bisect_right(self._switches, at, key=lambda each: each[0]) - 1]
        return Origin(self.tests_of(owner))
