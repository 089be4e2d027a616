"""The pytest plugin. `plugin` is the entry point; the other modules load only when asked for."""
