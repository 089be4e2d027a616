"""Framing, and one parser a provider API. Pure: bytes in, records out."""
