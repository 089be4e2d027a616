"""Metrics: the conventions' own, of calls, and ours, to alert on.

Times are a call's, retries included; tokens and cost go to the model that used them. A call is measured when
it is over, but ours are counted as each attempt ends, so that an alert need not wait for the retries.
"""

from collections import defaultdict
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from opentelemetry.metrics import Counter, Histogram, Meter, Observation

from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall._records.events import DegradeEvent, FallbackEvent
from everycall._records.totals import total
from everycall._runtime.dropped import DROPPED
from everycall.otel import _attributes as attributes

MAX_VALUES = 100
"""Of one attribute. A model's name or an error's type may come from outside, and each makes a new series."""

_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4.0**power for power in range(14)]
_ENDS_OF_A_REQUEST = ("success", "error", "reject", "cancel")
_OF_AN_ALERT = ("gen_ai.provider.name", "gen_ai.request.model")

_values_sent: WeakKeyDictionary[Meter, dict[str, set[object]]] = WeakKeyDictionary()
"""By meter, since the application's outlives any one recording."""


class Instruments:
    def __init__(self, meter: Meter, dropped_before: int) -> None:
        """`dropped_before` is the number of the process's losses that are not to be reported."""

        def counter(name: str, unit: str, description: str) -> Counter:
            return meter.create_counter(f"everycall.{name}", unit, description)

        def histogram(name: str, unit: str, description: str) -> Histogram:
            return meter.create_histogram(
                f"gen_ai.client.{name}",
                unit,
                description,
                explicit_bucket_boundaries_advisory=_SECONDS if unit == "s" else _TOKENS,
            )

        self._duration = histogram("inference.duration", "s", "Length of a call, retries included.")
        self._first_chunk = histogram(
            "inference.time_to_first_chunk", "s", "Wait for a stream's first chunk."
        )
        self._embedding_duration = histogram("operation.duration", "s", "Length of an embeddings call.")
        self._embedding_tokens = histogram("embeddings.operation.input_tokens", "{token}", "Tokens embedded.")
        self._usage = {
            name: meter.create_counter(f"gen_ai.client.inference.usage.{name}", "{token}", "Tokens used.")
            for name in attributes.USAGE.values()
        }
        self._cost = counter("cost", "{USD}", "The known cost of attempts.")
        self._attempts = counter("attempts", "{attempt}", "Attempts that have ended.")
        self._failed = counter("attempts.failed", "{attempt}", "Attempts that ended in an error.")
        self._refused = counter("attempts.refused", "{attempt}", "Attempts that a budget refused.")
        self._unpriced = counter("attempts.unpriced", "{attempt}", "Attempts whose cost is not wholly known.")
        self._retries = counter("retries", "{attempt}", "Attempts after the first of their call.")
        self._leg_requests = counter(
            "fallback.leg.requests", "{request}", "A leg's requests that have ended."
        )
        self._leg_health = meter.create_gauge("everycall.fallback.leg.healthy", "", "1 if up, and 0 if down.")
        meter.create_observable_counter(
            "everycall.records.dropped",
            [lambda _: [Observation(DROPPED.total() - dropped_before)]],
            "{record}",
            "Records that this process has lost.",
        )
        self._values = _values_sent.setdefault(meter, defaultdict(set))

    def _bounded(self, labels: attributes.Attributes) -> attributes.Attributes:
        """Past its bound, an attribute's new values are all `_OTHER`, or left out if they are numbers."""
        kept = {}
        for name, value in labels.items():
            if value in (known := self._values[name]) or len(known) < MAX_VALUES:
                known.add(value)
                kept[name] = value
            elif isinstance(value, str):
                kept[name] = "_OTHER"
        return kept

    def count(self, attempt: Attempt) -> None:
        """Zeros are added too: an alert on an increase misses a series that begins with its first failure."""
        model = {name: value for name, value in attributes.of_model(attempt).items() if name in _OF_AN_ALERT}
        labels, share = self._bounded(model | {"everycall.source": attempt.source}), total([attempt])
        ending = {"everycall.outcome": attempt.outcome, "error.type": attributes.error_type(attempt)}
        self._attempts.add(1, labels | self._bounded({name: text for name, text in ending.items() if text}))
        self._cost.add(share.cost_usd or 0.0, labels)
        self._failed.add(share.failed, labels)
        self._refused.add(share.refused, labels)
        self._unpriced.add(int(bool(share.unpriced or share.unknown_usage)), labels)
        self._retries.add(share.attempts - share.calls, labels)

    def count_event(self, event: FallbackEvent) -> None:
        def of_leg(leg: str) -> attributes.Attributes:
            names = {"everycall.fallback": event.fallback, "everycall.leg": leg}
            return self._bounded({name: attributes.encodable(text) for name, text in names.items()})

        if event.name in _ENDS_OF_A_REQUEST:
            self._leg_requests.add(1, of_leg(event.leg) | {"everycall.event": event.name})
        if event.name in ("success", "recover"):
            self._leg_health.set(1, of_leg(event.leg))
        elif isinstance(event, DegradeEvent) and event.cooldown_seconds:
            self._leg_health.set(0, of_leg(event.degrade_from))

    def measure(self, attempts: Sequence[Attempt]) -> None:
        first, last = attempts[0], attempts[-1]
        embeds = attributes.operation(last) == "embeddings"
        labels = self._bounded(attributes.of_model(last))
        if (waited := attributes.first_chunk_s(attempts)) is not None:
            self._first_chunk.record(max(waited, 0.0), labels)
        if error_type := attributes.error_type(last):
            labels = labels | self._bounded({"error.type": error_type})
        took = max(last.started_at - first.started_at, 0.0) + (last.duration_s or 0.0)
        if last.late_reply != "fetched":  # How long the provider took over such a reply is not known.
            (self._embedding_duration if embeds else self._duration).record(took, labels)

        for attempt in attempts:
            if attempt.usage is None or attempt.source not in SPEND_SOURCES:
                continue
            labels = self._bounded(attributes.of_model(attempt))
            for name, count in attributes.counts(attempt.usage).items():
                if embeds and name == "input_tokens":
                    self._embedding_tokens.record(count, labels)
                elif not embeds and count > 0:
                    self._usage[name].add(count, labels | {"gen_ai.token.modality": "unknown"})
