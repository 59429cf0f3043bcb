"""Zoned timestamps, SQL Server's datetimeoffset.

A zoned value is a naive UTC timestamp in DuckDB, and its Type has the zone. So it compares, sorts and groups
by instant, whatever the session's zone, and is converted only where a rule needs its local time.
"""

from dmxlite.io.duckdb_query import get_duckdb_zone_name
from dmxlite.io.readers.duckdb_connection import quote_literal
from dmxlite.io.tsql.types import DATETIME2, Type, Value

_UTC_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(z|[+-]\d\d:\d\d) *$"


def to_local_time(value: Value) -> Value:
    """Return the naive local time of a zoned `value`, and any other value unchanged."""
    if not value.type.time_zone:
        return value
    zone = quote_literal(get_duckdb_zone_name(value.type.time_zone))
    return Value(f"timezone({zone}, timezone('UTC', {value.sql}))", DATETIME2)


def from_local_time(sql: str, result_type: Type) -> Value:
    """Return the local timestamp `sql` as a value of `result_type`, which may be zoned."""
    if not result_type.time_zone:
        return Value(sql, result_type)
    zone = quote_literal(get_duckdb_zone_name(result_type.time_zone))
    return Value(f"timezone('UTC', timezone({zone}, {sql}))", result_type)


def apply_utc_offset(text: Value, local_sql: str, result_type: Type) -> Value:
    """Return the instant of `text`, which parses as `local_sql`. Without an offset it is a local time."""
    offset = f"regexp_extract({text.sql}, '{_UTC_OFFSET}', 1)"
    at_offset = f"{local_sql} - CAST(replace(ltrim(upper({offset}), '+'), 'Z', '00:00') AS INTERVAL)"
    in_zone = from_local_time(local_sql, result_type).sql
    return Value(f"CASE WHEN {offset} = '' THEN {in_zone} ELSE {at_offset} END", result_type)
