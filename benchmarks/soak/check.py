"""Compares a store with the server's log.

Both are read once, merged by time, and a request is let go as soon as its two sides have met. So only those
that are in flight are held, beside eight bytes for each call.
"""

import heapq
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import attrgetter

import msgspec
from msgspec.structs import asdict

from benchmarks.soak.plan import MAX_TOKENS, cap_usd, cost_usd
from benchmarks.soak.server import Entry, digest

_ROUNDING = 1e-9
_DEAREST_USD = cost_usd("big", 20, MAX_TOKENS)
"""What one request under a budget can cost, or be estimated at."""


class Recorded(Entry, kw_only=True):
    outcome: str
    call_id: str


@dataclass
class Billed:
    """What the log says of one budget's requests."""

    usd: float = 0.0
    calls: int = 0
    broken: int = 0
    """Those without usage or an error status, for which a budget charges an estimate."""


def _recorded(attempt):
    messages, usage = attempt.messages, attempt.usage
    call, *numbered = map(int, messages[-1]["content"].split())
    return numbered, Recorded(
        at=attempt.started_at,
        call=call,
        attempt=attempt.retry_count,
        session=attempt.session_id,
        leg=attempt.leg,
        model=attempt.model,
        streaming=attempt.streaming,
        request_bytes=attempt.request_bytes,
        messages_digest=digest(messages),
        is_ok=attempt.outcome == "ok",
        status=attempt.status,
        request_id=attempt.provider_request_id,
        text=attempt.text or "",
        usage=usage and (usage.input_tokens, usage.output_tokens),
        micro_usd=round(attempt.cost_usd * 1e6, 3) if attempt.cost_usd else None,
        outcome=attempt.outcome,
        call_id=attempt.call_id,
    )


class Comparison:
    """`differences` has a line for each way in which the store or a budget differs from the log."""

    def __init__(self, plan, calls):
        self._plan, self._call_ids = plan, array("q", bytes(8 * calls))
        self._billed = defaultdict(Billed)
        self.counts, self.differences = Counter(), []

    def compare_attempts(self, store, log_path):
        waiting = {Entry: {}, Recorded: {}}
        for entry in heapq.merge(self._logged(log_path), self._stored(store), key=attrgetter("at")):
            key, is_record = (entry.call, entry.attempt), isinstance(entry, Recorded)
            if other := waiting[Entry if is_record else Recorded].pop(key, None):
                self._compare(*((entry, other) if is_record else (other, entry)))
            elif waiting[type(entry)].setdefault(key, entry) is not entry:
                self.differences.append(f"twice: {entry}")
        self.differences += [f"not recorded: {entry}" for entry in waiting[Entry].values()]
        for record in waiting[Recorded].values():
            if self._is_doomed(record.call):
                self.counts["never sent"] += 1
            else:
                self.differences.append(f"not served: {record}")
        self._check_call_ids()

    def _logged(self, path):
        with open(path, "rb") as log:
            for entry in map(msgspec.json.Decoder(Entry).decode, log):
                self.counts["requests"] += 1
                self.counts["failed requests"] += not entry.is_ok
                if name := self._plan.budget_name(entry.call):
                    billed = self._billed[name]
                    billed.usd, billed.calls = billed.usd + (entry.micro_usd or 0) / 1e6, billed.calls + 1
                    billed.broken += not entry.is_ok and entry.status in (None, 200)
                yield entry

    def _stored(self, store):
        """Refused attempts are only counted, so one that reached the server is left over as not recorded."""
        for numbered, record in map(_recorded, store.attempts()):
            kind, call_id = self._plan.kind(record.call), hash(record.call_id)
            self.counts["attempts"] += 1
            self.counts["streams"] += record.streaming
            self.counts["with a history"] += kind.has_history
            self.counts[f"by {kind.way.partition('-')[0]}"] += 1
            if self._call_ids[record.call] not in (0, call_id):
                self.differences.append(f"a second call id: {record}")
            self._call_ids[record.call] = call_id
            if self._is_doomed(record.call):
                # Its deadline may pass before it is sent, so that a later request overtakes it.
                record.attempt = numbered[0]
            if record.outcome == "refused":
                self.counts["refused"] += 1
            else:
                yield record

    def _is_doomed(self, call):
        return self._plan.kind(call).way == "sdk-doomed"

    def _compare(self, record, served):
        # A record has what the caller read, and a client may raise ahead of the last bytes of a broken reply.
        if self._plan.fate(served.call, served.attempt) == "reset" and served.text.startswith(record.text):
            record.text = served.text
        fields = [
            name for name, value in asdict(served).items() if name != "at" and value != getattr(record, name)
        ]
        if record.outcome not in ("ok", "error", "cancelled" if self._is_doomed(record.call) else "error"):
            fields.append("outcome")
        if fields:
            self.differences.append(f"{', '.join(fields)}: {record} against {served}")

    def _check_call_ids(self):
        missing = [call for call, found in enumerate(self._call_ids) if not found]
        self.differences += [f"call {call} has no record" for call in missing if not self._is_doomed(call)]
        if len(set(self._call_ids) - {0}) != len(self._call_ids) - len(missing):
            self.differences.append("two calls have one call id")

    def compare_budgets(self, spends, refused_calls):
        """Call this after `compare_attempts`."""
        for name in spends.keys() | self._billed.keys():
            (usd, calls), billed = spends.get(name, (0, 0)), self._billed[name]
            self.counts["budgets"] += 1
            self.counts["budgets known exactly"] += not billed.broken
            is_right = -_ROUNDING < usd - billed.usd < billed.broken * _DEAREST_USD + _ROUNDING
            if calls != billed.calls or not is_right or usd > cap_usd(name) + _DEAREST_USD:
                self.differences.append(f"the budget {name!r} has ${usd} in {calls} calls, against {billed}")
        if refused_calls != self.counts["refused"]:
            self.differences.append(
                f"{refused_calls} calls were refused, and {self.counts['refused']} attempts"
            )

    def compare_events(self, store):
        """Each request that a `Fallback` began has ended. Returns the count of each event."""
        events = Counter(event.name for event in store.fallback_events())
        if events["request"] != events["success"] + events["error"] + events["cancel"]:
            self.differences.append(f"requests and endings differ: {events}")
        return events
