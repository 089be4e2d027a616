"""Metrics of calls. Times are a call's, retries included; tokens go to the model that used them."""

from collections.abc import Sequence

from opentelemetry.metrics import Histogram, Meter

from everycall._records.attempts import SPEND_SOURCES, Attempt
from everycall.otel import _attributes as attributes

_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4.0**power for power in range(14)]


class Instruments:
    def __init__(self, meter: Meter) -> None:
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

    def measure(self, attempts: Sequence[Attempt]) -> None:
        first, last = attempts[0], attempts[-1]
        embeds = attributes.operation(last) == "embeddings"
        labels = attributes.of_model(last)
        if (waited := attributes.first_chunk_s(attempts)) is not None:
            self._first_chunk.record(max(waited, 0.0), labels)
        if error_type := attributes.error_type(last):
            labels = labels | {"error.type": error_type}
        took = max(last.started_at - first.started_at, 0.0) + (last.duration_s or 0.0)
        if last.late_reply != "fetched":  # How long the provider took over such a reply is not known.
            (self._embedding_duration if embeds else self._duration).record(took, labels)

        for attempt in attempts:
            if attempt.usage is None or attempt.source not in SPEND_SOURCES:
                continue
            labels = attributes.of_model(attempt)
            for name, count in attributes.counts(attempt.usage).items():
                if embeds and name == "input_tokens":
                    self._embedding_tokens.record(count, labels)
                elif not embeds and count > 0:
                    self._usage[name].add(count, labels | {"gen_ai.token.modality": "unknown"})
