"""Queries on database servers: a module per database, behind the protocol in `driver.py`."""

from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.databases.result import QueryResult
from dmxlite.io.databases.url import SCHEMES, parse_url

__all__ = ["SCHEMES", "query_database"]


def query_database(url: str, sql: str, diagnostics: Diagnostics) -> QueryResult:
    """Connect to `url`, whose scheme is a value of `SCHEMES`, and return the unread result of `sql`."""
    return QueryResult(parse_url(url), sql, diagnostics)
