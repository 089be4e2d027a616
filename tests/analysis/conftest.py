import pytest

from tests.analysis.traffic import PROVIDERS, Traffic


@pytest.fixture(params=PROVIDERS, ids=lambda provider: type(provider).__name__)
def traffic(request):
    return Traffic(request.param)
