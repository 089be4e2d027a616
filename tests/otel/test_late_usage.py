"""Usage that is fetched later reaches spans and metrics once."""

import everycall
from everycall.otel import Exporter
from tests.late.samples import plain, response


def test_a_background_response_counts_once(provider, ask, collector):
    provider.script(plain(response("queued")), *[plain(response("completed", (11, 7)))] * 2)
    with everycall.record(observers=[Exporter()]):
        ask.client.responses.create(model="gpt-4o", input="Think", background=True)
        for _ in range(2):
            ask.client.responses.retrieve("resp_1")
    assert collector.summed("gen_ai.usage.input_tokens") == 11
    assert [count for _, count in collector.points("inference.usage.input_tokens")] == [11]
    assert len(collector.points("inference.duration")) == 1
