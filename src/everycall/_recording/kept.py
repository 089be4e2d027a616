"""What a recording keeps in memory: the newest records, and totals of all that it has seen."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from msgspec.structs import astuple

from everycall._recording.late import Merge
from everycall._records.attempts import Attempt, Usage
from everycall._records.events import FallbackEvent
from everycall._records.late import merged
from everycall._records.memory import AnyRecord, Held, RecordMemory, is_final
from everycall._records.steps import Step
from everycall._records.totals import ZEROS, Totals, grouped, model_of, summed, total
from everycall._runtime import native

R = TypeVar("R", bound=AnyRecord)

_MIB = 2**20
_MAX_MODELS = 500
_OTHER_MODELS = "(other models)"


class _Newest(Generic[R]):
    """The newest records, within a count and a size. The very newest stays even if it alone is larger."""

    def __init__(self, count: int, size: int) -> None:
        self._max_count, self._max_size = count, size
        self._held: OrderedDict[Hashable, Held[R]] = OrderedDict()
        self._memory = RecordMemory(share_above=size // 2)

    def put(self, key: Hashable, record: R, is_new: bool) -> R:
        """Return an equal record, which may share its content with the others here."""
        held, memory = self._held, self._memory
        earlier = held.get(key)
        if earlier is None and not (is_new and self._max_count):
            return record
        held[key] = this = memory.hold(record)
        if earlier is not None:
            memory.release(earlier)
        while len(held) > self._max_count or (memory.size > self._max_size and len(held) > 1):
            memory.release(held.popitem(last=False)[1])
        return this.record

    def get(self, key: Hashable) -> R | None:
        held = self._held.get(key)
        return None if held is None else held.record

    def remove(self, key: Hashable) -> None:
        if (held := self._held.pop(key, None)) is not None:
            self._memory.release(held)

    def records(self) -> list[R]:
        return [each.record for each in self._held.values()]


class KeptRecords:
    """The worker adds; any thread reads."""

    def __init__(self, keep: int) -> None:
        self._lock = native.RLock()
        self._attempts: _Newest[Attempt] = _Newest(keep, 104 * _MIB)
        self._steps: _Newest[Step] = _Newest(keep, 16 * _MIB)
        self._events: _Newest[FallbackEvent] = _Newest(keep, 8 * _MIB)
        self._running_attempts: dict[str, Attempt] = {}
        self._running_steps: set[str] = set()
        self._by_model: dict[str | None, Totals] = {}
        self._event_counts: Counter[str] = Counter()

    def add(self, records: Iterable[AnyRecord], merges: Iterable[Merge] = ()) -> list[AnyRecord]:
        """Each attempt and step comes once, ended, or twice: running, then ended.

        Returns equal records that share their content with those kept, for the store to hold instead.
        Those are not merged, since the store may know more of their replies.
        """
        kept: list[AnyRecord] = []
        ended = []
        with self._lock:
            for record in records:
                if isinstance(record, Attempt):
                    is_new = self._running_attempts.pop(record.id, None) is None
                    record = self._attempts.put(record.id, record, is_new)
                    if is_final(record):
                        ended.append(record)
                    else:
                        self._running_attempts[record.id] = record
                elif isinstance(record, Step):
                    self._steps.put(record.id, record, record.id not in self._running_steps)
                    (self._running_steps.discard if is_final(record) else self._running_steps.add)(record.id)
                else:
                    self._events.put(id(record), record, is_new=True)
                    self._event_counts[record.name] += 1
                kept.append(record)
            _add_by_model(self._by_model, ended)
            for merge in merges:
                self._merge(merge)
        return kept

    def _merge(self, merge: Merge) -> None:
        for attempt in merge:
            model = model_of(attempt)
            key = model if model in self._by_model else _OTHER_MODELS
            self._by_model[key] = _without(self._by_model[key], total([attempt]))
            if not self._by_model[key].attempts:
                del self._by_model[key]
        _add_by_model(self._by_model, [merged(*merge)])
        if asker := self._attempts.get(merge.asker.id):
            fetched = self._attempts.get(merge.fetched.id) or merge.fetched
            self._attempts.remove(fetched.id)
            self._attempts.put(asker.id, merged(asker, fetched), is_new=False)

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


def _without(totals: Totals, part: Totals) -> Totals:
    """Take out a part that was added earlier."""
    tokens = zip(astuple(totals.usage), astuple(part.usage), strict=True)
    sums = {
        name: (getattr(totals, name) or zero) - (getattr(part, name) or 0) for name, zero in ZEROS.items()
    }
    return summed(Usage(*(whole and whole - (taken or 0) for whole, taken in tokens)), sums)


def _add_by_model(totals: dict[str | None, Totals], attempts: Iterable[Attempt]) -> None:
    for model, group in grouped(attempts, model_of).items():
        key = model if model in totals or len(totals) < _MAX_MODELS else _OTHER_MODELS
        totals[key] = totals[key] + total(group) if key in totals else total(group)
