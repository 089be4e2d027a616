"""Which upstreams are chosen, and what the known agents are given."""

import json

import pytest

from everycall._proxy import agents
from everycall._proxy.upstreams import choose, variables_for
from everycall._runtime.config import SettingsError

PROXY = "http://127.0.0.1:9"
GATEWAY = "https://gateway.example/v1"


def bases(*options, **environment):
    return {name: each.base for name, each in choose(options, environment).items()}


def test_an_option_comes_before_a_variable_and_that_before_the_providers_own():
    environment = {
        "OPENAI_BASE_URL": "http://old",
        "ANTHROPIC_BASE_URL": " http://mine/ \r",
        "CO_API_URL": "",
    }
    assert bases(f" OpenAI = {GATEWAY}/", **environment) == {
        "openai": GATEWAY,
        "anthropic": "http://mine",
        "gemini": "https://generativelanguage.googleapis.com",
    }


def test_a_frameworks_variable_is_not_hidden():
    """LiteLLM prefers the SDK's variable, which must then lead to the same gateway."""
    assert bases(OPENAI_API_BASE=GATEWAY)["openai"] == GATEWAY


def test_variables_that_disagree_keep_their_own_upstreams():
    chosen = choose([], {"OPENAI_BASE_URL": "http://one", "OPENAI_API_BASE": "http://two"})
    variables = variables_for(chosen, "")
    names = [variables[each].removeprefix("/") for each in ("OPENAI_BASE_URL", "OPENAI_API_BASE")]
    assert [chosen[name].base for name in names] == ["http://one", "http://two"]


def test_another_name_gets_a_variable_of_its_own():
    assert variables_for(choose([f"groq={GATEWAY}"], {}), PROXY)["GROQ_BASE_URL"] == f"{PROXY}/groq"


def test_an_inherited_url_is_used_as_it_is():
    upstream = choose([], {"ANTHROPIC_BASE_URL": "http://mine/claude"})["anthropic"]
    assert str(upstream.target("/messages")) == "http://mine/claude/messages"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["https://a/?key=SECRET"], "takes NAME=URL"),
        (["openai"], "takes NAME=URL"),
        (["openai="], "not a URL"),
        (["openai=me:SECRET@localhost:8000"], "not a URL"),
        (["openai=http://a:port"], "not a URL"),
        (["openai=http://a", "openai=http://b"], "two URLs for openai"),
    ],
)
def test_a_bad_option_is_named_but_not_repeated(options, message):
    with pytest.raises(SettingsError, match=message) as raised:
        choose(options, {})
    assert "SECRET" not in str(raised.value)


@pytest.fixture
def adapt(folder, monkeypatch):
    """No file may change."""
    monkeypatch.setenv("HOME", str(folder / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CODEX_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for cloud in ("BEDROCK", "FOUNDRY", "VERTEX"):
        monkeypatch.delenv(f"CLAUDE_CODE_USE_{cloud}", raising=False)

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def adapt(command, *options):
        before, launch = files(), agents.Launch(command.split(), PROXY, choose(options, {}))
        agents.adapt(launch)
        assert files() == before
        return launch

    return adapt


@pytest.mark.parametrize(
    "start", ["codex", "/opt/bin/codex", "npx -y @openai/codex@1.2", "node bin/codex.js"]
)
def test_codex_is_given_its_flag(adapt, start):
    launch = adapt(f"{start} exec hi")
    assert launch.argv == [*start.split(), "-c", f"openai_base_url={PROXY}/openai", "exec", "hi"]
    assert "ChatGPT" in launch.notes[0]


@pytest.mark.parametrize(
    "command", ["echo codex", "node app.js codex", "node codex.js", "npm run codex", "claude -p hi"]
)
def test_other_commands_are_left_alone(adapt, command):
    launch = adapt(command)
    assert (launch.argv, launch.notes) == (command.split(), [])


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (f'openai_base_url = "{GATEWAY}"', "openai_base_url"),
        (
            f'model_provider = "own"\nmodel_providers.own.base_url = "{GATEWAY}"',
            "model_providers.own.base_url",
        ),
    ],
)
def test_codexs_own_gateway_must_be_the_upstream(adapt, write, config, key):
    write("home/.codex/config.toml", config)
    with pytest.raises(SettingsError, match=f"--upstream openai={GATEWAY}"):
        adapt("codex")
    assert adapt("codex", f"openai={GATEWAY}").argv == ["codex", "-c", f"{key}={PROXY}/openai"]


def test_codexs_own_flag_would_bypass_the_proxy(adapt):
    with pytest.raises(SettingsError, match="--upstream openai=URL"):
        adapt(f"codex -c openai_base_url={GATEWAY}")


def test_claude_codes_settings_are_overridden_by_its_flag(adapt, write):
    write("home/.claude/settings.json", "\ufeff" + json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}}))
    write(".claude/settings.json", "not JSON")
    with pytest.raises(SettingsError, match=f"--upstream anthropic={GATEWAY}"):
        adapt("claude")
    _, flag, settings = adapt("claude", f"anthropic={GATEWAY}").argv
    assert (flag, json.loads(settings)) == (
        "--settings",
        {"env": {"ANTHROPIC_BASE_URL": f"{PROXY}/anthropic"}},
    )


def test_claude_code_on_bedrock_is_told_so(adapt, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert "CLAUDE_CODE_USE_BEDROCK" in adapt("claude").notes[0]


def test_gemini_cli_is_told_what_to_set(adapt, write):
    setting = '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
    assert setting in adapt("gemini").notes[0]
    write("home/.gemini/settings.json", setting)
    assert adapt("gemini").notes == []
    write("home/.gemini/.env", f"GOOGLE_GEMINI_BASE_URL={GATEWAY}")
    with pytest.raises(SettingsError, match=f"--upstream gemini={GATEWAY}"):
        adapt("gemini")
