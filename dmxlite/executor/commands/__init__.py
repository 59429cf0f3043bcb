"""Executes the plans of statements that change the catalog or write a file."""
