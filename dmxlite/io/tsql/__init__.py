"""Translates T-SQL to DuckDB's SQL, which gives SQL Server's result or an error.

sqlglot only parses. Each construct is translated by a rule that knows its operands' types, and a construct
without a rule is rejected.
"""
