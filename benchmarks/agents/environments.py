"""Installs a program in a folder of its own, and runs it where it can reach nothing but the provider."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from re import split

ROOT = Path(__file__).resolve().parents[2]
# All that a program finds on its PATH, so that it cannot start an agent that this machine already has.
TOOLS = ("bash", "cat", "env", "git", "ip", "node", "sh", "uname", "unshare")
NAMESPACES = ("--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_COLOR": "1",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
}


def install(program, folder):
    """Install the program unless it is there already, and return its version."""
    if program.npm:
        manifest = folder / "node_modules" / program.npm[0] / "package.json"
        if not manifest.exists():
            options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
            subprocess.run(["npm", "install", *options, *program.npm], check=True)
        return json.loads(manifest.read_text())["version"]
    uv = [shutil.which("uv") or sys.exit("uv is needed: pip install uv"), "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    # Behind the proxy, a program must do without everycall.
    packages = [*program.pip] if program.proxy else [*program.pip, "--editable", ROOT]
    subprocess.run([*uv, "pip", "install", "--python", folder, *packages], check=True)
    path = [str(each) for each in folder.glob("lib/*/site-packages")]
    return next(iter(distributions(name=split(r"[^\w.-]", program.pip[0])[0], path=path))).version


def run_isolated(arguments, scratch):
    """Run Python with no network, an empty environment, and `scratch` for its home and working folders."""
    for name in ("bin", "home", "tmp", "work"):
        (scratch / name).mkdir(parents=True)
    for tool in TOOLS:
        if path := shutil.which(tool):
            (scratch / "bin" / tool).symlink_to(path)
    folders = {"PATH": scratch / "bin", "HOME": scratch / "home", "TMPDIR": scratch / "tmp"}
    subprocess.run(
        ["unshare", *NAMESPACES, sys.executable, *arguments],
        env=OFFLINE | {name: str(path) for name, path in (folders | {"PYTHONPATH": ROOT}).items()},
        cwd=scratch / "work",
        stdin=subprocess.DEVNULL,
        check=True,
    )
