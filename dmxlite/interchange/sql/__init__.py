"""Exports a model as one SELECT statement that scores a table."""
