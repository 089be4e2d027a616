"""What a recording keeps in memory: the newest records, and totals of all that it has seen."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.steps import Step
from everycall._records.totals import Totals, total
from everycall._runtime import native

R = TypeVar("R")

_MIB = 2**20
_MAX_MODELS = 500


def attempt_size(attempt: Attempt) -> int:
    """An upper estimate in bytes: a message that many attempts share counts for each."""
    encoded = attempt.encoded
    size = 1200 + len(encoded.params) + len(encoded.attributes) + len(encoded.rate_limit)
    if encoded.messages:
        size += sum(map(len, encoded.messages)) + 48 * len(encoded.messages)
    if encoded.tools:
        size += sum(map(len, encoded.tools))
    size += attempt.system_prompt.__sizeof__() + attempt.text.__sizeof__() + attempt.error.__sizeof__()
    for call in attempt.tool_calls:
        size += 200 + call.arguments.__sizeof__()
    return size


def step_size(step: Step) -> int:
    return 600 + len(step.name) + len(step.encoded_attributes) + len(step.error or "")


def event_size(event: FallbackEvent) -> int:
    return 400 + len(getattr(event, "error", ""))


class _Shelf(Generic[R]):
    """The newest records, within a count and a size. The very newest stays even if it alone is larger."""

    def __init__(self, count: int, size: int) -> None:
        self._max_count, self._max_size = count, size
        self._records: OrderedDict[Hashable, tuple[R, int]] = OrderedDict()
        self._size = 0

    def put(self, key: Hashable, record: R, size: int, is_new: bool) -> int:
        """Returns `size`."""
        records = self._records
        if not is_new:
            if key not in records:
                return size
            self._size -= records[key][1]
        records[key] = (record, size)
        self._size += size
        while len(records) > self._max_count or (self._size > self._max_size and len(records) > 1):
            self._size -= records.popitem(last=False)[1][1]
        return size

    def records(self) -> list[R]:
        return [record for record, _ in self._records.values()]


class Ledger:
    """The worker adds; any thread reads."""

    def __init__(self, keep: int) -> None:
        self._lock = native.RLock()
        self._attempts: _Shelf[Attempt] = _Shelf(keep, 104 * _MIB)
        self._steps: _Shelf[Step] = _Shelf(keep, 16 * _MIB)
        self._events: _Shelf[FallbackEvent] = _Shelf(keep, 8 * _MIB)
        self._running_attempts: dict[str, Attempt] = {}
        self._running_steps: set[str] = set()
        self._by_model: dict[str | None, Totals] = {}
        self._event_counts: Counter[str] = Counter()

    def add(self, attempts: Iterable[Attempt], steps: Iterable[Step], events: Iterable[FallbackEvent]) -> int:
        """Each attempt and step comes once, ended, or twice: running, then ended. Returns their size."""
        with self._lock:
            ended, size = [], 0
            for attempt in attempts:
                is_new = self._running_attempts.pop(attempt.id, None) is None
                size += self._attempts.put(attempt.id, attempt, attempt_size(attempt), is_new)
                if attempt.ended_at is None:
                    self._running_attempts[attempt.id] = attempt
                else:
                    ended.append(attempt)
            _add_by_model(self._by_model, ended)
            for step in steps:
                size += self._steps.put(step.id, step, step_size(step), step.id not in self._running_steps)
                if step.ended_at is None:
                    self._running_steps.add(step.id)
                else:
                    self._running_steps.discard(step.id)
            for event in events:
                size += self._events.put(id(event), event, event_size(event), True)
                self._event_counts[event.name] += 1
            return size

    def attempts(self) -> list[Attempt]:
        with self._lock:
            return sorted(self._attempts.records(), key=lambda attempt: attempt.started_at)

    def steps(self) -> list[Step]:
        with self._lock:
            return sorted(self._steps.records(), key=lambda step: step.started_at)

    def events(self) -> list[FallbackEvent]:
        with self._lock:
            return self._events.records()

    def event_counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._event_counts)

    def by_model(self) -> dict[str | None, Totals]:
        with self._lock:
            totals = dict(self._by_model)
            _add_by_model(totals, self._running_attempts.values())
            return totals


def _add_by_model(totals: dict[str | None, Totals], attempts: Iterable[Attempt]) -> None:
    groups = defaultdict(list)
    for attempt in attempts:
        groups[attempt.model or attempt.response_model].append(attempt)
    for model, group in groups.items():
        key = model if model in totals or len(totals) < _MAX_MODELS else "(other models)"
        totals[key] = totals[key] + total(group) if key in totals else total(group)
