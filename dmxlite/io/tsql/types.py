"""SQL Server's data types, and their precedence and precision rules."""

from collections.abc import Iterable
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from sqlglot import exp

from dmxlite.common.conversions import is_text
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.time_zones import get_time_zone
from dmxlite.io.tsql.errors import (
    raise_unsupported,
)

MAX_PRECISION = 38


class Kind(IntEnum):
    """Type families in ascending order of precedence. NULL is also the type of every untyped value."""

    NULL = 0
    TEXT = 1
    BIT = 2
    INT = 3
    MONEY = 4
    DECIMAL = 5
    FLOAT = 6
    TIME = 7
    DATE = 8
    DATETIME = 9
    OTHER = 10


class Type(NamedTuple):
    """`digits` is the precision of a number, or the maximum length of text (0 for unlimited)."""

    kind: Kind
    digits: int = 0
    scale: int = 0
    is_padded: bool = False
    time_zone: str = ""  # of a datetimeoffset, whose SQL value is in UTC

    def __str__(self) -> str:
        return self.kind.name.lower()

    @property
    def duckdb_type(self) -> str:
        """The DuckDB storage type. It is wide, so that DuckDB never overflows before SQL Server would."""
        if self.kind in (Kind.MONEY, Kind.DECIMAL):
            return f"DECIMAL({MAX_PRECISION}, {self.scale})"
        return _DUCKDB_TYPES[self.kind]


class Value(NamedTuple):
    """A typed expression in DuckDB's SQL, safe to embed without parentheses."""

    sql: str
    type: Type

    @property
    def kind(self) -> Kind:
        return self.type.kind


NULL, TEXT, FLOAT, OTHER = Type(Kind.NULL), Type(Kind.TEXT), Type(Kind.FLOAT), Type(Kind.OTHER)
BIT, INT, BIGINT, MONEY = Type(Kind.BIT, 1), Type(Kind.INT, 10), Type(Kind.INT, 19), Type(Kind.MONEY, 19, 4)
TIME, DATE, DATETIME2 = Type(Kind.TIME), Type(Kind.DATE), Type(Kind.DATETIME)
REAL = Type(Kind.FLOAT, 24)
# A decimal from a text file, whose precision and scale are unknown. It is stored as a double, and stands
# for that double's shortest decimal representation.
FILE_DECIMAL = Type(Kind.FLOAT, 15)
DATETIME = Type(Kind.DATETIME, scale=3)  # has a resolution of 1/300 second
SMALL_DATETIME = Type(Kind.DATETIME, 16)
NUMERIC_KINDS = (Kind.INT, Kind.MONEY, Kind.DECIMAL, Kind.FLOAT)
NULL_VALUE = Value("NULL", NULL)

_DUCKDB_TYPES = {
    Kind.NULL: "BIGINT",
    Kind.TEXT: "VARCHAR",
    Kind.BIT: "BOOLEAN",
    Kind.INT: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.TIME: "TIME",
    Kind.DATE: "DATE",
    Kind.DATETIME: "TIMESTAMP",
}
_TYPES_BY_NAME = {
    "BIT": BIT,
    "UTINYINT": Type(Kind.INT, 3),
    "SMALLINT": Type(Kind.INT, 5),
    "INT": INT,
    "BIGINT": BIGINT,
    "MONEY": MONEY,
    "SMALLMONEY": Type(Kind.MONEY, 10, 4),
    "FLOAT": FLOAT,
    "DOUBLE": FLOAT,
    "UDOUBLE": REAL,
    "TEXT": TEXT,
    "DATE": DATE,
    "TIME": TIME,
    "DATETIME": DATETIME,
    "DATETIME2": DATETIME2,
    "SMALLDATETIME": SMALL_DATETIME,
}


def parse_type(node: exp.Expr) -> Type:
    """Return the Type that the target `node` of a CAST or CONVERT names."""
    name = node.this.name if isinstance(node, exp.DataType) else ""
    sizes = [int(parameter.name) if parameter.name.isdecimal() else 0 for parameter in node.expressions]
    if name in ("VARCHAR", "NVARCHAR", "CHAR", "NCHAR"):
        return Type(Kind.TEXT, sizes[0] if sizes else 30, is_padded="VAR" not in name)
    if name == "DECIMAL":
        digits, scale = [*sizes, 0][:2] if sizes else (18, 0)
        if not (scale <= digits and 0 < digits <= MAX_PRECISION):
            raise ProgrammingError(f"there is no type decimal({digits}, {scale})")
        return Type(Kind.DECIMAL, digits, scale)
    if name == "FLOAT" and sizes:
        return REAL if sizes[0] <= REAL.digits else FLOAT
    if name == "DATETIME2" and sizes:
        return Type(Kind.DATETIME, 20 + sizes[0], sizes[0]) if sizes[0] < 6 else DATETIME2
    if name not in _TYPES_BY_NAME or sizes:
        raise_unsupported(node)
    return _TYPES_BY_NAME[name]


def get_column_type(arrow_type: pa.DataType) -> Type:
    if pa.types.is_integer(arrow_type):
        return INT if arrow_type.bit_width <= 32 else BIGINT
    if pa.types.is_decimal(arrow_type) and 0 <= arrow_type.scale <= arrow_type.precision <= MAX_PRECISION:
        return Type(Kind.DECIMAL, arrow_type.precision, arrow_type.scale)
    if time_zone := get_time_zone(arrow_type):
        return DATETIME2._replace(time_zone=time_zone)
    predicates = (
        (is_text, TEXT),
        (pa.types.is_floating, FLOAT),
        (pa.types.is_boolean, BIT),
        (pa.types.is_date, DATE),
        (pa.types.is_timestamp, DATETIME2),
        (pa.types.is_time, TIME),
        (pa.types.is_null, NULL),
    )
    return next((sql_type for predicate, sql_type in predicates if predicate(arrow_type)), OTHER)


def build_decimal_type(digits: int, scale: int) -> Type:
    """Return a product's or quotient's type. Above 38 digits the scale is reduced, to no less than 6."""
    if digits > MAX_PRECISION:
        digits, scale = MAX_PRECISION, max(min(scale, 6), MAX_PRECISION - (digits - scale))
    return Type(Kind.DECIMAL, digits, scale)


def widen_decimal(left: Type, right: Type, carry: int = 0) -> Type:
    """Return the decimal type that holds both operands, with `carry` extra integer digits."""
    integer_digits = max(left.digits - left.scale, right.digits - right.scale)
    scale = min(max(left.scale, right.scale), MAX_PRECISION - integer_digits)
    return Type(Kind.DECIMAL, min(integer_digits + scale + carry, MAX_PRECISION), scale)


def find_common_type(types: Iterable[Type]) -> Type:
    return reduce(_find_common_pair, types, NULL)


def _find_common_pair(left: Type, right: Type) -> Type:
    low, high = sorted((left, right))
    if high.kind is Kind.DECIMAL and low.kind > Kind.TEXT:
        return widen_decimal(low, high)
    if high.kind is Kind.INT:
        return max(high, INT)
    if high.kind is Kind.TEXT:
        return Type(Kind.TEXT, high.digits if low.kind is Kind.NULL or low.digits else 0)
    highest_types = {operand_type for operand_type in (low, high) if operand_type.kind is high.kind}
    if high.kind is Kind.FLOAT:
        return FILE_DECIMAL if highest_types == {FILE_DECIMAL} else FLOAT
    if high.kind is Kind.DATETIME:
        if time_zone := left.time_zone or right.time_zone:
            return DATETIME2._replace(time_zone=time_zone)
        return DATETIME if highest_types <= {DATETIME, SMALL_DATETIME} else DATETIME2
    return high
