"""The part of `everycall run` that comes before its program starts, which waits for every import here."""
