"""Loads a SQL Server table by bulk copy.

mssql-python copies over a connection of its own, outside the transaction. So the staging table is a global
temporary table, from which one transaction fills the target.
"""

from typing import Any

import pyarrow as pa

from dmxlite.common.conversions import DATE, TEXT
from dmxlite.io.writers.tables.target import ZONED_TIMESTAMP, TableDialect, TableLayout, TableTarget

_COLUMNS_QUERY = """
    SELECT name, TYPE_NAME(system_type_id) FROM sys.columns WHERE object_id = OBJECT_ID(?) ORDER BY column_id
"""


class SqlServerLoader:
    dialect = TableDialect(
        {
            pa.int64(): "BIGINT",
            pa.float64(): "FLOAT",
            pa.bool_(): "BIT",
            pa.date32(): "DATE",
            pa.binary(): "VARBINARY(MAX)",
            TEXT: "NVARCHAR(MAX)",
            DATE: "DATETIME2(6)",
            ZONED_TIMESTAMP: "DATETIMEOFFSET(6)",
        },
        quotes="[]",
    )

    def __init__(self, connection: Any, staging_name: str) -> None:
        self._connection, self._cursor = connection, connection.cursor()
        self._staging_table = f"##{staging_name}"

    def fetch_column_types(self, target: TableTarget) -> dict[str, str]:
        self._cursor.execute(_COLUMNS_QUERY, [self.dialect.quote(target.schema, target.name)])
        return {name: type_name or "" for name, type_name in self._cursor.fetchall()}

    def create_staging_table(self, layout: TableLayout) -> None:
        """The columns are numbered, so that no user's name reaches the driver's own SQL."""
        definitions = ", ".join(
            f"c{index} {self.dialect.format_type(type)} NULL"
            for index, type in enumerate(layout.schema.types)
        )
        self._cursor.execute(f"CREATE TABLE {self._staging_table} ({definitions})")
        self._connection.commit()

    def load_batch(self, batch: pa.RecordBatch) -> None:
        batch = batch.rename_columns([f"c{index}" for index in range(batch.num_columns)])
        self._cursor.bulkcopy_arrow(self._staging_table, batch, timeout=0, table_lock=True, keep_nulls=True)

    def publish(self, layout: TableLayout) -> None:
        execute, table = self._cursor.execute, layout.quoted_table
        if layout.is_replacement:
            execute(f"DROP TABLE {table}")
        if not layout.is_append:
            execute(f"CREATE TABLE {table} ({layout.format_column_definitions()})")
        execute(f"INSERT INTO {table} ({layout.format_column_names()}) SELECT * FROM {self._staging_table}")
        execute(f"DROP TABLE {self._staging_table}")
        self._connection.commit()
