"""Lets our own providers deliver where no thread can start, as in every exit callback of Python 3.12."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from everycall._runtime import native
from everycall._runtime.threads import spawn

_BATCH = 512


class Closer:
    """Runs `shut_down` when asked, on a thread that starts now, or on the asker's if none can."""

    def __init__(self, shut_down: Callable[[], object]) -> None:
        self._shut_down, self._asked = shut_down, native.Latch()
        self._thread: native.Thread | None = None
        with suppress(RuntimeError):
            self._thread = spawn("otel", self._stand_by)

    def _stand_by(self) -> None:
        self._asked.wait()
        self._shut_down()

    def begin(self) -> None:
        self._asked.open()

    def wait(self, timeout: float) -> None:
        if self._thread is None:
            self._shut_down()
        else:
            self._thread.join(timeout)


class HeldSpans(SpanProcessor):
    """Sends full batches, and the rest at shutdown, on the calling thread."""

    def __init__(self, exporter: Any) -> None:
        self._exporter = exporter
        self._held: list[ReadableSpan] = []

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            self._held.append(span)
        if len(self._held) >= _BATCH:
            self._send()

    def shutdown(self) -> None:
        self._send()
        self._exporter.shutdown()

    def _send(self) -> None:
        batch, self._held = self._held, []
        if batch:
            self._exporter.export(batch)


def impatient(exporter_class: Callable[..., Any], timeout: float) -> Any:
    """An exporter that gives up after `timeout` seconds, if it has such a setting."""
    has_timeout = "timeout" in inspect.signature(exporter_class).parameters
    return exporter_class(timeout=timeout) if has_timeout else exporter_class()
