"""Argument coercion and registration for the VBA and Excel functions. A NULL argument gives NULL."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints, find_first_indices, refine_groups, to_mask, to_numpy
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    ARROW_TYPES,
    TEXT,
    VARIANT,
    RowError,
    convert,
    format_value,
    from_numbers,
    get_data_type,
    to_numbers,
    try_convert,
)
from dmxlite.common.date_parsing import parse_dates
from dmxlite.common.errors import DataError, attach_span
from dmxlite.common.identifiers import quote_string
from dmxlite.expressions.calls import VBA, Call, register_function
from dmxlite.expressions.evaluate import evaluate_scalar

type Kernel = Callable[..., Any]
type ArgumentTypes = Sequence[DataType | None]


def evaluate_arguments(call: Call, types: ArgumentTypes) -> list[pa.Array]:
    """Return the arguments of `call`, coerced to `types` by VBA's rules. None accepts any type."""
    arrays = []
    for argument, data_type in zip(call.arguments, types, strict=False):
        values = evaluate_scalar(argument, call.scope)
        with attach_span(argument.span):
            arrays.append(values if data_type is None else _CONVERSIONS[data_type](values))
    return arrays


def coerce_to_double(values: pa.Array) -> pa.Array:
    """True is -1, and a date is the number of days since 1899-12-30."""
    if get_data_type(values.type) is DataType.DATE:
        return from_numbers(to_numbers(convert(values, DataType.DATE)), DataType.DOUBLE)
    numbers = (try_convert if values.type == VARIANT else convert)(values, DataType.DOUBLE)
    return pc.subtract(0.0, numbers) if get_data_type(values.type) is DataType.BOOLEAN else numbers


def coerce_to_long(values: pa.Array) -> pa.Array:
    """Round half to even. Raise RowError on overflow."""
    exact = try_convert(values, DataType.LONG)
    if exact.null_count == values.null_count and get_data_type(values.type) is not DataType.BOOLEAN:
        return exact
    numbers = np.round(to_numpy(coerce_to_double(values)))
    if (overflows := (np.abs(numbers) >= 2.0**63) & to_mask(exact.is_null())).any():
        row_index = int(overflows.argmax())
        raise RowError(row_index, f"{values[row_index]} is too large for a LONG")
    if get_data_type(values.type) is DataType.BOOLEAN:
        return from_numbers(numbers, DataType.LONG)
    return pc.coalesce(exact, from_numbers(np.where(to_mask(exact.is_null()), numbers, 0), DataType.LONG))


def coerce_to_number(values: pa.Array) -> pa.Array:
    """Return integers as a LONG, which keeps every digit, and other values as a DOUBLE."""
    return coerce_to_long(values) if get_data_type(values.type) is DataType.LONG else coerce_to_double(values)


def try_coerce_to_date(values: pa.Array) -> pa.Array:
    """A number is days since 1899-12-30. Text that is not a date gives NULL."""
    if get_data_type(values.type) in (DataType.LONG, DataType.DOUBLE):
        return from_numbers(to_numbers(convert(values, DataType.DOUBLE)), DataType.DATE)
    dates = try_convert(values, DataType.DATE)
    if dates.null_count > values.null_count and get_data_type(values.type) is DataType.TEXT:
        return pc.coalesce(dates, parse_dates(values.cast(TEXT), "mdy"))
    return dates


def coerce_to_date(values: pa.Array) -> pa.Array:
    dates = try_coerce_to_date(values)
    if dates.null_count > values.null_count and values.type != VARIANT:
        convert(values.filter(dates.is_null()), DataType.DATE)  # raises, with the value
    return dates


_CONVERSIONS: dict[DataType, Callable[[pa.Array], pa.Array]] = {
    DataType.LONG: coerce_to_long,
    DataType.DOUBLE: coerce_to_double,
    DataType.DATE: coerce_to_date,
    DataType.TEXT: partial(convert, type=DataType.TEXT),
}


def register_arrow_function(
    signature: str, summary: str, types: ArgumentTypes, library: str = VBA
) -> Callable[[Kernel], Kernel]:
    """Register a function of whole Arrow columns. Arguments in [brackets] in the signature are optional."""

    def register(kernel: Kernel) -> Kernel:
        required_parameters = signature.partition("(")[2].rstrip(")").partition("[")[0]
        min_argument_count = len([name for name in required_parameters.split(",") if name.strip()])
        register_function(signature, summary, min_argument_count, len(types), library=library)(
            lambda call: kernel(*evaluate_arguments(call, types))
        )
        return kernel

    return register


def register_scalar_function(
    signature: str, summary: str, types: ArgumentTypes, result_type: DataType, library: str = VBA
) -> Callable[[Kernel], Kernel]:
    """Register a function of Python values, for use where Arrow has no kernel."""

    def register(kernel: Kernel) -> Kernel:
        name = signature.partition("(")[0]
        register_arrow_function(signature, summary, types, library)(
            lambda *arrays: map_distinct_rows(name, kernel, arrays, result_type)
        )
        return kernel

    return register


def map_distinct_rows(
    name: str, kernel: Kernel, arrays: Sequence[pa.Array], result_type: DataType
) -> pa.Array:
    """Call `kernel` once per distinct row of `arrays`. Its ValueError becomes a domain error of `name`."""
    group_ids: Ints = np.zeros(len(arrays[0]), np.int64)
    for array in arrays:
        distinct = array.cast(pa.bool_() if pa.types.is_null(array.type) else array.type).dictionary_encode(
            "encode"
        )
        group_ids = refine_groups(group_ids, to_numpy(distinct.indices), len(distinct.dictionary))
    first_indices = find_first_indices(group_ids)
    results = []
    for values in zip(*(array.take(first_indices).to_pylist() for array in arrays), strict=True):
        try:
            results.append(None if None in values else kernel(*values))
        except ValueError, OverflowError, IndexError:
            raise build_domain_error(name, values) from None
    return pa.array(results, ARROW_TYPES[result_type]).take(group_ids)


def build_domain_error(name: str, values: Sequence[Any]) -> DataError:
    formatted_arguments = ", ".join(
        quote_string(value[:40]) if isinstance(value, str) else format_value(value) for value in values
    )
    return DataError(f"{name}({formatted_arguments}) has no value", hint="guard the call with IIf or CASE")


def register_numeric_function(
    signature: str, summary: str, kernel: Kernel, library: str = VBA, long_kernel: Kernel | None = None
) -> None:
    """Register a numpy function of doubles. A result that is not a finite number is an error, as in VBA.

    `long_kernel` takes Arrow columns instead, and is used when every argument is a LONG.
    """

    @register_arrow_function(signature, summary, [None] * (signature.count(",") + 1), library)
    def evaluate_numbers(*values: pa.Array) -> pa.Array:
        if long_kernel and all(get_data_type(array.type) is DataType.LONG for array in values):
            return long_kernel(*map(coerce_to_long, values))
        arrays = list(map(coerce_to_double, values))
        is_null = np.logical_or.reduce([to_mask(array.is_null()) for array in arrays])
        with np.errstate(all="ignore"):
            numbers = np.asarray(kernel(*map(to_numpy, arrays)), np.float64)
        if len(invalid_rows := np.flatnonzero(~np.isfinite(numbers) & ~is_null)):
            raise build_domain_error(
                signature.partition("(")[0], [array[invalid_rows[0]].as_py() for array in arrays]
            )
        return pa.array(numbers, mask=is_null)
