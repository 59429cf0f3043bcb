"""Loads a PostgreSQL table by binary COPY, in one transaction."""

from typing import Any

import pyarrow as pa

from dmxlite.common.conversions import DATE, TEXT
from dmxlite.io.writers.tables.target import ZONED_TIMESTAMP, TableDialect, TableLayout, TableTarget

_COLUMNS_QUERY = """
    SELECT attname::text, format_type(atttypid, NULL), typcategory = 'S'
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class PostgresLoader:
    dialect = TableDialect(
        {
            pa.int64(): "bigint",
            pa.float64(): "double precision",
            pa.bool_(): "boolean",
            pa.date32(): "date",
            pa.binary(): "bytea",
            TEXT: "text",
            DATE: "timestamp",
            ZONED_TIMESTAMP: "timestamptz",
        },
        max_name_bytes=63,
    )

    def __init__(self, connection: Any, staging_name: str) -> None:
        self._connection, self._staging_name = connection, staging_name

    def fetch_column_types(self, target: TableTarget) -> dict[str, str]:
        with self._connection.cursor() as cursor:
            cursor.execute(_COLUMNS_QUERY, [self.dialect.quote(target.schema, target.name)])
            columns = cursor.fetchall()
        self._text_columns = {name for name, _, is_text in columns if is_text}
        return {name: type_name for name, type_name, _ in columns}

    def create_staging_table(self, layout: TableLayout) -> None:
        """A new table is loaded where it will stay, so that its rows are written once."""
        self._execute("BEGIN")
        if layout.is_append:
            self._staging_schema = "pg_temp"
        else:
            self._staging_schema = layout.target.schema or self._fetch_schema(layout)
        self._staging_table = self.dialect.quote(self._staging_schema, self._staging_name)
        self._execute(f"CREATE TABLE {self._staging_table} ({layout.format_column_definitions()})")

    def _fetch_schema(self, layout: TableLayout) -> str:
        """Return the schema of the table, which may be late in the search path, or else the default one."""
        with self._connection.cursor() as cursor:
            cursor.execute(
                "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
                " WHERE pg_class.oid = to_regclass($1)), current_schema(), 'public')::text",
                [layout.quoted_table],
            )
            return str(cursor.fetchall()[0][0])

    def load_batch(self, batch: pa.RecordBatch) -> None:
        with self._connection.cursor() as cursor:
            cursor.adbc_ingest(self._staging_name, batch, "append", db_schema_name=self._staging_schema)

    def publish(self, layout: TableLayout) -> None:
        if layout.is_append:
            values = ", ".join(self._format_value(field, layout) for field in layout.schema)
            self._execute(
                f"INSERT INTO {layout.quoted_table} ({layout.format_column_names()})"
                f" SELECT {values} FROM {self._staging_table}"
            )
            self._execute(f"DROP TABLE {self._staging_table}")
        else:
            if layout.is_replacement:
                self._execute(f"DROP TABLE {layout.quoted_table}")
            self._execute(
                f"ALTER TABLE {self._staging_table} RENAME TO {self.dialect.quote(layout.target.name)}"
            )
        self._execute("COMMIT")

    def _format_value(self, field: pa.Field, layout: TableLayout) -> str:
        """Text needs a cast to become jsonb, uuid or an enum. A cast to char(n) would truncate it."""
        column = self.dialect.quote(field.name)
        needs_cast = field.type == TEXT and field.name not in self._text_columns
        return f"{column}::{layout.existing_types[field.name]}" if needs_cast else column

    def _execute(self, sql: str) -> None:
        with self._connection.cursor() as cursor:
            cursor.executescript(sql)
