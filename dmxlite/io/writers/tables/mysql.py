"""Loads a MySQL or MariaDB table by multi-row INSERTs.

LOAD DATA LOCAL is not used: MySQL disables it by default, it turns errors into warnings, and it lets the
server read any file of the client. DDL is not transactional here, so each change is one atomic statement.
"""

from typing import Any

import pyarrow as pa
import pymysql
from pymysql.constants import ER

from dmxlite.common.conversions import DATE, TEXT
from dmxlite.io.writers.tables.target import TableDialect, TableLayout, TableTarget, iter_row_tuples


class MySqlLoader:
    dialect = TableDialect(
        {
            pa.int64(): "BIGINT",
            pa.float64(): "DOUBLE",
            pa.bool_(): "BOOLEAN",
            pa.date32(): "DATE",
            pa.binary(): "LONGBLOB",
            TEXT: "LONGTEXT CHARACTER SET utf8mb4",
            DATE: "DATETIME(6)",
        },
        quotes="``",
    )

    def __init__(self, connection: Any, staging_name: str) -> None:
        self._cursor, self._staging_name = connection.cursor(), staging_name

    def fetch_column_types(self, target: TableTarget) -> dict[str, str]:
        try:
            self._cursor.execute(f"SHOW COLUMNS FROM {self.dialect.quote(target.schema, target.name)}")
        except pymysql.ProgrammingError as error:
            if error.args[0] != ER.NO_SUCH_TABLE:
                raise
            return {}
        # MySQL 8 declares the type's name as binary.
        return {
            name: type_name if isinstance(type_name, str) else type_name.decode()
            for name, type_name, *_ in self._cursor.fetchall()
        }

    def create_staging_table(self, layout: TableLayout) -> None:
        # Without strict mode, the server truncates a value that does not fit.
        self._cursor.execute("SET SESSION sql_mode = 'STRICT_ALL_TABLES'")
        self._staging_table = self.dialect.quote(layout.target.schema, self._staging_name)
        self._cursor.execute(
            f"CREATE TEMPORARY TABLE {self._staging_table} ({layout.format_column_definitions()})"
        )

    def load_batch(self, batch: pa.RecordBatch) -> None:
        table, placeholders = self._staging_table.replace("%", "%%"), ", ".join(["%s"] * batch.num_columns)
        self._cursor.executemany(
            f"INSERT INTO {table} VALUES ({placeholders})", list(iter_row_tuples(batch.columns))
        )

    def publish(self, layout: TableLayout) -> None:
        if layout.is_append:
            self._cursor.execute(
                f"INSERT INTO {layout.quoted_table} ({layout.format_column_names()})"
                f" SELECT * FROM {self._staging_table}"
            )
        elif layout.is_replacement:
            self._replace_table(layout)
        else:
            self._cursor.execute(f"CREATE TABLE {layout.quoted_table} SELECT * FROM {self._staging_table}")
        self._cursor.execute("COMMIT")

    def _replace_table(self, layout: TableLayout) -> None:
        execute, table = self._cursor.execute, layout.quoted_table
        new_table = self.dialect.quote(layout.target.schema, f"{self._staging_name}_new")
        old_table = self.dialect.quote(layout.target.schema, f"{self._staging_name}_old")
        execute(f"CREATE TABLE {new_table} SELECT * FROM {self._staging_table}")
        try:
            execute(f"RENAME TABLE {table} TO {old_table}, {new_table} TO {table}")
            try:
                execute(f"DROP TABLE {old_table}")
            except pymysql.Error:  # it is a view, or a foreign key references it
                execute(f"RENAME TABLE {table} TO {new_table}, {old_table} TO {table}")
                raise
        finally:
            execute(f"DROP TABLE IF EXISTS {new_table}")
