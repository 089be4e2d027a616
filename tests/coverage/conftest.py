"""A small project on disk, and ways to measure it: from records, and under a real pytest."""

import json
import sys
import textwrap

import pytest

from everycall._coverage.measure import Meter
from everycall._coverage.rules import load_rules
from everycall._coverage.settings import load_settings

# Loading every installed plugin would cost seconds a run.
PLUGIN = ("--disable-plugin-autoload", "-p", "everycall")


class Project:
    def __init__(self, pytester):
        self.pytester, self.root = pytester, pytester.path

    def write(self, files=(), /, **modules):
        """`files` maps paths to text or bytes; a keyword is a Python module."""
        for name, content in {
            **dict(files),
            **{f"{name}.py": text for name, text in modules.items()},
        }.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        return self

    def settings(self, **given):
        return load_settings(
            self.root, {name.replace("_", "-"): each for name, each in given.items()}, self.root
        )

    def measure(self, *records, **given):
        settings = self.settings(**given)
        meter = Meter(settings, load_rules(settings))
        meter.read(records)
        return meter.report()

    def covered(self, *records, kind=None, **given):
        """Whether each item is covered, by its label, which must be unique."""
        items = [item for item in self.measure(*records, **given).items if kind in (None, item.kind)]
        found = {item.label: item.covered for item in items}
        assert len(found) == len(items), [item.label for item in items]
        return found

    def pytest(self, *arguments):
        return self.pytester.runpytest_subprocess(*PLUGIN, "-p", "no:cacheprovider", *arguments)

    def pytest_report(self, *arguments, status=0):
        result = self.pytest("--agent-cov", "--agent-cov-json=report.json", *arguments)
        assert result.ret == status, result.stdout.str() + result.stderr.str()
        return self.last_report()

    def last_report(self):
        return json.loads((self.root / "report.json").read_text())


@pytest.fixture
def project(pytester, monkeypatch, tmp_path_factory):
    if sys.dont_write_bytecode:
        # Each pytest run would otherwise compile pytest, everycall and an SDK from source.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    monkeypatch.delenv("CI", raising=False)
    return Project(pytester)


@pytest.fixture
def served(project, provider, monkeypatch):
    """A project whose SDKs talk to a scripted provider."""
    for sdk, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{sdk}_BASE_URL", provider.url + path)
        monkeypatch.setenv(f"{sdk}_API_KEY", "key")
    return project
