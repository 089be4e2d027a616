"""Reading genai-prices' list without importing it."""

import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest
from genai_prices import data, data_snapshot, types

from everycall._prices import Prices, price_file
from everycall._wire.parsed import Request

SOURCE = Path(data.__file__).read_bytes()


def ids(providers):
    return {provider.id: [model.id for model in provider.models] for provider in providers}


def test_whole_list_is_read(monkeypatch):
    """Every provider and model is found in the file, with no help from the import."""
    monkeypatch.delattr(price_file, "_imported_providers")
    assert ids(price_file.read_providers(SOURCE.replace(b"\n", b"\r\n"))) == ids(data.providers)


@pytest.mark.parametrize(
    "source",
    [b"", SOURCE.replace(b"models=[", b"models=\t["), SOURCE.replace(b"ModelPrice(", b"NewPrice(")],
    ids=["empty", "another layout", "a new type"],
)
def test_unexpected_file(source, monkeypatch):
    """A file that cannot be read this way is imported instead."""
    monkeypatch.setattr(price_file, "_source", lambda: source)
    assert ids(price_file.bundled_providers.__wrapped__()[:1]) == ids(data.providers[:1])


def test_custom_snapshot():
    """A snapshot that the program installs, as `UpdatePrices` does, is used."""
    price = types.ModelPrice(input_mtok=Decimal(7), output_mtok=Decimal(9))
    model = types.ModelInfo(id="fresh", match=types.ClauseEquals("fresh"), prices=price)
    provider = replace(data.providers[0], models=[model])
    data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot([provider], from_auto_update=True))
    try:
        rates = Prices().rates(Request(api="manual", provider=provider.id, model="fresh"), 0)
    finally:
        data_snapshot.set_custom_snapshot(None)
    assert (rates.input, rates.output) == (7, 9)


def test_nothing_heavy_is_imported():
    """Opening a recording does not read the list, and pricing imports neither it nor what it needs."""
    code = """if True:
        import sys, everycall
        from everycall._prices import price_file
        with everycall.record() as run:
            assert price_file.bundled_providers.cache_info().misses == 0
            with everycall.attempt(model="gpt-4o") as attempt:
                attempt.report(usage=everycall.Usage(1000, 200))
        assert run.attempts[0].cost_source == "list"
        assert not {"genai_prices", "pydantic", "httpx2"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], check=True)
