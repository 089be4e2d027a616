"""What the known coding agents need, beyond the variables, to send their calls through the proxy.

Their settings are only read. What must change is passed as a flag, or else told to the user.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everycall._proxy import settings_files
from everycall._proxy.upstreams import Upstream
from everycall._runtime.config import SettingsError, read_config

_LAUNCHERS = ("bun", "bunx", "dlx", "env", "exec", "node", "npm", "npx", "pnpm", "pnpx", "yarn")
"""Words that may come before an agent's name, beside options and variables."""


@dataclass
class Launch:
    """A command that is about to start behind the proxy."""

    argv: list[str]
    proxy_url: str
    upstreams: Mapping[str, Upstream]
    variables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user must set, because we cannot."""


def adapt(launch: Launch) -> None:
    """Add what the command needs, if it is a known agent. Raises `SettingsError` if it must not start."""
    for at, word in enumerate(launch.argv):
        name = _program_name(Path(word))
        if adapter := _ADAPTERS.get(name):
            launch.argv[at + 1 : at + 1] = adapter(launch)
            return
        if name not in _LAUNCHERS and not word.startswith("-") and "=" not in word:
            return


def _program_name(path: Path) -> str:
    """Without a version or an installer's suffix. A user's own `codex.js` keeps its suffix."""
    is_installed = path.suffix.lower() in (".cmd", ".exe") or path.parent.name == "bin"
    return path.stem if is_installed else path.name.partition("@")[0]


def _claude(launch: Launch) -> list[str]:
    """Claude Code lets its settings override the environment, and `--settings` override those."""
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    paths = (Path(".claude/settings.local.json"), Path(".claude/settings.json"), home / "settings.json")
    tables = {path: _setting(path, "env") for path in paths}
    for switch, upstream in (("BEDROCK", None), ("FOUNDRY", None), ("VERTEX", "anthropic-vertex")):
        variable = f"CLAUDE_CODE_USE_{switch}"
        is_on = any(each.get(variable) not in (None, "", "0") for each in (os.environ, *tables.values()))
        if is_on and upstream not in launch.upstreams:
            cure = f" Add --upstream {upstream}=URL." if upstream else ""
            launch.notes.append(f"With {variable}, Claude Code's calls do not pass the proxy.{cure}")
    path = next((path for path, table in tables.items() if table.get("ANTHROPIC_BASE_URL")), None)
    if path is None:
        return []
    source = f"ANTHROPIC_BASE_URL in {path}"
    settings_files.check(launch.upstreams["anthropic"], tables[path]["ANTHROPIC_BASE_URL"], source)
    if any(word.partition("=")[0] == "--settings" for word in launch.argv):
        raise SettingsError(f"{source} bypasses the proxy. Remove it, or leave out Claude Code's --settings.")
    return ["--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{launch.proxy_url}/anthropic"}})]


def _codex(launch: Launch) -> list[str]:
    """Codex reads no variable for its base URL."""
    if any(re.match(r"(--config=|-c)?openai_base_url\s*=", word) for word in launch.argv):
        raise SettingsError(
            "Codex's openai_base_url bypasses the proxy. Give it as --upstream openai=URL instead."
        )
    path = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
    config, key = _setting(path), "openai_base_url"
    if (provider := config.get("model_provider", "openai")) == "openai":
        url = config.get(key)
    else:
        key = f"model_providers.{provider}.base_url"
        url = _setting(path, "model_providers", provider).get("base_url")
        if url is None:
            launch.notes.append(
                f"Codex's provider {provider} does not pass the proxy, as {path} has no {key}."
            )
            return []
    upstream = launch.upstreams["openai"]
    settings_files.check(upstream, url, f"{key} in {path}")
    if upstream.url.host == "api.openai.com" and "CODEX_API_KEY" not in os.environ:
        launch.notes.append(
            "If Codex is signed in with ChatGPT, add --upstream openai=https://chatgpt.com/backend-api/codex"
        )
    return ["-c", f"{key}={launch.proxy_url}/openai"]


def _gemini(launch: Launch) -> list[str]:
    """Given a base URL, Gemini CLI exits unless a setting says how it signs in."""
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
    settings_files.check_dotenv(
        (Path(".gemini/.env"), home / ".gemini/.env", home / ".env"), launch.upstreams
    )
    paths = (Path(".gemini/settings.json"), home / ".gemini/settings.json")
    chosen = [kind for path in paths if (kind := _setting(path, "security", "auth").get("selectedType"))]
    if chosen[:1] == ["gemini-api-key"] or "vertex" in launch.upstreams:
        return []
    launch.notes.append(
        "Gemini CLI passes the proxy only with an API key. Choose that in /auth, or put "
        f'{{"security": {{"auth": {{"selectedType": "gemini-api-key"}}}}}} in {paths[1]}. '
        "For Vertex AI, add --upstream vertex=URL."
    )
    return []


def _opencode(launch: Launch) -> list[str]:
    """opencode reads the variables of two of its many providers."""
    launch.notes.append(
        "opencode passes the proxy with its openai and anthropic providers. For another, add --upstream "
        'NAME=URL, and set provider.NAME.options.baseURL to "{env:NAME_BASE_URL}" in opencode.json.'
    )
    return []


_ADAPTERS: dict[str, Callable[[Launch], list[str]]] = {
    "claude": _claude,
    "claude-code": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "gemini-cli": _gemini,
    "opencode": _opencode,
    "opencode-ai": _opencode,
}
"""By the name of the command or of its package. Each returns the flags to add."""


def _setting(path: Path, *keys: str) -> dict[str, Any]:
    """The table under `keys` in a JSON or TOML file. The agent itself reports a file that is broken."""
    try:
        table = (tomllib.loads if path.suffix == ".toml" else json.loads)(read_config(path))
        for key in keys:
            table = table[key]
    except (SettingsError, ValueError, LookupError, TypeError):
        return {}
    return table if isinstance(table, dict) else {}
