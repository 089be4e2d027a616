"""OpenTelemetry spans and metrics from a recording. docs/reference/opentelemetry.md lists what is sent."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.steps import Step
from everycall._runtime import native

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from everycall.otel._spans import Spans

__all__ = ["Exporter"]


class Exporter:
    """An observer that turns steps, calls, attempts and fallback events into spans and metrics.

    Without a provider it uses the application's global one if that is configured, and otherwise one of its
    own, built from the `OTEL_*` variables. It never sets a global provider, and shuts down only its own.
    `content=True` adds messages, replies, tool schemas and error text. One exporter may serve any number
    of recordings, at once or in turn.
    """

    def __init__(
        self,
        tracer_provider: "TracerProvider | None" = None,
        meter_provider: "MeterProvider | None" = None,
        content: bool = False,
    ) -> None:
        try:
            from everycall.otel._providers import Providers
            from everycall.otel._spans import Spans
        except ImportError as error:
            raise ImportError(
                f"Exporting needs OpenTelemetry ({error}). Install it: pip install 'everycall[otel]'"
            ) from None
        if not isinstance(content, bool):
            raise TypeError(f"`content` takes True or False, not {content!r}.")
        self._providers = Providers(
            tracer_provider, meter_provider, content, before_shutdown=self._send_ended
        )
        self._spans = Spans(self._providers, content)
        self._lock = native.RLock()
        # `close` does not say which recording has ended, but each recording calls from a thread of its own.
        self._seen = threading.local()
        self._pid = os.getpid()

    @contextmanager
    def _locked_spans(self, *run_ids: str | None) -> "Iterator[Spans]":
        """Also notes the runs that this thread has served, for `close`, and starts afresh after a fork."""
        if self._pid != os.getpid():
            self._lock, self._pid = native.RLock(), os.getpid()
            self._providers.after_fork()
            self._spans.after_fork()
        with self._lock:
            vars(self._seen).setdefault("runs", set()).update(run_ids)
            yield self._spans

    def pre_step(self, step: Step) -> None:
        with self._locked_spans(step.run_id) as spans:
            spans.start_step(step)

    def post_step(self, step: Step) -> None:
        with self._locked_spans(step.run_id) as spans:
            spans.end_step(step)

    def pre_attempt(self, attempt: Attempt) -> None:
        with self._locked_spans(attempt.run_id) as spans:
            spans.start_attempt(attempt)

    def post_attempt(self, attempt: Attempt) -> None:
        with self._locked_spans(attempt.run_id) as spans:
            spans.end_attempt(attempt)

    def on_fallback(self, event: FallbackEvent) -> None:
        with self._locked_spans(event.run_id) as spans:
            spans.add_event(event)

    def close(self) -> None:
        """Send what is still held. Waits at most 1.5 s for a collector, and logs what did not reach it."""
        with self._locked_spans() as spans:
            if runs := vars(self._seen).pop("runs"):
                spans.end_runs(runs)
            else:
                spans.send_ended_calls()
            if spans.busy:
                return
            finish = self._providers.release()
        finish()

    def _send_ended(self) -> None:
        with self._locked_spans() as spans:
            spans.send_ended_calls()
