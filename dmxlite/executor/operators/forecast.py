"""Forecast: a row per time series, with the rows of a PREDICTION JOIN as new cases of those series."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dmxlite.algorithms.common.forecasts import (
    REGRESSOR_HINT,
    NewCases,
    SupportsForecasting,
    format_series_labels,
    get_column_label,
    get_time_attribute,
    list_series_keys,
    match_series,
)
from dmxlite.cases.attributes import Attribute, AttributeRole
from dmxlite.cases.coercion import coerce_batch
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import (
    Floats,
    Ints,
    concat_rowset,
    decode_dictionaries,
    offsets_to_parent_indices,
    unnest,
)
from dmxlite.common.columns import Column, ContentType, DataType
from dmxlite.common.conversions import convert, format_value, get_data_type, to_numbers, try_convert
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError, ProgrammingError, attach_span
from dmxlite.common.identifiers import format_count, format_names, quote_name, quote_string, suggest_name
from dmxlite.executor.context import Context
from dmxlite.executor.operators.pipeline import Pipeline
from dmxlite.executor.operators.scan import SourceBatch, get_column_requests
from dmxlite.expressions.forecasting import ForecastBatch
from dmxlite.expressions.scope import Scope
from dmxlite.io.source import Source
from dmxlite.planner.column_mapping import ColumnMapping
from dmxlite.planner.plan import Forecast


def execute_forecast(node: Forecast, source: Source | None, context: Context) -> Pipeline:
    predictor, scan, variables = node.predictor, node.child, context.variables
    if scan is None or source is None:
        return Pipeline(Scope(ForecastBatch(predictor, None, None, node.description), variables))
    model, space = predictor.model, predictor.model.space
    assert isinstance(model, SupportsForecasting)
    with attach_span(scan.source.span):
        batch = concat_rowset(source.read(get_column_requests(scan)))
        new_cases, rows = build_new_cases(space, model.get_series_codes(), node.mappings, batch)
    _report_discontinuity(model, space, new_cases, context.diagnostics)
    _report_lagged_inputs(space, new_cases, context.diagnostics)
    order = np.lexsort((new_cases.times, new_cases.series))
    order = order[np.diff(new_cases.series[order], append=-1) != 0]
    latest_rows = np.full(len(model.get_series_codes()), -1)
    latest_rows[new_cases.series[order]] = rows[order]
    columns = batch.select(range(len(node.mappings), batch.num_columns))
    if scan.column_indices:
        columns = columns.take(pa.array(latest_rows, mask=latest_rows < 0))
    source_scope = Scope(SourceBatch(columns, 0, scan.column_indices, node.description, False), variables)
    return Pipeline(Scope(ForecastBatch(predictor, new_cases, source_scope, node.description), variables))


def _report_discontinuity(
    model: SupportsForecasting, space: AttributeSpace, new_cases: NewCases, diagnostics: Diagnostics
) -> None:
    """Add a notice if the new times overlap the history or leave a gap. Small numbers only give an order."""
    if not (new_cases.has_dates and len(new_cases.times)):
        return
    time, steps = get_time_attribute(space), model.find_steps(new_cases)
    offsets = model.compute_step_offsets(new_cases.series, new_cases.times)
    if unused_count := int(np.count_nonzero(steps < 0)):
        diagnostics.add_notice(f"left out {format_count(unused_count, 'row')} dated within the training data")
    if (offsets == steps).all():
        return
    row, history = int(offsets.argmin()), model.get_history(space.targets[0])
    start, end = new_cases.times[row], history.times[-1 - history.end_lags[new_cases.series[row]]]
    if (time.type is DataType.DATE or start >= history.times[0]) and offsets[row].round() != 0:
        first, last = map(format_value, time.decode(np.array([start, end])).to_pylist())
        diagnostics.add_notice(
            f"the new cases start at {first} and the training data ends at {last}; "
            "they are taken to follow it directly, and the times in the result count on from there"
        )


def _report_lagged_inputs(space: AttributeSpace, new_cases: NewCases, diagnostics: Diagnostics) -> None:
    """Add a notice if the join has inputs that are not regressors, and no target."""
    attributes = [space.attributes[index] for index in new_cases.values]
    names = [get_column_label(attribute) for attribute in attributes if not attribute.is_regressor]
    if names and not any(attribute.is_predictable for attribute in attributes):
        diagnostics.add_notice(
            f"without REGRESSOR, a value of {format_names(names)} affects only later steps, not its own"
        )


def build_new_cases(
    space: AttributeSpace, codes: Ints, mappings: Sequence[ColumnMapping], batch: pa.RecordBatch
) -> tuple[NewCases, Ints]:
    """Return the new cases, and the source row index of every case."""
    mapped_columns: dict[str, tuple[Column, pa.Array]] = {}
    keys: dict[str, pa.Array] = {}
    rows: Ints = np.arange(len(batch))
    for mapping, array in zip(mappings, batch.columns, strict=False):
        if mapping.column.is_table:
            offsets, nested = unnest(array)
            rows = offsets_to_parent_indices(offsets)
            mapped_columns |= {
                inner.column.name: (inner.column, nested[index]) for index, inner in enumerate(mapping.nested)
            }
        elif mapping.column.content is ContentType.KEY:
            keys[mapping.column.name] = _coerce_column(mapping.column, array)
        else:
            mapped_columns[mapping.column.name] = mapping.column, array
    values = {
        attribute.index: _encode_values(
            attribute, _coerce_column(*mapped_columns[get_column_label(attribute)])
        )
        for attribute in space.attributes
        if attribute.role is AttributeRole.VALUE and get_column_label(attribute) in mapped_columns
    }
    if not values:
        columns = format_names(
            get_column_label(attribute)
            for attribute in space.attributes
            if attribute.role is AttributeRole.VALUE
        )
        raise ProgrammingError(
            "the join gives the series no new values", hint=f"map one of {columns}; {REGRESSOR_HINT}"
        )
    time = mapped_columns.get(get_column_label(get_time_attribute(space)))
    times, has_dates = (
        _encode_times(get_time_attribute(space), *time)
        if time
        else (np.arange(len(rows), dtype=np.float64), False)
    )
    return NewCases(
        _find_series_indices(space, codes, keys, len(batch))[rows], times, values, has_dates
    ), rows


def _coerce_column(column: Column, array: pa.Array) -> pa.Array:
    return decode_dictionaries(
        coerce_batch(pa.record_batch([array], [column.name]), [column], 0, strict=False).batch[0]
    )


def _encode_values(attribute: Attribute, array: pa.Array) -> Floats:
    """Return numbers, or the state codes of a discrete regressor, which must all be known."""
    if attribute.is_continuous:
        return to_numbers(array)
    codes = attribute.codec.encode(array)
    if (is_unseen := codes >= attribute.state_count).any():
        text = format_value(array[int(is_unseen.argmax())].as_py())
        raise DataError(
            f"the REGRESSOR {quote_name(get_column_label(attribute))} never had the state "
            f"{quote_string(text)} in training, so its effect is unknown",
            hint=suggest_name(text, attribute.labels[1:]),
        )
    return codes.astype(np.float64)


def _encode_times(key: Attribute, column: Column, array: pa.Array) -> tuple[Floats, bool]:
    """Return the times as numbers, and whether they have the key's type."""
    array = decode_dictionaries(array)
    is_convertible = try_convert(array, column.type).null_count == array.null_count
    fallback_type = DataType.DATE if get_data_type(array.type) is DataType.DATE else DataType.DOUBLE
    is_ordinal = not is_convertible and try_convert(array, fallback_type).null_count == array.null_count
    if is_ordinal:
        times = to_numbers(convert(array, fallback_type))
    else:
        times = key.codec.encode(_coerce_column(column, array)).astype(np.float64)
    if np.isnan(times).any():
        raise DataError(
            f"the time {quote_name(column.name)} of a new case is NULL", hint="leave that row out"
        )
    return times, not is_ordinal


def _find_series_indices(space: AttributeSpace, codes: Ints, keys: Mapping[str, pa.Array], size: int) -> Ints:
    """Return the index in the model of every source row's series. `keys` has the mapped key columns."""
    attributes = list_series_keys(space)
    if not keys and len(codes) == 1:
        return np.zeros(size, np.int64)
    if unmapped := [key.name for key in attributes if key.name not in keys]:
        raise ProgrammingError(
            f"the join does not say which of the {len(codes):,} series its rows belong to",
            hint=f"map a source column to {format_names(unmapped)}",
        )
    series = match_series(codes, np.column_stack([key.codec.encode(keys[key.name]) for key in attributes]))
    if (series < 0).any():
        values = [keys[key.name][int(series.argmin())].as_py() for key in attributes]
        text = ":".join("NULL" if value is None else format_value(value) for value in values)
        raise DataError(
            f"the model has no series {text if values == [None] else quote_string(text)}",
            hint=f"leave {format_names(keys)} unmapped to apply the model's one series to other data"
            if len(codes) == 1
            else suggest_name(text, format_series_labels(space, codes)),
        )
    return series
