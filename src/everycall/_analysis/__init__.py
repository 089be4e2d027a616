"""Questions over records: where the money of a run went, and how two runs differ. Pure."""
