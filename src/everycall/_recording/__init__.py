"""`record()`: wires taps, parsers, redaction, the store and observers together."""
