"""Fixtures that every test may use."""

from contextlib import ExitStack

import pytest

from tests.support.provider import Provider


@pytest.fixture
def make_provider():
    """A function that starts one more scripted provider, which stops when the test ends."""
    with ExitStack() as providers:
        yield lambda port=0: providers.enter_context(Provider(port))


@pytest.fixture
def provider(make_provider):
    """A scripted provider on loopback: see `tests.support.provider`."""
    return make_provider()
