"""The dialects of SQLite and MySQL, which have neither a common lateral join nor a Boolean type."""

import re
from collections.abc import Sequence
from datetime import datetime

from sqlglot import exp

from dmxlite.common.conversions import FALSE_WORDS, TRUE_WORDS
from dmxlite.interchange.sql import layouts
from dmxlite.interchange.sql.builders import (
    Sql,
    build_binary,
    build_call,
    build_case,
    build_named_type,
    cast,
    double_literal,
    integer_literal,
)
from dmxlite.interchange.sql.dialects import EPOCH, Dialect, build_tanh_from_exp

_MAX_SQLITE_ARGUMENTS = 100  # builds before 3.48 allow 127


def _parse_boolean(text: Sql, default: Sql) -> Sql:
    """Return 1 or 0 for the spellings that dmxlite reads as a Boolean."""
    branches = [
        (exp.Literal.string(word), integer_literal(value))
        for value, words in ((1, TRUE_WORDS), (0, FALSE_WORDS))
        for word in words
    ]
    return build_case(branches, default, build_call("LOWER", text))


class Sqlite(Dialect):
    """A timestamp is text of the form 2025-03-04 09:30:00.000000."""

    name = "sqlite"
    title = "SQLite"
    character_function = "CHAR"
    type_function = None
    has_ascii_lowercase = True

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_scalar_subqueries(table, steps, results)

    def build_boolean(self, value: bool) -> Sql:
        return integer_literal(int(value))

    def build_timestamp(self, value: datetime) -> Sql:
        return exp.Literal.string(value.replace(tzinfo=None).isoformat(" ", "microseconds"))

    def cast_to_boolean(self, value: Sql) -> Sql:
        return _parse_boolean(value, exp.Null())

    def cast_to_double(self, value: Sql) -> Sql:
        """SQLite imports an empty CSV cell as empty text, which the cast would turn into 0."""
        return cast(build_call("NULLIF", value, exp.Literal.string("")), "DOUBLE")

    def cast_to_timestamp(self, value: Sql) -> Sql:
        """SQLite's date functions round to milliseconds, so the fraction of a second is formatted apart."""
        microseconds = build_call("PRINTF", exp.Literal.string(".%06d"), _extract_microseconds(value.copy()))
        return self.concatenate(build_call("DATETIME", _truncate_to_seconds(value)), microseconds)

    def apply_binary_collation(self, text: Sql) -> Sql:
        return text  # a function's result does not inherit the column's collation

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        seconds = build_call("STRFTIME", exp.Literal.string("%s"), _truncate_to_seconds(timestamp.copy()))
        whole_part = build_binary(exp.Mul, seconds, integer_literal(1_000_000))
        return build_binary(exp.Add, whole_part, _extract_microseconds(timestamp))

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        seconds = build_binary(exp.Div, count, double_literal(1000))
        return build_call(
            "STRFTIME", exp.Literal.string("%Y-%m-%d %H:%M:%f000"), seconds, exp.Literal.string("unixepoch")
        )

    def build_greatest(self, values: Sequence[Sql]) -> Sql:
        if len(values) > _MAX_SQLITE_ARGUMENTS:
            middle = len(values) // 2
            values = [self.build_greatest(values[:middle]), self.build_greatest(values[middle:])]
        return build_call("MAX", *values)


def _truncate_to_seconds(timestamp: Sql) -> Sql:
    return build_call("SUBSTR", timestamp, integer_literal(1), integer_literal(19))


def _extract_microseconds(timestamp: Sql) -> Sql:
    """The leading 0 keeps a UTC offset from being read as the fraction."""
    suffix = build_call("SUBSTR", timestamp, integer_literal(20))
    fraction = cast(exp.DPipe(this=exp.Literal.string("0"), expression=suffix), "DOUBLE")
    return cast(build_call("ROUND", build_binary(exp.Mul, fraction, double_literal(1e6))), "BIGINT")


class MySql(Dialect):
    name = "mysql"
    title = "MySQL"
    type_function = None
    supports_text_steps = False
    # The meaning of a backslash depends on sql_mode.
    unsafe_text_pattern = re.compile(r"([\x00-\x1f\\])")

    def is_valid_length(self, name: str) -> bool:
        return len(name) <= 64

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_json_table_joins(table, steps, results)

    def build_character(self, code_point: int) -> Sql:
        return exp.Introducer(this="_utf8mb4", expression=exp.HexString(this=f"{code_point:02x}"))

    def build_string_literal(self, value: str) -> Sql:
        return exp.Introducer(this="_utf8mb4", expression=exp.Literal.string(value))

    def concatenate(self, left: Sql, right: Sql) -> Sql:
        return build_call("CONCAT", left, right)

    def cast_to_boolean(self, value: Sql) -> Sql:
        """The default covers a BIT column, whose text is a control character."""
        return _parse_boolean(_cast_to_text(value.copy()), build_binary(exp.NEQ, value, integer_literal(0)))

    def widen_real(self, column: Sql) -> Sql:
        """Through text, since a direct cast turns 0.1 into 0.10000000149."""
        return _cast_to_text(column)

    def cast_to_double(self, value: Sql) -> Sql:
        return cast(value, "DOUBLE")

    def cast_to_timestamp(self, value: Sql) -> Sql:
        return exp.Cast(this=value, to=build_named_type("DATETIME(6)"))

    def trim_trailing_spaces(self, value: Sql) -> Sql:
        return build_call("RTRIM", _cast_to_text(value))

    def apply_binary_collation(self, text: Sql) -> Sql:
        return exp.Cast(this=text, to=build_named_type("BINARY"))

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        return build_call("TIMESTAMPDIFF", exp.var("MICROSECOND"), self.build_literal(EPOCH), timestamp)

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        microseconds = build_binary(exp.Mul, cast(count, "BIGINT"), integer_literal(1000))
        return build_call("TIMESTAMPADD", exp.var("MICROSECOND"), microseconds, self.build_literal(EPOCH))

    def build_tanh(self, column: Sql) -> Sql:
        return build_tanh_from_exp(column)


def _cast_to_text(value: Sql) -> Sql:
    return exp.Cast(this=value, to=build_named_type("CHAR CHARACTER SET utf8mb4"))
