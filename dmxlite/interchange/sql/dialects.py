"""The differences between SQL dialects that sqlglot does not handle."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dmxlite.common.conversions import MICROSECONDS_PER_DAY
from dmxlite.common.errors import NotSupportedError, ProgrammingError
from dmxlite.common.identifiers import quote_name, quote_string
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

EPOCH = datetime(1970, 1, 1)
_MILLISECONDS_PER_DAY = MICROSECONDS_PER_DAY / 1e3


class Dialect:
    """The DuckDB dialect, which subclasses override. `name` is sqlglot's name for the dialect."""

    name = "duckdb"
    title = "DuckDB"
    timestamp_type = "TIMESTAMP"
    character_function = "CHR"
    type_function: str | None = "TYPEOF"  # None where zoned timestamps cannot be converted to an IANA zone
    has_contextual_lowercase = False  # see `find_special_capitals`
    has_ascii_lowercase = False  # see `find_non_ascii_capitals`
    supports_text_steps = True  # whether an intermediate value may be text
    unsafe_name_pattern = re.compile("\x00")
    # Editors change line ends, a line `GO` ends a batch, and sqlcmd and Spark replace $(name) and ${name}
    # even within quotes. So these characters are written as code points.
    unsafe_text_pattern = re.compile(r"([\x00-\x1f]|\$(?=[({]))")

    def quote_identifier(self, name: str) -> exp.Identifier:
        if unsafe_match := self.unsafe_name_pattern.search(name):
            raise NotSupportedError(
                f"{self.title} cannot be given the name {quote_name(name)}, "
                f"which contains {unsafe_match[0]!r}",
                hint="give the column another name in the model, with AS",
            )
        return exp.Identifier(this=name, quoted=True)

    def is_valid_length(self, name: str) -> bool:
        """Return whether `name` is within the identifier length limit."""
        return True

    def parse_table_name(self, text: str) -> exp.Table:
        """Parse `text` as the database would, and return the table with every part quoted."""
        try:
            table = exp.to_table(text, dialect=self.name)
        except SqlglotError:
            table = exp.Table()
        if not isinstance(table.this, exp.Identifier | exp.Dot) or not all(
            isinstance(part, exp.Identifier) and part.name for part in table.parts
        ):
            raise ProgrammingError(
                f"{quote_string(text)} is not the name of a table",
                hint="write it as in TABLE = 'dbo.Leads'",
            )
        for part in table.parts:
            name = part.name if part.args.get("quoted") else self.fold_unquoted_name(part.name)
            part.set("this", self.quote_identifier(name).name)
            part.set("quoted", True)
        return table

    def fold_unquoted_name(self, name: str) -> str:
        """Return the name to which the database resolves the unquoted identifier `name`."""
        return name

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_cte_chain(table, steps, results)

    def build_double(self, value: float) -> Sql:
        """Return a literal that has type double even in an expression with no other double."""
        return double_literal(value)

    def build_text(self, value: str) -> Sql:
        fragments = [
            self.build_character(ord(fragment)) if index % 2 else self.build_string_literal(fragment)
            for index, fragment in enumerate(self.unsafe_text_pattern.split(value))
            if fragment or not value
        ]
        return fragments[0] if len(fragments) == 1 else exp.Paren(this=reduce(self.concatenate, fragments))

    def build_character(self, code_point: int) -> Sql:
        return build_call(self.character_function, integer_literal(code_point))

    def build_string_literal(self, value: str) -> Sql:
        return exp.Literal.string(value)

    def concatenate(self, left: Sql, right: Sql) -> Sql:
        return exp.DPipe(this=left, expression=right)

    def build_literal(self, value: Any) -> Sql:
        match value:
            case None:
                return exp.Null()
            case bool():
                return self.build_boolean(value)
            case int():
                return integer_literal(value)
            case float():
                return self.build_double(value)
            case datetime():
                return self.build_timestamp(value)
        return self.build_text(value)

    def build_timestamp(self, value: datetime) -> Sql:
        return self.cast_to_timestamp(exp.Literal.string(value.isoformat()))

    def cast_to_timestamp(self, value: Sql) -> Sql:
        return cast(value, self.timestamp_type)

    def build_boolean(self, value: bool) -> Sql:
        return exp.Boolean(this=value)

    def cast_to_boolean(self, value: Sql) -> Sql:
        return cast(value, "BOOLEAN")

    def widen_real(self, column: Sql) -> Sql:
        """Return a DOUBLE input as dmxlite reads it from this database if `column` is single precision."""
        return column

    def cast_to_double(self, value: Sql) -> Sql:
        """Cast `value` to double, with NULL for NaN."""
        return build_call("NULLIF", cast(value, "DOUBLE"), cast(exp.Literal.string("NaN"), "DOUBLE"))

    def trim_trailing_spaces(self, value: Sql) -> Sql:
        """Return `value` as trimmed text in the collation of literals, so LOWER treats both alike."""
        return build_call("RTRIM", cast(value, "TEXT"), exp.Literal.string(" "))

    def apply_binary_collation(self, text: Sql) -> Sql:
        """Make `text` compare by code point, whatever the column's collation."""
        return exp.Collate(this=text, expression=exp.Identifier(this="C", quoted=True))

    def convert_to_local_time(self, column: Sql, time_zone: str | None) -> Sql:
        """Return a naive timestamp. A zoned `column` is converted to `time_zone`, not the session's."""
        naive = self.cast_to_timestamp(column)
        if time_zone is None or self.type_function is None:
            return naive
        is_offset = time_zone.startswith(("+", "-"))  # as a zone's name, PostgreSQL would invert its sign
        zone_name = exp.Literal.string("UTC" if is_offset else time_zone)
        local = build_call("TIMEZONE", zone_name, cast(column.copy(), "TIMESTAMPTZ"))
        if is_offset:
            offset = cast(exp.Literal.string(f"{time_zone[1:3]} hours {time_zone[-2:]} minutes"), "INTERVAL")
            local = build_binary(exp.Add if time_zone[0] == "+" else exp.Sub, local, offset)
        type_name = build_call("LOWER", cast(build_call(self.type_function, column.copy()), "TEXT"))
        return build_case(
            [(build_binary(exp.EQ, type_name, exp.Literal.string("timestamp with time zone")), local)], naive
        )

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        """Return the microseconds from 1970-01-01 to `timestamp`."""
        return build_call("EPOCH_US", timestamp)

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        """Return the timestamp `count` milliseconds after 1970-01-01. `count` is an integral double."""
        return build_call("EPOCH_MS", cast(count, "BIGINT"))

    def build_greatest(self, values: Sequence[Sql]) -> Sql:
        return build_call("GREATEST", *values)

    def build_tanh(self, column: Sql) -> Sql:
        return build_call("TANH", column)


class Postgres(Dialect):
    name = "postgres"
    title = "PostgreSQL"
    type_function = "PG_TYPEOF"
    has_ascii_lowercase = True  # in a database with the C locale

    def is_valid_length(self, name: str) -> bool:
        return len(name.encode()) <= 63

    def fold_unquoted_name(self, name: str) -> str:
        return name.encode().lower().decode()

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_nested_lateral_join(table, steps, results)

    def build_double(self, value: float) -> Sql:
        return cast(double_literal(value), "DOUBLE")

    def build_text(self, value: str) -> Sql:
        if "\x00" in value:
            raise NotSupportedError(
                f"the state {value[:60]!r} contains a NUL character, which PostgreSQL does not allow",
                hint="remove it in the training data",
            )
        return super().build_text(value)

    def widen_real(self, column: Sql) -> Sql:
        """Through text, since a direct cast turns 0.1 into 0.10000000149."""
        is_real = build_binary(
            exp.EQ, cast(build_call("PG_TYPEOF", column.copy()), "TEXT"), exp.Literal.string("real")
        )
        return build_case([(is_real, cast(cast(column.copy(), "TEXT"), "DOUBLE"))], cast(column, "DOUBLE"))

    def cast_to_boolean(self, value: Sql) -> Sql:
        return cast(cast(value, "TEXT"), "BOOLEAN")  # there is no cast from SMALLINT or BIGINT

    def trim_trailing_spaces(self, value: Sql) -> Sql:
        return exp.Collate(
            this=super().trim_trailing_spaces(value), expression=self.quote_identifier("default")
        )

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        return build_binary(
            exp.Mul, exp.Extract(this=exp.var("EPOCH"), expression=timestamp), integer_literal(1_000_000)
        )

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        days, remainder = _split_milliseconds(count)
        day, millisecond = (
            cast(exp.Literal.string(interval), "INTERVAL") for interval in ("1 day", "1 millisecond")
        )
        start = build_binary(exp.Add, self.build_literal(EPOCH), build_binary(exp.Mul, days, day))
        return build_binary(exp.Add, start, build_binary(exp.Mul, remainder, millisecond))


class Spark(Dialect):
    name = "spark"
    title = "Spark"
    type_function = None
    timestamp_type = "TIMESTAMPNTZ"
    has_contextual_lowercase = True
    unsafe_name_pattern = re.compile(r"\x00|\$\{")

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_lateral_joins(table, steps, results)

    def trim_trailing_spaces(self, value: Sql) -> Sql:
        return build_call("RTRIM", cast(value, "TEXT"))

    def apply_binary_collation(self, text: Sql) -> Sql:
        return text

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        return build_call("TIMESTAMPDIFF", exp.var("MICROSECOND"), self.build_literal(EPOCH), timestamp)

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        return _add_milliseconds("TIMESTAMPADD", self.build_literal(EPOCH), count)


class TSql(Dialect):
    name = "tsql"
    title = "SQL Server"
    type_function = None
    character_function = "NCHAR"
    unsafe_name_pattern = re.compile(r"[\x00\r\n]|\$\(")

    def is_valid_length(self, name: str) -> bool:
        return len(name.encode("utf-16-le")) <= 2 * 128

    def build_query(self, table: exp.Table, steps: dict[str, list[Sql]], results: list[Sql]) -> exp.Select:
        return layouts.build_cross_applies(table, steps, results)

    def build_string_literal(self, value: str) -> Sql:
        return exp.National(this=value)

    def concatenate(self, left: Sql, right: Sql) -> Sql:
        return exp.Add(this=left, expression=right)

    def build_boolean(self, value: bool) -> Sql:
        return cast(integer_literal(int(value)), "BOOLEAN")

    def widen_real(self, column: Sql) -> Sql:
        """Through text, where the six digits that SQL Server prints identify the value."""
        text = exp.Cast(this=column.copy(), to=exp.DataType.build("VARCHAR(30)", dialect="tsql"))
        as_real = build_named_type("REAL")
        round_trips = build_binary(exp.EQ, exp.Cast(this=text.copy(), to=as_real), column.copy())
        widened = build_case([(round_trips, cast(text, "DOUBLE"))], cast(column.copy(), "DOUBLE"))
        has_four_bytes = build_binary(exp.EQ, build_call("DATALENGTH", column.copy()), integer_literal(4))
        return build_case([(has_four_bytes, widened)], cast(column, "DOUBLE"))

    def cast_to_double(self, value: Sql) -> Sql:
        return cast(value, "DOUBLE")

    def trim_trailing_spaces(self, value: Sql) -> Sql:
        text = exp.Cast(this=value, to=exp.DataType.build("NVARCHAR(MAX)", dialect="tsql"))
        return exp.Collate(this=build_call("RTRIM", text), expression=exp.var("DATABASE_DEFAULT"))

    def apply_binary_collation(self, text: Sql) -> Sql:
        return exp.Collate(this=text, expression=exp.var("Latin1_General_100_BIN2"))

    def to_epoch_microseconds(self, timestamp: Sql) -> Sql:
        return build_call("DATEDIFF_BIG", exp.var("MICROSECOND"), self.build_literal(EPOCH), timestamp)

    def from_epoch_milliseconds(self, count: Sql) -> Sql:
        return _add_milliseconds("DATEADD", self.build_literal(EPOCH), count)

    def build_greatest(self, values: Sequence[Sql]) -> Sql:
        """Use MAX over VALUES, because GREATEST requires SQL Server 2022."""
        alias = exp.TableAlias(this=exp.to_identifier("candidates"), columns=[exp.to_identifier("amount")])
        rows = exp.Values(expressions=[exp.Tuple(expressions=[value]) for value in values], alias=alias)
        maximum = exp.Max(this=exp.column("amount", "candidates"))
        return exp.Subquery(this=exp.Select(expressions=[maximum]).from_(rows, copy=False))

    def build_tanh(self, column: Sql) -> Sql:
        return build_tanh_from_exp(column)


def build_tanh_from_exp(column: Sql) -> Sql:
    """For a database without TANH. Beyond ±20 it is ±1 in double precision, and EXP could overflow."""
    denominator = build_binary(
        exp.Add,
        build_call("EXP", build_binary(exp.Mul, double_literal(2), column.copy())),
        double_literal(1),
    )
    saturation_branches = [
        (build_binary(operator, column.copy(), double_literal(20 * sign)), double_literal(sign))
        for operator, sign in ((exp.GT, 1), (exp.LT, -1))
    ]
    return build_case(
        saturation_branches,
        build_binary(exp.Sub, double_literal(1), build_binary(exp.Div, double_literal(2), denominator)),
    )


def _split_milliseconds(milliseconds: Sql) -> tuple[Sql, Sql]:
    """Return whole days and the remaining milliseconds, because date arithmetic takes 32-bit integers."""
    days = build_call(
        "FLOOR", build_binary(exp.Div, milliseconds.copy(), double_literal(_MILLISECONDS_PER_DAY))
    )
    remainder = build_binary(
        exp.Sub,
        milliseconds.copy(),
        build_binary(exp.Mul, days.copy(), double_literal(_MILLISECONDS_PER_DAY)),
    )
    return cast(days, "INT"), cast(remainder, "INT")


def _add_milliseconds(function: str, start: Sql, milliseconds: Sql) -> Sql:
    days, remainder = _split_milliseconds(milliseconds)
    return build_call(
        function, exp.var("MILLISECOND"), remainder, build_call(function, exp.var("DAY"), days, start)
    )
