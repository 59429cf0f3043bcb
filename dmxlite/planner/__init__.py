"""Binds statements to immutable plans, optimizes and caches them. It changes nothing."""
