"""`everycall doctor`."""

import os
import platform
import sys
from importlib.metadata import entry_points, version

import click

from everycall._cli import terminal
from everycall._cli.options import recording_store_option
from everycall._cli.terminal import paint
from everycall._records.formats import counted
from everycall._records.tables import Cell
from everycall._runtime.observer_methods import ENTRY_POINT_GROUP
from everycall._store.errors import Missing, StoreError
from everycall._store.location import locate
from everycall._store.queries import open_queries
from everycall._taps.survey import survey

_NEVER_SEEN = (
    "Never seen: gRPC and WebRTC, which `everycall.attempt()` can record. "
    "Programs not in Python need `everycall run --proxy`."
)


@click.command("doctor")
@recording_store_option
def command(store: str) -> None:
    """Say which clients here are covered, and whether the store works. Changes nothing."""
    clients = survey()
    rows = [
        [
            Cell(client.name),
            Cell(client.version),
            Cell("covered", "good") if client.covered else Cell("not covered", "odd"),
            Cell(client.note),
        ]
        for client in clients
        if client.version
    ]
    absent = ", ".join(client.name for client in clients if client.covered and not client.version)
    observers = ", ".join(sorted(entry_points(group=ENTRY_POINT_GROUP).names))
    try:
        verdict, sound = _examine(store), True
    except StoreError as error:
        verdict, sound = " ".join(str(error).split()), False
    terminal.write(
        [
            paint(
                f"everycall {version('everycall')}, Python {platform.python_version()} at {sys.executable}"
            ),
            "",
            *terminal.table(("client", "version", "calls", "note"), rows, left=range(4)),
            "",
            *([f"Covered, but not installed here: {absent}."] if absent else []),
            _NEVER_SEEN,
            paint(f"Observers: {observers or 'none installed'}."),
            paint(f"Store: {verdict}", "" if sound else "bad"),
        ]
    )
    sys.exit(0 if sound else 1)


def _examine(store: str) -> str:
    """Raises `StoreError` for a store that `run` could not write to."""
    location = locate(store).location
    if "://" not in location:
        folder = os.path.dirname(location)
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        writable = os.access(folder, os.W_OK) and (
            not os.path.exists(location) or os.access(location, os.W_OK)
        )
        if not (os.path.isdir(folder) and writable):
            raise StoreError(f"{location} cannot be written. Check {folder}, or choose another with --store.")
    try:
        with open_queries(store) as queries:
            return f"{location} holds {counted(queries.count_runs(), 'run')}."
    except Missing:
        return f"{location} does not exist yet. The first run will make it."
