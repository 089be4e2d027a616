"""Scoping and dispatch: context, steps, patches, worker threads and observers."""
