"""Agent coverage: an inventory read from source, held against records."""
