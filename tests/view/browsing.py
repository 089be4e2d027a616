"""A real Chromium and a real `everycall view`, for the tests and benchmarks of the viewer."""

import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager

COMMAND = (sys.executable, "-m", "everycall")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    """No asyncio loop can run in this thread until the block ends: Playwright's own is running."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        with closing(playwright.chromium.launch(executable_path=find_chromium(), args=OFFLINE)) as browser:
            yield browser


@contextmanager
def viewing(store):
    """Runs `everycall view`, and gives the URL that it printed."""
    command = [*COMMAND, "view", "--store", str(store), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.terminate()
