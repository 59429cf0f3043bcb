"""Infers the types of text columns, and parses their numbers and dates."""
