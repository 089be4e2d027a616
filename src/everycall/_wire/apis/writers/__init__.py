"""One module an API, each with the `Writer` that turns an `Answer` into that API's JSON."""
