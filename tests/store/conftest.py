import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture(params=["sqlite", "postgres"])
def where(request):
    """A place with no store yet, of each kind."""
    return request.getfixturevalue("path" if request.param == "sqlite" else "postgres_url")
