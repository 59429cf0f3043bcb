"""The SQL dialects by the names that DIALECT accepts."""

from dmxlite.interchange.sql.dialects import Dialect, Postgres, Spark, TSql
from dmxlite.interchange.sql.non_lateral_dialects import MySql, Sqlite

DIALECTS: dict[str, Dialect] = {
    "duckdb": Dialect(),
    "postgres": Postgres(),
    "postgresql": Postgres(),
    "tsql": TSql(),
    "t-sql": TSql(),
    "spark": Spark(),
    "sqlite": Sqlite(),
    "mysql": MySql(),
    "mariadb": MySql(),
}
