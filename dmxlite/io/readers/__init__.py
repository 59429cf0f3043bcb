"""Readers of files and frames."""
