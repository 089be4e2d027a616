"""Keeps every test on loopback, and turns everycall's swallowed internal errors into failures."""

import asyncio
import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from everycall._runtime import guard

pytest_plugins = ["pytester", "tests.support.fixtures", "tests.support.missing", "tests.support.postgres"]

OFFLINE = {
    "AWS_ACCESS_KEY_ID": "AKIAEVERYCALLTEST000",
    "AWS_SECRET_ACCESS_KEY": "everycall-test-secret-access-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "NO_GCE_CHECK": "true",
    "NO_PROXY": "*",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
USERS_OWN = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_", "OTEL_", "EVERYCALL_")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--uvloop", action="store_true", help="run the tests' event loops on uvloop")


def pytest_configure(config):
    # Before collection, since some SDKs read these when they are imported.
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    for name in [name for name in os.environ if name.startswith(USERS_OWN)]:
        environment.delenv(name)
    for name, value in OFFLINE.items():
        environment.setenv(name, value)
    if config.getoption("uvloop"):
        try:
            import uvloop
        except ImportError:
            raise pytest.UsageError("--uvloop needs uvloop: pip install uvloop") from None
        # Unlike pytest-asyncio's hook, this also reaches the tests that call `asyncio.run`.
        for module in (asyncio, asyncio.events):
            environment.setattr(module, "new_event_loop", uvloop.new_event_loop)


def pytest_collection_finish():
    """Every framework is imported by now, and would make each garbage collection take a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_internal_faults(tmp_path_factory, monkeypatch):
    """Fails the test if everycall swallowed an error of its own, here or in a child process."""
    child_faults = tmp_path_factory.getbasetemp() / "faults.log"
    monkeypatch.setenv("EVERYCALL_FAULT_LOG", str(child_faults))
    with guard.strict() as faults:
        yield
    if child_faults.exists():
        faults.append(child_faults.read_text())
        child_faults.unlink()
    assert not faults, "\n".join(faults)
