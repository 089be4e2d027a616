"""Runs real agents against the scripted provider, and compares what everycall recorded with its log."""
