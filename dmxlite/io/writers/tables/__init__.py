"""Sinks that write a table of a database: a module per database, over the rules in `target.py`."""
