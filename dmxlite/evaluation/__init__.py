"""Metrics, cross-validation folds and permutation importance of trained models."""
