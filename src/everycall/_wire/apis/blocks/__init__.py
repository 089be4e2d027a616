"""Readers of a reply's blocks: their order, ids and signatures, which a client sends back with its history.

They are the inverse of `writers/`, and apart from the parsers so that a plain reply costs nothing more.
"""
