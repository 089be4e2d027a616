"""The metrics to alert on."""

from collections import defaultdict

import pytest

import everycall
from everycall.otel import Exporter
from tests.support.provider import Answer, Failure


@pytest.fixture
def metered():
    """An exporter, and a function that gives each data point of one of our metrics."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.trace import NoOpTracerProvider

    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)

    def read():
        found = defaultdict(list)
        for scope in reader.get_metrics_data().resource_metrics[0].scope_metrics:
            for metric in scope.metrics:
                found[metric.name.removeprefix("everycall.")] += metric.data.data_points
        return found

    return Exporter(NoOpTracerProvider(), provider), read


def summed(points):
    return sum(point.value for point in points)


def test_the_counters_match_the_runs_totals(metered, provider, ask):
    exporter, read = metered
    provider.script(Failure(429, headers={"retry-after-ms": "1"}), Answer(), Answer(usage=None))
    with everycall.record(observers=[exporter]) as run:
        ask(), ask()
        with everycall.budget(calls=0), pytest.raises(Exception, match="refused"):
            ask()
    metrics = read()
    names = [
        "attempts",
        "attempts.failed",
        "retries",
        "attempts.refused",
        "attempts.unpriced",
        "records.dropped",
    ]
    assert [summed(metrics[name]) for name in names] == [4, 1, 1, 1, 1, 0]
    assert summed(metrics["cost"]) == run.totals.cost_usd > 0
    outcomes = {point.attributes["everycall.outcome"]: point.value for point in metrics["attempts"]}
    assert outcomes == {"error": 1, "ok": 2, "refused": 1}


def test_a_leg_reads_0_while_it_is_down(metered, provider, ask):
    exporter, read = metered
    client = ask.client.with_options(max_retries=0)
    legs = [everycall.Leg(client, model="gpt-4o-mini", name=name) for name in ("main", "spare")]
    llm = everycall.Fallback(*legs, max_attempts=1, cooldown_seconds=1e-6)
    provider.script(Failure(503))
    for healthy in ({"main": 0, "spare": 1}, {"main": 1}):
        with everycall.record(observers=[exporter]):
            llm.call(lambda leg: leg.client.chat.completions.create(model=leg.model, messages=[]))
        metrics = read()
        health = {point.attributes["everycall.leg"]: point.value for point in metrics["fallback.leg.healthy"]}
        assert healthy.items() <= health.items()
    assert summed(metrics["fallback.leg.requests"]) == 3


def test_lost_records_are_counted_once_over_several_recordings(metered, ask, tmp_path):
    exporter, read = metered
    (tmp_path / "file").touch()
    lost = 0
    for _ in range(2):
        with everycall.record(tmp_path / "file/runs.db", observers=[exporter]) as run:
            ask()
        lost += run.dropped
        assert summed(read()["records.dropped"]) == lost > 0


def test_an_attribute_takes_only_so_many_values(metered, ask, monkeypatch):
    monkeypatch.setattr("everycall.otel._metrics.MAX_VALUES", 2)
    exporter, read = metered
    for model in "abcda":
        with everycall.record(observers=[exporter]):
            ask(model=model)
    counts = {point.attributes["gen_ai.request.model"]: point.value for point in read()["attempts"]}
    assert counts == {"a": 2, "b": 1, "_OTHER": 2}
