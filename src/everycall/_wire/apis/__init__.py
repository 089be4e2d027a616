"""One module a provider API, and the JSON that several of them share. Start at `registry`."""
