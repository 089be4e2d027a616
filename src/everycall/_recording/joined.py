"""Makes a process part of a run that its parent owns, from start-up to exit."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from types import ModuleType

from everycall._recording import prices
from everycall._recording.recorder import Recorder, Settings
from everycall._records.runs import Run
from everycall._runtime import native
from everycall._runtime.imports import when_imported
from everycall._runtime.observers import Observers

# Prices are slow to import, so they wait until the program shows, by importing one of these, that it may
# call a model.
_HTTP_CLIENTS = ("httpx2", "httpx", "aiohttp", "urllib3")

_until_exit = ExitStack()


def join_run(
    store: str,
    run_id: str,
    *,
    content: bool = True,
    observers: Sequence[str] = (),
    folder: str | None = None,
    losses_folder: str | None = None,
) -> None:
    """Record the whole process until it ends. Observers' modules may also lie in `folder`."""
    with importable(folder) if folder and observers else nullcontext():
        checked = Observers(observers)
    settings = Settings(
        store=store,
        observers=checked,
        content=content,
        process=True,
        keep=0,
        redact=None,
        prices=prices.Prices(None),
        losses_folder=losses_folder,
    )
    Recorder(Run(id=run_id, started_at=native.time()), settings, None, joined=True)
    _until_exit.enter_context(when_imported(dict.fromkeys(_HTTP_CLIENTS, _load_prices)))


@contextmanager
def importable(folder: str) -> Iterator[None]:
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


def _load_prices(_: ModuleType) -> "nullcontext[None]":
    # genai-prices imports an HTTP client itself, and may be half-way through doing so.
    if "genai_prices" not in sys.modules:
        prices.load()
    return nullcontext()
