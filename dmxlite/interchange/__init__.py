"""Interchange with other systems: SSAS projects in, SQL and PMML out."""
