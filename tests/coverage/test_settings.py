import pytest

from everycall._coverage.rules import load_rules
from everycall._runtime.config import SettingsError

RULE = "decisions:\n  - id: a\n    target_field: intent\n    expected_values: [X, Y]\n"


def test_settings_come_from_the_table_under_either_spelling(project):
    """An option overrides its own setting alone."""
    table = """
        [tool.everycall]
        agent-source-dir = ["src"]
        agent_cov_json = "out/a.json"
        fail-under = 80
        prompt-prefixes = "ASK_, SAY_"
        prompt_suffixes = ["_TEXT"]
        verbose = true
    """
    settings = project.write({"pyproject.toml": table, "src/a.py": ""}).settings(agent_cov_fail_under="0")
    assert (settings.sources, settings.json) == ((project.root / "src",), project.root / "out/a.json")
    assert (settings.prefixes, settings.suffixes) == (("ASK_", "SAY_"), ("_TEXT",))
    assert (settings.fail_under, settings.verbose) == (0, True)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("[tool.everycall]\nfail-undr = 5", ":4: 'fail-undr' is no setting.*Did you mean 'fail-under'"),
        ("[tool]\neverycall = { omit = [], omits = 5 }", ":4: 'omits' is no setting"),
        ("[tool.everycall.coverage]\nomit = []", ":3: 'coverage' is no setting"),
        ("[tool.everycall]\nfail-under = 101", ":4: 'fail-under' takes a percentage"),
        ("[tool.everycall]\nfail-under = true", ":4: 'fail-under' takes a percentage"),
        ("[tool.everycall]\nfail-under = nan", ":4: 'fail-under' takes a percentage"),
        ("[tool.everycall]\nverbose = 'false'", ":4: 'verbose' takes true or false"),
        ("[tool.everycall]\nomit = [1]", ":4: 'omit' takes a string or a list"),
        ("[tool.everycall]\nsource-dir = 'gone'", ":4: 'source-dir' names .*gone, which does not exist"),
        ("[tool.everycall]\nxml = 'a'\nagent-cov-xml = 'b'", ":5: .* a second time"),
        ("[tool.everycall]\nprompt-prefixes = 'A_;B_'", ":4: .*separated by commas"),
        ("[tool.EveryCall]\nomit = []", r":3: \[tool.EveryCall\] is never read"),
        ("[tools.everycall]\nomit = []", r":3: \[tools.everycall\] is never read"),
        ("[tool.everycall\n", " is not valid TOML: .*line 3"),
    ],
)
def test_a_wrong_setting_names_its_file_and_line(project, table, message):
    """And the cure, where there is an obvious one."""
    project.write({"pyproject.toml": f"[project]\nomit = 1\n{table}"})
    with pytest.raises(SettingsError, match=f"pyproject.toml{message}"):
        project.settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE.replace("target_field", "target-field"), ":3: unknown key .* Did you mean 'target_field'"),
        (RULE.replace("[X, Y]", "X, Y"), ":4: 'expected_values' must be a list"),
        (RULE.replace("[X, Y]", "[]"), ":4: 'expected_values' must be a list"),
        (RULE.replace("[X, Y]", "[X, null]"), ":4: an expected value must be"),
        (RULE.replace("[X, Y]", "[\u201cX\u201d]"), ":4: .* curly quote"),
        (RULE.replace("id: a", "description: a"), ":2: this rule has no 'id'"),
        (RULE + "    id: b\n", ":5: 'id' is given twice"),
        (RULE + RULE.removeprefix("decisions:\n"), ":5: another rule has the id 'a'"),
        (RULE.replace("    target", "\ttarget"), ":3: this is not valid YAML"),
        (RULE.replace("  - ", "    "), ":2: 'decisions' must be a list"),
        ("- id: a", ":1: the file must be a mapping"),
        (RULE.replace("X", "\xe9").encode("cp1252"), ":4: this is not UTF-8"),
    ],
)
def test_a_wrong_rule_names_its_file_and_line(project, text, message):
    """No rule is dropped or guessed at."""
    project.write({"agent-cover.yaml": text})
    with pytest.raises(SettingsError, match=f"agent-cover.yaml{message}"):
        load_rules(project.settings())


@pytest.mark.parametrize(
    "text",
    [
        RULE.replace("\n", "\r\n").encode("utf-8-sig"),
        RULE.encode("utf-16"),
        f"---\n{RULE}---\n",
        "decisions:\n- <<: {target_field: intent, expected_values: [X, 'Y']}\n  id: a\n  description:\n",
    ],
)
def test_rules_read_the_same_however_they_are_saved(project, text):
    """In the source folder, where agent-cover looks for them."""
    project.write({"src/agent-cover.yaml": text})
    assert list(project.covered(agent_source_dir="src")) == ['a = "X"', 'a = "Y"']
