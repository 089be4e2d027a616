"""Reads the inventory from syntax trees. Nothing here imports or runs the project."""
