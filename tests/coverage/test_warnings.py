"""The report says what it does not know, and which settings did nothing."""

import json

import pytest
from click.testing import CliRunner

from everycall._cli.coverage import command
from tests.coverage.records import attempt, function

APP = 'A_PROMPT = "Say alpha."\n'


def test_a_project_that_calls_a_model_and_has_no_prompt_is_warned(project):
    """Its total would otherwise reach 100% with the prompts left out. Omitting them all is a choice."""
    project.write(app="def lookup(): ...")
    [warning] = project.measure(attempt("Hi", tools=[function("lookup")])).warnings
    assert warning.startswith("No prompt was found") and "--prompt-suffixes" in warning
    project.write(app=APP)
    assert project.measure(attempt("Hi"), omit=["prompt:*"]).warnings == []


@pytest.mark.parametrize(
    "name", ["agent_cover.yaml", "Agent-Cover.yml", ".agent-cover.yaml", "agentcover.yaml"]
)
def test_a_misnamed_file_of_rules_is_pointed_out(project, name):
    """With the name that would be read."""
    project.write({name: "decisions: []"}, app=APP)
    assert project.measure(attempt()).warnings == [f"{name} is never read. Rename it agent-cover.yaml."]


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ('omit = ["legacy/*"]', "omit = 'legacy/*' matches no file and no item."),
        ('omit = ["tools:A_*"]', "omit = 'tools:A_*' matches no file and no item."),
        ("fail-under = 0.8", "fail-under is a percentage, so 0.8 means 0.8%. For 80%, write 80."),
        ('prompt-suffixes = "_BRIEF"', "prompt-suffixes = '_BRIEF' matches no prompt's name."),
        ('omit = ["old", "prompt:A_*", "tests/*"]\nfail-under = 0\nprompt-prefixes = "A_"', None),
    ],
)
def test_a_setting_that_does_nothing_gets_a_warning(project, setting, warning):
    """And one that does something gets none."""
    files = {"pyproject.toml": f"[tool.everycall]\n{setting}", "src/old/x.py": "", "tests/test_x.py": ""}
    found = project.write(files, app=APP).measure(attempt()).warnings
    assert [each[: len(warning or "")] for each in found] == ([warning] if warning else [])


def test_options_without_agent_cov_are_pointed_out(project):
    """In pytest's header."""
    result = project.write(test_it="def test(): ...").pytest("--agent-cov-json=r.json", "--agent-cov-verbose")
    result.stdout.fnmatch_lines(["everycall: --agent-cov-json, --agent-cov-verbose have no effect without *"])


def test_the_command_lists_the_items_when_there_is_no_store(project):
    """It makes no store, still applies a threshold, and still refuses a store or a run that was named."""
    project.write(app=APP)

    def run(*arguments):
        return CliRunner().invoke(command, arguments)

    result = run()
    assert result.exit_code == 0
    assert result.stdout.splitlines()[:2] == ["Items (1)", "  prompt  A_PROMPT  app.py:1  Say alpha."]
    assert "There is no store" in result.stdout and "Warning" not in result.stdout
    assert [(item["name"], item["covered"]) for item in json.loads(run("--json").stdout)["items"]] == [
        ("A_PROMPT", False)
    ]
    assert run("--fail-under=50").exit_code == 1
    assert not (project.root / ".everycall").exists()
    for arguments in (["--store", "typo.db"], ["abc123"]):
        assert "There is no store" in str(run(*arguments).exception)
