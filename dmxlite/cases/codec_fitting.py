"""Fits each column's codec, its states or buckets, on the training cases only."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.cases.codecs import Codec, NumberCodec, ScalarCodec, StateCodec, TableCodec
from dmxlite.cases.discretization import fit_buckets
from dmxlite.cases.sampling import Sample
from dmxlite.cases.stored_cases import CaseBatch, StoredCases
from dmxlite.common import limits
from dmxlite.common.arrays import Mask, decode_dictionaries, find_first_indices, to_numpy, unnest
from dmxlite.common.columns import Column, ContentType, DataType, has_time_key
from dmxlite.common.conversions import (
    DATE,
    exceeds_double_precision,
    is_text,
    to_comparison_keys,
    to_local_time,
)
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import quote_name
from dmxlite.common.time_zones import convert_in_zone, get_time_zone

_BUCKET_SAMPLE_SIZE = 100_000
_BUCKET_SEED = 0x6275636B
_PREFIX_ROWS = 2048
_MERGE_INTERVAL = 8

ColumnPath = tuple[str, ...]


def fit_codecs(
    cases: StoredCases, columns: Sequence[Column], declared: Mapping[str, Codec]
) -> dict[str, Codec]:
    """Return a codec per modelled column. States in `declared` come first, even if no case has them."""
    scalars = _collect_modelled_columns(columns)
    discrete_columns = {path: column for path, column in scalars.items() if not _is_numeric(column)}
    has_buckets = any(column.content is ContentType.DISCRETIZED for column in discrete_columns.values())
    sample = Sample.draw(_BUCKET_SEED, cases.case_count, _BUCKET_SAMPLE_SIZE if has_buckets else 0)
    value_chunks: dict[ColumnPath, list[pa.Array]] = {
        path: _get_declared_states(declared, path, column) for path, column in discrete_columns.items()
    }
    bounds: dict[ColumnPath, pa.Array] = {}
    for block_values, extremes in (
        cases.blocks.iter_results(partial(_scan_block, discrete_columns, sample)) if discrete_columns else ()
    ):
        for path, values in extremes.items():
            bounds[path] = _find_extremes(pa.concat_arrays([bounds.get(path, values), values]))
        for path, values in block_values.items():
            value_chunks[path].append(values)
            if (
                len(value_chunks[path]) >= _MERGE_INTERVAL
                and discrete_columns[path].content is not ContentType.DISCRETIZED
            ):
                value_chunks[path] = [_deduplicate_values(value_chunks[path], path)]
    # Only the global extremes join the sample; those of every block would overweight the tails.
    for path, values in bounds.items():
        sampled = to_comparison_keys(pa.concat_arrays(value_chunks[path]))
        value_chunks[path].append(values.filter(pc.invert(pc.is_in(to_comparison_keys(values), sampled))))
    codecs: dict[str, Codec] = {}
    for path, column in scalars.items():
        if column.content is ContentType.KEY_TIME and (column.time_zone or column.type is DataType.LONG):
            times = cases.blocks.iter_results(partial(_get_distinct_times, path))
            codec: ScalarCodec = _fit_time_key(column.type, pa.concat_arrays(list(times)).unique())
        else:
            codec = _build_codec(column, path, value_chunks.get(path, []))
        if len(path) == 1:
            codecs[column.name] = codec
        elif isinstance(table := codecs.setdefault(path[0], TableCodec({})), TableCodec):
            table.columns[column.name] = codec
    return codecs


def _collect_modelled_columns(columns: Sequence[Column]) -> dict[ColumnPath, Column]:
    """Return the scalar columns by path. A case key is modelled only as the series key of a time key."""
    keeps_key = has_time_key(columns)
    scalars: dict[ColumnPath, Column] = {}
    for column in columns:
        if column.is_table:
            nested = (
                nested_column
                for nested_column in column.columns
                if nested_column.content is not ContentType.KEY_SEQUENCE
            )
            scalars |= {(column.name, nested_column.name): nested_column for nested_column in nested}
        elif keeps_key or not column.is_key:
            scalars[(column.name,)] = column
    return scalars


def _is_numeric(column: Column) -> bool:
    return column.content in (ContentType.CONTINUOUS, ContentType.KEY_TIME)


def _get_declared_states(declared: Mapping[str, Codec], path: ColumnPath, column: Column) -> list[pa.Array]:
    codec = declared.get(path[0])
    if isinstance(codec, TableCodec):
        codec = codec.columns.get(path[1])
    if not isinstance(codec, StateCodec):
        return []
    return [convert_in_zone(codec.values, column.type, column.time_zone if column.is_key else None)]


def _build_codec(column: Column, path: ColumnPath, value_chunks: list[pa.Array]) -> ScalarCodec:
    if _is_numeric(column):
        return NumberCodec(column.type)
    if column.content is ContentType.DISCRETIZED:
        return replace(fit_buckets(column, pa.concat_arrays(value_chunks)), time_zone=column.time_zone)
    return StateCodec(column.type, _deduplicate_values(value_chunks, path))


def _get_distinct_times(path: ColumnPath, cases: CaseBatch) -> pa.Array:
    return _find_distinct(_select_values(cases.batch[path[0]], path, None))


def _fit_time_key(type: DataType, times: pa.Array) -> NumberCodec:
    """Return a codec under which the distinct `times` stay distinct and, if regular, evenly spaced."""
    if get_time_zone(times.type):
        return NumberCodec(type, is_utc=not _follows_local_time(times))
    if not exceeds_double_precision(times):
        return NumberCodec(type)
    values = to_numpy(times)
    origin = int(np.clip(0, values.min(), values.max()))
    return NumberCodec(type, origin, max(1, int(np.gcd.reduce(values - origin))))


def _follows_local_time(times: pa.Array) -> bool:
    """Return whether zoned `times` keep to the local clock, as daily ones do, and not to elapsed time."""
    local = to_local_time(times)
    local_count, utc_count = (
        len(array.cast(pa.time64("us")).unique()) for array in (local, times.cast(DATE))
    )
    return len(local.unique()) == len(times) and (local_count == 1 or local_count < utc_count)


def _deduplicate_values(parts: list[pa.Array], path: ColumnPath) -> pa.Array:
    """Return the distinct values in order of first occurrence, each in its first spelling."""
    values = pa.concat_arrays(parts)
    distinct = to_comparison_keys(values).dictionary_encode()
    if len(distinct.dictionary) > limits.MAX_STATES:
        raise DataError(
            f"column {'.'.join(map(quote_name, path))} has more than the limit of {limits.MAX_STATES:,} "
            "states",
            hint="declare an identifier as KEY and a number as CONTINUOUS, or leave the column out",
        )
    if len(distinct.dictionary) == len(values):
        return values
    return values.take(find_first_indices(to_numpy(distinct.indices)))


def _scan_block(
    columns: dict[ColumnPath, Column], sample: Sample, cases: CaseBatch
) -> tuple[dict[ColumnPath, pa.Array], dict[ColumnPath, pa.Array]]:
    """Return per column the distinct training values, or for buckets a sample and the extremes."""
    training_mask = ~cases.is_test if cases.is_test.any() else None
    sample_mask = sample.compute_mask(cases.first_row, len(cases.batch)) & ~cases.is_test
    value_chunks, extremes = {}, {}
    for path, column in columns.items():
        array = cases.batch[path[0]]
        values = _select_values(array, path, training_mask)
        # Keys stay instants: those in the hour that a clock change repeats must not merge.
        values = values if column.is_key else to_local_time(values)
        if column.content is not ContentType.DISCRETIZED:
            value_chunks[path] = _find_distinct(values)
            continue
        values, value_chunks[path] = (
            decode_dictionaries(values).drop_null(),
            to_local_time(decode_dictionaries(_select_values(array, path, sample_mask))).drop_null(),
        )
        if len(values) and not sample.is_complete:
            extremes[path] = _find_extremes(values)
    return value_chunks, extremes


def _select_values(array: pa.Array, path: ColumnPath, case_mask: Mask | None) -> pa.Array:
    array = array if case_mask is None else array.filter(case_mask)
    return array if len(path) == 1 else unnest(array)[1][path[1]]


def _find_extremes(values: pa.Array) -> pa.Array:
    keys = to_comparison_keys(values) if is_text(values.type) else values
    return values.take([pc.index(keys, bound).as_py() for bound in pc.min_max(keys).values()])


def _find_distinct(values: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(values.type):
        return values.unique().drop_null()
    used = values.indices[:_PREFIX_ROWS].unique().drop_null()
    if len(used) < len(values.dictionary):
        used = values.indices.unique().drop_null()
    return values.dictionary.take(used).drop_null()
