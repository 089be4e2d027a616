"""The viewer: one page, which `everycall view` serves and `everycall report` writes with its data inside."""
