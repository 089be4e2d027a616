"""One module a program. Each has a `PROGRAM`, and imports its framework only inside `main`."""
