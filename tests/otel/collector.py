"""An OTLP/HTTP collector on loopback: the scripted provider takes the requests, and protobuf decodes them."""

from types import SimpleNamespace

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.provider import Raw


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )


def _fields(message):
    return {pair.key: _value(pair.value) for pair in message.attributes}


class Collector:
    def __init__(self, server):
        self.server = server
        server.default = Raw(b"", content_type="application/x-protobuf")

    def _bodies(self, path):
        return [request.body for request in self.server.requests if request.path == path]

    @property
    def spans(self):
        """In start order, and a parent before a child that starts with it."""
        found = [
            SimpleNamespace(
                name=span.name,
                id=span.span_id.hex(),
                trace=span.trace_id.hex(),
                parent=span.parent_span_id.hex() or None,
                start=span.start_time_unix_nano / 1e9,
                end=span.end_time_unix_nano / 1e9,
                failed=span.status.code == span.status.STATUS_CODE_ERROR,
                message=span.status.message,
                attributes=_fields(span),
                dropped=span.dropped_attributes_count,
                events=[(event.name, _fields(event)) for event in span.events],
                links=[link.span_id.hex() for link in span.links],
                resource=_fields(resource.resource),
            )
            for body in self._bodies("/v1/traces")
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        return sorted(found, key=lambda span: (span.start, span.name == "attempt"))

    def named(self, prefix):
        return [span for span in self.spans if span.name.startswith(prefix)]

    def tree(self):
        """Each span's name after those of its ancestors."""
        by_id = {span.id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent])} > {span.name}" if span.parent else span.name

        return [path(span) for span in by_id.values()]

    def summed(self, name):
        return sum(span.attributes.get(name, 0) for span in self.spans)

    def points(self, name):
        """A metric's attributes and sum, for each data point that was sent."""
        return [
            (_fields(point), point.sum if metric.HasField("histogram") else point.as_int)
            for body in self._bodies("/v1/metrics")
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == f"gen_ai.client.{name}"
            for point in (metric.histogram.data_points or metric.sum.data_points)
        ]
