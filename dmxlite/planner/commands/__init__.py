"""Binds the statements that are not queries."""

from dmxlite.syntax import nodes as n
from dmxlite.syntax import statements as s


def changes_catalog(statement: s.Statement) -> bool:
    return not isinstance(
        statement, n.Select | n.Singleton | n.Call | s.Copy | s.Export | s.Use | s.Unsupported
    )
