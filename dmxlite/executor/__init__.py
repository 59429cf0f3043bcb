"""Runs a statement against the catalog. A module per family of statements; `run.py` picks the module."""
