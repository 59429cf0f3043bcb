"""Functions of standard SQL and T-SQL that DMX lacks."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.columns import DataType
from dmxlite.common.conversions import VARIANT, convert, get_data_type, try_convert
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_string
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.calls import CallSite, FunctionCall, register_binder
from dmxlite.expressions.evaluate import evaluate_scalar
from dmxlite.expressions.functions.vba import register_arrow_function
from dmxlite.expressions.registry import EXCEL, SQL, VBA
from dmxlite.expressions.scope import Scope
from dmxlite.syntax import nodes as n

_TYPE_NAME = re.compile(r"(\w+)(?:\((?:([0-9]{1,9})(?:, ([0-9]{1,2}))?|MAX)\))?")
_DECIMAL_NAMES = ("DECIMAL", "NUMERIC")
_TYPES_BY_NAME = frozendict(
    {
        name: type
        for type, names in {
            DataType.LONG: ("LONG", "INT", "INTEGER", "BIGINT", "SMALLINT", "TINYINT"),
            DataType.DOUBLE: ("DOUBLE", "FLOAT", "REAL", *_DECIMAL_NAMES),
            DataType.TEXT: ("TEXT", "VARCHAR", "NVARCHAR", "CHAR", "NCHAR", "STRING"),
            DataType.DATE: ("DATE", "DATETIME", "DATETIME2", "TIMESTAMP"),
            DataType.BOOLEAN: ("BOOLEAN", "BOOL", "BIT"),
        }.items()
        for name in names
    }
)


def _convert_number(values: pa.Array, type: DataType) -> pa.Array:
    """TRUE is 1, whereas VBA's functions read it as -1."""
    return (try_convert if values.type == VARIANT else convert)(values, type)


def _round_to_integer(kernel: str, values: pa.Array) -> pa.Array:
    if get_data_type(values.type) is DataType.LONG:
        return values
    return pc.add(pc.call_function(kernel, [_convert_number(values, DataType.DOUBLE)]), 0.0)  # no -0.0


register_arrow_function("UPPER(text)", "In upper case.", [DataType.TEXT], SQL)(pc.utf8_upper)
register_arrow_function("LOWER(text)", "In lower case.", [DataType.TEXT], SQL)(pc.utf8_lower)
register_arrow_function("FLOOR(number)", "Rounds down.", [None], SQL)(partial(_round_to_integer, "floor"))
register_arrow_function("CEILING(number)", "Rounds up.", [None], SQL)(partial(_round_to_integer, "ceil"))


@register_binder("NULLIF(value, other)", "NULL if the two are equal, or else the value.", 2, 2, library=SQL)
def _bind_nullif(site: CallSite) -> BoundExpression:
    span, (value, other) = site.node.span, site.arguments
    branch = n.Operation(span, "=", (value, other)), n.Literal(span, None)
    return site.scope.bind(n.Case(span, (branch,), value))


@register_binder(
    "CAST(value AS type)",
    "The value as a LONG, which truncates, DOUBLE, TEXT, BOOLEAN, DATETIME, or DATE, which drops the time. "
    "INT, FLOAT, BIT, VARCHAR(n), DECIMAL(p, s) and the like work too.",
    2,
    2,
    library=SQL,
)
def _bind_cast(site: CallSite) -> BoundExpression:
    value, type_node = site.arguments
    type_text = str(type_node.value) if isinstance(type_node, n.Literal) else type_node.span.text
    match = _TYPE_NAME.fullmatch(type_text)
    if not match or match[1] not in _TYPES_BY_NAME:
        raise ProgrammingError(
            f"CAST has no type {quote_string(type_text)}",
            type_node.span,
            "write CAST(value AS LONG), or DOUBLE, TEXT, BOOLEAN, DATE or DATETIME",
        )
    name, length, scale = match[1], int(match[2]) if match[2] else None, int(match[3] or 0)
    type = _TYPES_BY_NAME[name]
    if "(" in type_text and type is not DataType.TEXT and name not in _DECIMAL_NAMES:
        raise ProgrammingError(f"{name} takes no length or precision", type_node.span, f"write {name} alone")
    if type is DataType.DATE:
        value = _build_call(VBA, "CDate", value)
    elif name in _DECIMAL_NAMES and length is not None:
        number = _build_call(SQL, "CAST", value, n.Literal(value.span, "DOUBLE"))
        value = _build_call(EXCEL, "Round", number, n.Literal(value.span, scale))
    operand = site.scope.bind(value)

    def compute_cast(scope: Scope) -> pa.Array:
        values = evaluate_scalar(operand, scope)
        if type is DataType.DATE:
            return pc.floor_temporal(values, unit="day") if name == "DATE" else values
        return _cast_values(values, type, length)

    return FunctionCall(site.node, compute_cast, operands=(operand,))


def _build_call(library: str, name: str, *arguments: n.Expression) -> n.Function:
    span = arguments[0].span
    return n.Function(span, n.Name(span, name, name.lower()), arguments, library)


def _cast_values(values: pa.Array, type: DataType, max_length: int | None) -> pa.Array:
    source_type = get_data_type(values.type)
    if type is DataType.TEXT:
        text = convert(values, type)
        return text if max_length is None else pc.utf8_slice_codeunits(text, 0, max_length)
    if type is DataType.LONG and (source_type is DataType.DOUBLE or values.type == VARIANT):
        values = pc.trunc(_convert_number(values, DataType.DOUBLE))
    elif type is DataType.BOOLEAN and source_type in (DataType.LONG, DataType.DOUBLE):
        return pc.not_equal(values, 0)
    return _convert_number(values, type)


def _reject_qualified_aggregate(site: CallSite) -> BoundExpression:
    """`grouping.py` computes aggregates. They are registered for their help, and for errors in arity."""
    raise site.usage.create_error("takes no library prefix")


for _signature, _summary in (
    ("STDEV(number)", "An aggregate: the sample standard deviation."),
    ("VAR(number)", "An aggregate: the sample variance."),
    ("MEDIAN(number)", "An aggregate: the median."),
    (
        "QUANTILE(number, fraction)",
        "An aggregate: the quantile at a constant from 0 to 1, interpolated linearly.",
    ),
):
    _argument_count = _signature.count(",") + 1
    register_binder(_signature, _summary, _argument_count, _argument_count, library=SQL)(
        _reject_qualified_aggregate
    )
