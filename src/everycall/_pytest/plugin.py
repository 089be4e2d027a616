"""The entry point, which every pytest run imports.

So it imports only pytest, and with none of its options, fixtures or markers in use it does nothing.
"""

import importlib.util
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from everycall._recording.recording import Recording

_AGENT_COVER = "agent_cover.plugin"
_SWITCH_OFF = "To use everycall's agent coverage, add `-p no:agent_cover` or uninstall agent-cover."

# agent-cover has these too, and pytest refuses an option that is added twice.
_SHARED: dict[str, dict[str, Any]] = {
    "agent-cov": {
        "action": "store_true",
        "help": "Report which prompts, tools and decisions the tests exercise.",
    },
    "agent-source-dir": {
        "action": "append",
        "metavar": "DIR",
        "help": "Where the agent's source is; may be repeated. Default: the project's root.",
    },
    "agent-cov-json": {"metavar": "FILE", "help": "Write the report as JSON."},
    "agent-cov-xml": {"metavar": "FILE", "help": "Write the report as Cobertura XML."},
    "agent-cov-html": {
        "metavar": "PATH",
        "help": "Write the report as FILE.html, or as index.html in a folder.",
    },
    "agent-cov-verbose": {"action": "store_true", "help": "List the covered items too, with their tests."},
    "prompt-prefixes": {"action": "append", "metavar": "A_,B_", "help": "More starts of prompts' names."},
    "prompt-suffixes": {"action": "append", "metavar": "_A,_B", "help": "More ends of prompts' names."},
}
_FAIL_UNDER, _DELEGATIONS = "agent-cov-fail-under", "agent-cov-delegations"

_SWEEP = "--fault-sweep"
_SWEEP_SETTINGS: dict[str, dict[str, Any]] = {
    "--fault-sweep-json": {"metavar": "FILE", "help": "Write the sweep's results as JSON."},
    "--fault-sweep-fail-on": {
        "metavar": "VERDICT,...",
        "help": "Exit with status 1 on any of these verdicts: raised, wrong, runaway, diverged.",
    },
    "--fault-sweep-call": {
        "type": int,
        "metavar": "N",
        "help": "Fault only each test's Nth call, and show the tracebacks.",
    },
    "--fault-sweep-timeout": {
        "type": float,
        "metavar": "SECONDS",
        "help": "When a rerun has hung. Default: 5 s more than five times the test's own time.",
    },
}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("everycall", "agent coverage, replay and fault sweeps (everycall)")
    group.addoption(
        "--replay-mode",
        choices=("once", "none", "rewrite"),
        help="Replays: record a missing file (once), never record (none), or record anew.",
    )
    group.addoption(
        f"--{_FAIL_UNDER}", metavar="PERCENT", help="Exit with status 1 under this agent coverage."
    )
    group.addoption(
        f"--{_DELEGATIONS}", action="store_true", help="Count handoffs between agents in the total."
    )
    group.addoption(
        _SWEEP,
        nargs="?",
        const="all",
        metavar="FAULT,...",
        help="Rerun each passing test with each fault, or with these, at each of its model calls.",
    )
    for name, attributes in _SWEEP_SETTINGS.items():
        group.addoption(name, **attributes)
    if pluginmanager.is_blocked("agent_cover") or importlib.util.find_spec("agent_cover") is None:
        _add_shared_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    # agent-cover may be installed and yet not load, which shows only now that all plugins have.
    has_more_options = not _agent_cover_is_active(early_config) and _add_shared_options(parser)
    if has_more_options or _SWEEP in args:
        # In `--fault-sweep tests/`, the path is not the option's value.
        args[:] = [f"{_SWEEP}=all" if each == _SWEEP else each for each in args]
        # Until now paths and options' values were mixed up, and conftest files are looked for from the paths.
        early_config.known_args_namespace.file_or_dir = parser.parse_known_args(args).file_or_dir


def _add_shared_options(parser: pytest.Parser) -> bool:
    group = parser.getgroup("everycall")
    if any("--agent-cov" in option.names() for option in group.options):
        return False
    for name, attributes in _SHARED.items():
        group.addoption(f"--{name}", **attributes)
    return True


def _agent_cover_is_active(config: pytest.Config) -> bool:
    return any(getattr(each, "__name__", None) == _AGENT_COVER for each in config.pluginmanager.get_plugins())


def _given(config: pytest.Config) -> dict[str, object]:
    return {
        name: config.getoption(name.replace("-", "_"), None) for name in (*_SHARED, _FAIL_UNDER, _DELEGATIONS)
    }


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "replay(path=None, mode=None, ignore=(), ignore_fields=()): answer model calls from a file.",
    )
    if mode := config.getoption("replay_mode"):
        environment = pytest.MonkeyPatch()
        config.add_cleanup(environment.undo)
        environment.setenv("EVERYCALL_REPLAY_MODE", mode)
    given = _given(config)
    if _agent_cover_is_active(config):
        if given[_FAIL_UNDER] is not None:
            raise pytest.UsageError(
                f"--{_FAIL_UNDER} would check nothing while agent-cover is active. {_SWITCH_OFF}"
            )
    elif given.pop("agent-cov") and not (config.getoption("help") or config.getoption("collectonly")):
        from everycall._pytest.measuring import start

        start(config, given)
    _configure_sweep(config)


def _configure_sweep(config: pytest.Config) -> None:
    if config.getoption(_SWEEP) is None:
        for name in _SWEEP_SETTINGS:
            if config.getoption(name) is not None:
                raise pytest.UsageError(f"{name} does nothing by itself. Add {_SWEEP}.")
    elif not (config.getoption("help") or config.getoption("collectonly")):
        from everycall._pytest.sweep.report import start

        start(config)


def pytest_report_header(config: pytest.Config) -> str | None:
    if _agent_cover_is_active(config):
        return f"everycall: agent-cover is active, and keeps --agent-cov and its options. {_SWITCH_OFF}"
    given = _given(config)
    idle = [] if given["agent-cov"] else [f"--{name}" for name, value in given.items() if value]
    if idle:
        return f"everycall: {', '.join(idle)} {'have' if idle[1:] else 'has'} no effect without --agent-cov."
    return None


@pytest.fixture
def everycall_run(request: pytest.FixtureRequest) -> "Iterator[Recording]":
    """An open `everycall.record()` that sees the whole process for the length of the test."""
    from everycall._recording.recording import record

    # An async test's task, or an application's server thread, need not inherit this context.
    with record(process=True, name=request.node.nodeid) as run:
        yield run


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if (
        call.excinfo
        and call.excinfo.typename == "ReplayMiss"
        and not item.config.getoption("fulltrace", False)
    ):
        from everycall._pytest.misses import shorten

        shorten(call)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("replay") and not item.config.pluginmanager.has_plugin("everycall-replay"):
            from everycall._pytest.replaying import Replays

            item.config.pluginmanager.register(Replays(), "everycall-replay")
