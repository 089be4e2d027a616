"""Providers of our own, built from the standard `OTEL_*` variables, that know what they failed to deliver."""

import math
import os
import uuid
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any, Literal

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from everycall._runtime import native
from everycall._runtime.guard import log
from everycall.otel._exiting import Closer, HeldSpans, impatient

# A recording waits 2 s for its observers, and the report of a loss must come within that.
CLOSE_S = 1.5
# The SDK's 2,048 is less than one burst of the records that an observer's queue may hold.
QUEUED_SPANS = 16_384

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

Signal = Literal["TRACES", "METRICS"]
"""Spelt as in the names of the variables."""
ExporterClass = Callable[[], Any]


def _setting(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def is_directed(signal: Signal) -> bool:
    """Whether any variable says where `signal` should go."""
    endpoints = f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
    return bool(_setting(f"OTEL_{signal}_EXPORTER", *endpoints))


def exporters(signal: Signal) -> list[ExporterClass]:
    """The exporters that the variables ask for. Raises `ValueError` for one that is not installed."""
    if _setting("OTEL_SDK_DISABLED").lower() == "true":
        return []
    variable = f"OTEL_{signal}_EXPORTER"
    offered = entry_points(group=f"opentelemetry_{signal.lower()}_exporter")
    found = []
    for name in dict.fromkeys(map(str.strip, (_setting(variable).lower() or "otlp").split(","))):
        if name in ("none", ""):
            continue
        if name == "otlp":
            names = f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
            protocol = _setting(*names).lower() or "http/protobuf"
            if protocol not in _PROTOCOLS:
                raise ValueError(
                    f"OpenTelemetry for Python has no OTLP protocol {protocol!r}. "
                    f"Set {names[1]} to {' or '.join(_PROTOCOLS)}."
                )
            name = _PROTOCOLS[protocol]
            if name not in offered.names:
                package = f"opentelemetry-exporter-{name.replace('_', '-')}"
                raise ValueError(f"OTLP over {protocol} needs one more package: pip install {package}")
        if name not in offered.names or not hasattr(factory := offered[name].load(), "export"):
            raise ValueError(
                f"{variable} names {name!r}, which is not an installed push exporter. "
                "Choose otlp, console or none, or pass a provider of your own."
            )
        found.append(factory)
    return found


def in_forked_child(resource: Resource) -> Resource:
    """Two processes under one instance id would overwrite each other's sums."""
    name = "service.instance.id"
    if name in _setting("OTEL_RESOURCE_ATTRIBUTES"):
        return resource
    return resource.merge(Resource({name: str(uuid.uuid4())}))


class _Delivery:
    """Counts the spans that an exporter delivered. While `pending`, its last batch is undelivered."""

    def __init__(self, exporter: Any) -> None:
        self.spans = 0
        self.pending = False
        self._pid = os.getpid()
        self._export, exporter.export = exporter.export, self._watched

    def _watched(self, batch: Any, *args: Any, **kwargs: Any) -> Any:
        if self._pid != os.getpid():
            return None  # The SDK restarts its threads after a fork, and would send the parent's sums again.
        self.pending = True
        result = self._export(batch, *args, **kwargs)
        if result.name == "SUCCESS":
            self.pending = False
            self.spans += len(batch) if isinstance(batch, Sequence) else 0
        return result


class _SpanCount(SpanProcessor):
    ended = 0

    def on_end(self, span: ReadableSpan) -> None:
        self.ended += span.context.trace_flags.sampled


class OwnProviders:
    """Each provider is built when it is first asked for, which may be after the last thread could start."""

    def __init__(self, resource: Resource, content: bool) -> None:
        self._resource = resource
        self._queue_size = None if content or _setting("OTEL_BSP_MAX_QUEUE_SIZE") else QUEUED_SPANS
        self._count = _SpanCount()
        self._spans: list[_Delivery] = []
        self._metrics: list[_Delivery] = []
        self._closers: list[Closer] = []

    def tracer_provider(self, factories: list[ExporterClass]) -> TracerProvider:
        provider = TracerProvider(resource=self._resource, shutdown_on_exit=False)
        provider.add_span_processor(self._count)
        for factory in factories:
            exporter = factory()
            try:
                processor: SpanProcessor = BatchSpanProcessor(exporter, max_queue_size=self._queue_size)
            except RuntimeError:
                processor = HeldSpans(exporter := impatient(factory, CLOSE_S))
            self._spans.append(_Delivery(exporter))
            provider.add_span_processor(processor)
        self._closers.append(Closer(provider.shutdown))
        return provider

    def meter_provider(self, factories: list[ExporterClass]) -> MeterProvider:
        readers, without_threads = [], []
        for factory in factories:
            exporter = factory()
            try:
                reader = PeriodicExportingMetricReader(exporter)
            except RuntimeError:
                exporter = impatient(factory, CLOSE_S)
                without_threads.append(reader := PeriodicExportingMetricReader(exporter, math.inf))
            self._metrics.append(_Delivery(exporter))
            readers.append(reader)
        provider = MeterProvider(readers, self._resource, shutdown_on_exit=False)

        def shut_down() -> None:
            for reader in without_threads:
                reader.collect()  # The others' threads do this as they end.
            provider.shutdown()

        self._closers.append(Closer(shut_down))
        return provider

    def close(self) -> None:
        """The SDK's own shutdown can take half a minute, so it runs on threads that we need not wait for."""
        deadline = native.monotonic() + CLOSE_S
        for closer in self._closers:
            closer.begin()
        for closer in self._closers:
            closer.wait(max(deadline - native.monotonic(), 0.0))
        ended = self._count.ended
        losses = [f"{ended - each.spans} of {ended} spans" for each in self._spans if ended > each.spans]
        losses += ["the latest metrics" for delivery in self._metrics if delivery.pending]
        if losses:
            log.warning(
                "everycall lost %s: the OpenTelemetry collector refused them or did not answer in time. "
                "Check OTEL_EXPORTER_OTLP_ENDPOINT. "
                "For a back end that takes no metrics, set OTEL_METRICS_EXPORTER=none.",
                " and ".join(losses),
            )
