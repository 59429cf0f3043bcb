"""Embedded DuckDB, configured for no downloads and a deterministic row order."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import duckdb

from dmxlite.common.cancellation import interrupt_on_cancel
from dmxlite.common.errors import DataError, Error, OperationalError, ProgrammingError


@contextmanager
def connect(
    database: str = ":memory:", files: bool = False, *, is_writable: bool = False
) -> Iterator[duckdb.DuckDBPyConnection]:
    """`files` enables file access, and is for dmxlite's own SQL only: users' SQL sees registered tables."""
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": 1,
    }
    with TemporaryDirectory(prefix="dmxlite-") as spill_directory:
        if database == ":memory:":
            settings["temp_directory"] = os.path.join(spill_directory, "spill")
        is_read_only = database != ":memory:" and not is_writable
        with duckdb.connect(database, read_only=is_read_only, config=settings) as connection:
            if not files:
                # http_proxy starts as the value of HTTP_PROXY, which users' SQL could read.
                connection.sql("SET http_proxy = ''; SET enable_external_access = false")
            with interrupt_on_cancel(connection.interrupt):
                yield connection


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def translate_duckdb_error(error: Exception) -> Error:
    """Translate a DuckDB error, without the quoted SQL, which may be generated and not the user's."""
    cause = str(error).split("\nLINE ")[0].strip().split(". Use TRY")[0]
    category, _, detail = cause.partition(" Error: ")
    message = f"the query failed: {' '.join((detail or cause).split())}"
    if category in ("Binder", "Catalog", "Parser", "Permission"):
        return ProgrammingError(message)
    return OperationalError(message) if category in ("IO", "Out of Memory") else DataError(message)
