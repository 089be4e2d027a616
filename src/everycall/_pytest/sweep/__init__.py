"""`--fault-sweep`: rerun each passing test once for each fault at each of its model calls.

`calls` keeps what a test's first run asked and was told. `cases` answers one rerun from that, with its fault.
`reruns` has pytest repeat the test, `results` names the verdict, and `session` and `report` are the hooks.
"""
