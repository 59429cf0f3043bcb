"""Errors, types, identifiers, limits, diagnostics and Arrow helpers, shared by every package."""
