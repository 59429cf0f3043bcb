"""Exports a model as a PMML 4.4 document."""
