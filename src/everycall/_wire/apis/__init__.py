"""One module an API: the fields of its replies that we read, and what they mean."""
