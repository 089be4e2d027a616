"""Runs on disk, in SQLite or PostgreSQL. `sink` writes them; `store` and `queries` read them."""
