"""Chooses each signal's provider: the one given, else the application's global one, else our own.

The choice is made anew for each span, since under `everycall run` the exporter exists before the
application has set anything up.
"""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from everycall._runtime.context import current_context
from everycall._runtime.dropped import DROPPED
from everycall._runtime.guard import fault
from everycall._runtime.patches import patch
from everycall.otel import _environment as environment
from everycall.otel._environment import ExporterClass, Signal
from everycall.otel._metrics import Instruments

SCOPE = "everycall"


class Providers:
    """Not for use by two threads at once."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
        content: bool,
        before_shutdown: Callable[[], None],
    ) -> None:
        for name, given, method in (
            ("tracer_provider", tracer_provider, "get_tracer"),
            ("meter_provider", meter_provider, "get_meter"),
        ):
            if given is not None and not hasattr(given, method):
                raise TypeError(
                    f"`{name}` takes a provider, which has `{method}`, not a {type(given).__name__}."
                )
        self._given: dict[Signal, object] = {"TRACES": tracer_provider, "METRICS": meter_provider}
        self._content = content
        self._before_shutdown = weakref.WeakMethod(before_shutdown)
        # Now, so that a bad variable raises on entry, and the slow imports do not fall in the bounded exit.
        self._exporters = {
            signal: environment.exporters(signal) if self._needs_own(signal) else [] for signal in self._given
        }
        # Finding the resource takes a thread pool, which an exiting interpreter no longer allows.
        self._resource = Resource.create() if any(self._exporters.values()) else Resource.get_empty()
        self._patches = ExitStack()
        weakref.finalize(self, self._patches.close).atexit = False
        self._watching = False
        self._reset()
        self._watch_shutdown()

    def _reset(self) -> None:
        self._own = environment.OwnProviders(self._resource, self._content)
        self._built: dict[Signal, Any] = {}
        self._tracer: tuple[object, trace.Tracer] | None = None
        self._instruments: tuple[object, Instruments] | None = None
        self._dropped_before = DROPPED.total()

    def after_fork(self) -> None:
        self._resource = environment.in_forked_child(self._resource)
        self._reset()

    def release(self) -> Callable[[], None]:
        """Undo everything. The function returned shuts our own providers down, and may wait."""
        own = self._own
        self._reset()
        self._patches.close()
        self._watching = False
        return own.close

    def tracer(self) -> trace.Tracer:
        provider = self._provider("TRACES", self._own.tracer_provider)
        if self._tracer is None or self._tracer[0] is not provider:
            self._watch_shutdown()
            self._tracer = provider, provider.get_tracer(SCOPE) if provider else trace.NoOpTracer()
        return self._tracer[1]

    def instruments(self) -> Instruments:
        provider = self._provider("METRICS", self._own.meter_provider)
        if self._instruments is None or self._instruments[0] is not provider:
            meter = provider.get_meter(SCOPE) if provider else metrics.NoOpMeter(SCOPE)
            self._instruments = provider, Instruments(meter, self._dropped_before)
        return self._instruments[1]

    def _provider(self, signal: Signal, build: Callable[[list[ExporterClass]], object]) -> Any:
        if (provider := self._application_provider(signal)) is not None:
            return provider
        if signal not in self._built:
            factories = self._exporters[signal] if self._needs_own(signal) else []
            self._built[signal] = build(factories) if factories else None
        return self._built[signal]

    def _application_provider(self, signal: Signal) -> object | None:
        if self._given[signal] is not None:
            return self._given[signal]
        found = trace.get_tracer_provider() if signal == "TRACES" else metrics.get_meter_provider()
        # The API's stand-in for a meter provider that is not yet set has no public name.
        return None if type(found).__name__ in ("ProxyTracerProvider", "_ProxyMeterProvider") else found

    def _needs_own(self, signal: Signal) -> bool:
        """The default endpoint is used only if nothing at all says where either signal goes."""
        if self._application_provider(signal) is not None:
            return False
        return environment.is_directed(signal) or not any(
            self._application_provider(each) or environment.is_directed(each) for each in self._given
        )

    def _watch_shutdown(self) -> None:
        """Make the application's `shutdown()` wait for our records, which come a moment after the fact."""
        if self._watching or self._given["TRACES"] is not None:
            return
        self._watching = True
        before_shutdown = self._before_shutdown

        def drain_first(wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            try:
                if not current_context().muted and (send := before_shutdown()):
                    for listener in current_context().listeners():
                        listener.flush()
                    send()
            except Exception:
                fault("sending spans before the application's provider shuts down")
            return wrapped(*args, **kwargs)

        for provider in (TracerProvider, MeterProvider):
            self._patches.enter_context(patch(provider, "shutdown", drain_first))
