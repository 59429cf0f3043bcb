"""The sink for a table on a database server."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from dmxlite.common.arrays import Rowset, rechunk_batches
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.io.databases.session import Session
from dmxlite.io.databases.url import DatabaseUrl
from dmxlite.io.writers.tables.target import TableDialect, TableLayout, TableTarget, build_layout
lazy from dmxlite.io.writers.tables.mysql import MySqlLoader
lazy from dmxlite.io.writers.tables.postgresql import PostgresLoader
lazy from dmxlite.io.writers.tables.sql_server import SqlServerLoader


class BulkLoader(Protocol):
    """Loads rows into a staging table, which the server discards if the connection ends before `publish`.

    Only `publish` locks the target, so the rows may come from a query of that same table.
    """

    dialect: TableDialect

    def fetch_column_types(self, target: TableTarget) -> Mapping[str, str]:
        """Return the SQL types by column name; empty if the table does not exist."""

    def create_staging_table(self, layout: TableLayout) -> None: ...

    def load_batch(self, batch: pa.RecordBatch) -> None: ...

    def publish(self, layout: TableLayout) -> None:
        """Apply the staged rows to the target atomically."""


def create_loader(scheme: str, connection: Any) -> BulkLoader:
    staging_name = f"dmxlite_{os.urandom(8).hex()}"
    match scheme:
        case "postgresql":
            return PostgresLoader(connection, staging_name)
        case "mysql":
            return MySqlLoader(connection, staging_name)
        case _:
            return SqlServerLoader(connection, staging_name)


@dataclass(frozen=True)
class ServerTableSink:
    url: DatabaseUrl
    target: TableTarget
    diagnostics: Diagnostics

    def write(self, rows: Rowset) -> None:
        with closing(Session(self.url, self.diagnostics)) as session:
            loader = create_loader(self.url.scheme, session.driver.connection)
            existing_types = session.call(partial(loader.fetch_column_types, self.target), "write")
            layout = build_layout(self.target, loader.dialect, rows.schema, existing_types)
            session.call(partial(loader.create_staging_table, layout), "write")
            for batch in rechunk_batches(rows.batches):
                session.call(partial(loader.load_batch, layout.convert_batch(batch)), "write")
            session.call(partial(loader.publish, layout), "write")
