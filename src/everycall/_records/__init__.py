"""Records, events and redaction. Pure: no I/O, clock or randomness."""
