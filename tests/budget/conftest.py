import httpx2
import pytest

from tests.budget.rig import CENT, body, chat_url


@pytest.fixture
def provider(provider):
    provider.default = CENT
    return provider


@pytest.fixture
def http():
    with httpx2.Client(verify=False, timeout=60) as client:
        yield client


@pytest.fixture
def ask(http, provider):
    return lambda **fields: http.post(chat_url(provider), json=body(**fields))


@pytest.fixture
def open_stream(http, provider):
    """Starts a stream, and leaves it unread."""
    return lambda **fields: http.send(
        http.build_request("POST", chat_url(provider), json=body(stream=True, **fields)), stream=True
    )


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(params=["local", "shared"])
def sharing(request, tmp_path):
    """The arguments that make a budget shared, or none."""
    return {"key": "ann", "store": tmp_path / "runs.db"} if request.param == "shared" else {}
