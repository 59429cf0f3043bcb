"""Explicit (CAST, CONVERT) and implicit type conversions."""

from dmxlite.common.conversions import DATE_RANGE_MESSAGE
from dmxlite.common.errors import ProgrammingError
from dmxlite.io.readers.duckdb_connection import quote_literal
from dmxlite.io.tsql.date_text import build_date_formatter, build_date_parser
from dmxlite.io.tsql.errors import raise_unsupported
from dmxlite.io.tsql.operands import bind_operands
from dmxlite.io.tsql.time_zones import apply_utc_offset, from_local_time, to_local_time
from dmxlite.io.tsql.types import (
    DATETIME,
    DATETIME2,
    FILE_DECIMAL,
    FLOAT,
    MAX_PRECISION,
    NUMERIC_KINDS,
    REAL,
    SMALL_DATETIME,
    Kind,
    Type,
    Value,
)

DAY_ZERO = "TIMESTAMP '1900-01-01'"
MICROSECONDS_PER_DAY = 86_400_000_000

_DECIMAL_PATTERN = r"[+-]?(\d+\.?\d*|\.\d+)"
_NUMBER_PATTERNS = {
    Kind.INT: r"([+-]?\d+)?",
    Kind.BIT: r"([+-]?\d+)?",
    Kind.DECIMAL: _DECIMAL_PATTERN,
    Kind.MONEY: f"({_DECIMAL_PATTERN})?",
    Kind.FLOAT: rf"({_DECIMAL_PATTERN}([eE][+-]?\d+)?)?",
}
_INTEGER_TYPES_BY_PRECISION = {3: "UTINYINT", 5: "SMALLINT", 10: "INTEGER", 19: "BIGINT"}
_DATETIME_DAY_RANGE = "-53690 AND 2958463.99999999"  # 1753 to 9999


def build_error_guard(condition: str, message: str, sql: str) -> str:
    """Return SQL that raises `message` where `condition` is true, and otherwise evaluates `sql`."""
    return f"CASE WHEN {condition} THEN error({quote_literal(message)}) ELSE {sql} END"


def guard_date_range(timestamp: str) -> str:
    is_out_of_range = (
        f"{timestamp} NOT BETWEEN TIMESTAMP '0001-01-01' AND TIMESTAMP '9999-12-31 23:59:59.999999'"
    )
    return build_error_guard(is_out_of_range, DATE_RANGE_MESSAGE, timestamp)


def coerce(value: Value, target_type: Type) -> Value:
    """Convert `value` implicitly to the type that an operator or a function requires."""
    if Kind.OTHER in (value.kind, target_type.kind) and value.kind not in (target_type.kind, Kind.NULL):
        raise_unsupported("operations on a list, binary or other non-scalar column")
    if target_type.time_zone:
        return _coerce_to_zoned(value, target_type)
    if target_type.kind is Kind.DATETIME:
        value = to_local_time(value)
    has_same_storage = (value.kind, value.type.scale) == (target_type.kind, target_type.scale)
    if has_same_storage or target_type.kind in (Kind.NULL, Kind.OTHER):
        return Value(value.sql, target_type)
    if value.kind is target_type.kind is Kind.DATETIME:
        return Value(value.sql, target_type)
    if value.kind is Kind.DATETIME and target_type.kind in NUMERIC_KINDS:
        raise ProgrammingError(
            "a datetime cannot be implicitly converted to a number", hint="use DATEDIFF or DATEPART"
        )
    return cast(value, target_type)


def _coerce_to_zoned(value: Value, target_type: Type) -> Value:
    if value.type.time_zone:
        return Value(value.sql, target_type)
    local_time = coerce(value, DATETIME2)
    if value.kind is Kind.TEXT:
        return apply_utc_offset(value, local_time.sql, target_type)
    return from_local_time(local_time.sql, target_type)


def cast(value: Value, target_type: Type, style: int | None = None, is_try_cast: bool = False) -> Value:
    """Convert `value` explicitly. With `is_try_cast`, a value that cannot be converted gives NULL."""
    return bind_operands(
        lambda operand: Value(
            _CastBuilder(operand, target_type, style, is_try_cast).build_sql(), target_type
        ),
        to_local_time(value),
    )


def to_unscaled_integer(sql: str, scale: int) -> str:
    """Return SQL for the decimal `sql` times 10^`scale`, as an exact integer."""
    if not scale:
        return f"CAST({sql} AS HUGEINT)"
    text = f"CAST(CAST({sql} AS DECIMAL({MAX_PRECISION}, {scale})) AS VARCHAR)"
    return f"CAST(replace({text}, '.', '') AS HUGEINT)"


def from_unscaled_integer(digits: str, scale: int) -> str:
    """Return SQL for the inverse of `to_unscaled_integer`."""
    unit = f"CAST('{10**-scale:.{scale}f}' AS DECIMAL({MAX_PRECISION}, {scale}))"
    return f"(CAST({digits} AS DECIMAL({MAX_PRECISION}, 0)) * {unit})"


class _CastBuilder:
    """Generates the SQL of one conversion."""

    def __init__(self, value: Value, target_type: Type, style: int | None, is_try_cast: bool) -> None:
        self._value, self._target_type = value, target_type
        self._style, self._is_try_cast = style, is_try_cast

    def build_sql(self) -> str:
        value, target_type = self._value, self._target_type
        if value.kind is Kind.NULL:
            return f"CAST({value.sql} AS {target_type.duckdb_type})"
        kinds = {value.kind, target_type.kind}
        accepts_style = Kind.TEXT in kinds and kinds <= {Kind.TEXT, Kind.DATE, Kind.DATETIME}
        if self._style and not accepts_style:
            raise_unsupported(f"style {self._style} from {value.type} to {target_type}")
        if target_type.kind is Kind.TEXT:
            return self._convert_to_text()
        if target_type.kind in (Kind.BIT, *NUMERIC_KINDS):
            return self._convert_to_number()
        if target_type.kind is Kind.TIME and value.kind in (Kind.TEXT, Kind.TIME, Kind.DATETIME):
            return self._build_cast(value.sql, "TIME")
        return self._round_timestamp(self._convert_to_timestamp())

    def _round_timestamp(self, timestamp: str) -> str:
        """Return SQL that rounds `timestamp` to the resolution of the target type."""
        target_type = self._target_type
        if target_type == SMALL_DATETIME:
            return f"date_trunc('minute', {timestamp} + to_milliseconds(30_001))"
        if target_type.digits:
            unit = 10 ** (6 - target_type.scale)
            microseconds = f"(microsecond({timestamp}) + {unit // 2}) // {unit} * {unit}"
            return f"(date_trunc('minute', {timestamp}) + to_microseconds({microseconds}))"
        if target_type == DATETIME:
            ticks = f"round((epoch_us({timestamp}) - epoch_us(date_trunc('day', {timestamp}))) * 3 / 10000)"
            return (
                f"(date_trunc('day', {timestamp}) + to_milliseconds(CAST(round({ticks} * 10 / 3) AS BIGINT)))"
            )
        return f"CAST({timestamp} AS {target_type.duckdb_type})"

    def _build_cast(self, sql: str, duckdb_type: str) -> str:
        return f"{'TRY_' * self._is_try_cast}CAST({sql} AS {duckdb_type})"

    def _build_failure(self) -> str:
        message = f"concat('cannot convert ''', {self._value.sql}, ''' to {self._target_type}')"
        return "NULL" if self._is_try_cast else f"error({message})"

    def _guard(self, condition: str, sql: str) -> str:
        """Return SQL that evaluates `sql` unless `condition` is false, in which case the conversion fails."""
        return f"CASE WHEN NOT ({condition}) THEN {self._build_failure()} ELSE {sql} END"

    def _raise_unsupported(self) -> str:
        raise_unsupported(f"converting {self._value.type} to {self._target_type}")

    def _convert_to_number(self) -> str:
        (sql, _), kind, target_type = self._value, self._value.kind, self._target_type
        if kind is Kind.TEXT:
            text = f"trim({sql}, ' ')"
            if target_type.kind is Kind.MONEY:
                text = f"regexp_replace({text}, '[$,]', '', 'g')"
            elif target_type.kind is Kind.BIT:
                text = f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
            number = self._check_range(f"CASE {text} WHEN '' THEN '0' ELSE {text} END")
            return self._guard(f"regexp_full_match({text}, '{_NUMBER_PATTERNS[target_type.kind]}')", number)
        if kind is Kind.DATETIME:
            sql = f"((epoch_us({sql}) - epoch_us({DAY_ZERO})) / {MICROSECONDS_PER_DAY})"
        elif kind not in (Kind.BIT, *NUMERIC_KINDS):
            return self._raise_unsupported()
        if target_type.kind is Kind.INT and kind not in (Kind.BIT, Kind.INT):
            sql = f"round({sql})" if kind in (Kind.MONEY, Kind.DATETIME) else f"trunc({sql})"
        if target_type.kind is Kind.FLOAT and kind in (Kind.MONEY, Kind.DECIMAL):
            sql = f"CAST({sql} AS VARCHAR)"  # DuckDB's direct cast may be off in the last digit
        if self._value.type == FILE_DECIMAL and target_type.kind in (Kind.MONEY, Kind.DECIMAL):
            sql = f"CAST({sql} AS VARCHAR)"
        return self._check_range(sql)

    def _check_range(self, sql: str) -> str:
        target_type = self._target_type
        if target_type.kind is Kind.BIT:
            return f"(CAST({sql} AS DOUBLE) <> 0)"
        if target_type.kind is Kind.INT:
            narrow_type = _INTEGER_TYPES_BY_PRECISION.get(target_type.digits, "INTEGER")
        elif target_type.kind is Kind.FLOAT:
            narrow_type = "FLOAT" if target_type == REAL else FLOAT.duckdb_type
        else:
            narrow_type = f"DECIMAL({target_type.digits}, {target_type.scale})"
        return f"CAST({self._build_cast(sql, narrow_type)} AS {target_type.duckdb_type})"

    def _convert_to_text(self) -> str:
        (sql, source_type), target_type = self._value, self._target_type
        match source_type.kind:
            case Kind.TEXT:
                text = sql
            case Kind.BIT | Kind.INT | Kind.DECIMAL:
                text = f"CAST(CAST({sql} AS DECIMAL({MAX_PRECISION}, {source_type.scale})) AS VARCHAR)"
            case Kind.MONEY:
                text = f"CAST(CAST({sql} AS DECIMAL({MAX_PRECISION}, 2)) AS VARCHAR)"
            case Kind.FLOAT if source_type == FILE_DECIMAL:
                text = f"printf('%.15g', {sql})"
            case Kind.FLOAT:  # six digits, and three in an exponent
                text = rf"regexp_replace(printf('%.6g', {sql}), 'e([+-])(\d\d)$', 'e\10\2')"
            case Kind.DATE | Kind.DATETIME:
                text = build_date_formatter(self._value, self._style, target_type.digits)
            case _:
                return self._raise_unsupported()
        if not target_type.digits:
            return text
        sized_text = (
            f"rpad({text}, {target_type.digits}, ' ')"
            if target_type.is_padded
            else f"left({text}, {target_type.digits})"
        )
        return (
            self._guard(f"length({text}) <= {target_type.digits}", sized_text)
            if source_type.kind in NUMERIC_KINDS
            else sized_text
        )

    def _convert_to_timestamp(self) -> str:
        (sql, _), kind = self._value, self._value.kind
        if kind in (Kind.DATE, Kind.DATETIME) and self._target_type.kind is not Kind.TIME:
            return f"CAST({sql} AS TIMESTAMP)"
        if kind in NUMERIC_KINDS and self._target_type.kind is Kind.DATETIME:
            elapsed = f"CAST(CAST({sql} AS DOUBLE) * {MICROSECONDS_PER_DAY} AS BIGINT)"
            return self._guard(
                f"{sql} BETWEEN {_DATETIME_DAY_RANGE}", f"({DAY_ZERO} + to_microseconds({elapsed}))"
            )
        if kind is not Kind.TEXT:
            return self._raise_unsupported()
        text = f"trim({sql}, ' ')"
        parsed = f"CASE WHEN {text} = '' THEN {DAY_ZERO} ELSE {build_date_parser(text, self._style)} END"
        return f"coalesce({parsed}, CASE WHEN {text} IS NOT NULL THEN {self._build_failure()} END)"
