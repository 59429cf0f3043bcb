"""Binds expressions to column indices and functions, and evaluates them over whole columns."""
