"""Runs on disk, in SQLite or PostgreSQL. `sink` writes them; `open_store` and `queries` read them."""

from everycall._store.store import Store, open_store

__all__ = ["Store", "open_store"]
