"""Holds the catalog in memory or in a file: SQLite containing JSON and Arrow, and never code."""
