"""One module a provider API, and the JSON that several of them share. Start at `registry`.

The larger APIs keep the reader of their replies in a second module, whose name ends in `_replies`.
"""
