"""SHAPE: a join that nests the related child rows in each parent row. The inputs need not be sorted."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import (
    BATCH_ROWS,
    Ints,
    Rowset,
    concat_rowset,
    create_empty_batch,
    nest,
    parent_indices_to_offsets,
    rechunk_batches,
    take_ragged,
    to_numpy,
)
from dmxlite.common.columns import DataType
from dmxlite.common.conversions import (
    ARROW_TYPES,
    TEXT,
    ConversionError,
    get_data_type,
    normalize_array,
    to_comparison_keys,
    try_convert,
)
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.common.time_zones import convert_in_zone, get_time_zone
from dmxlite.io.source import ColumnRequest, Source, SourceColumn
from dmxlite.runtime.thread_pool import map_in_order


class ShapeChild(NamedTuple):
    """`parent_column` and `child_column` are the indices of the RELATE columns."""

    name: str
    source: Source
    parent_column: int
    child_column: int


class ShapePlan(NamedTuple):
    """The columns to read for a SHAPE.

    The parent's requests are its `own` output columns, then a join key per child. A child's join key is last.
    `assemble` builds the output batch from a batch of parents and their nested tables.
    """

    parent_requests: list[ColumnRequest]
    parent_column_count: int
    children: list[tuple[ShapeChild, list[ColumnRequest]]]
    assemble: Callable[[pa.RecordBatch, Iterable[pa.Array]], pa.RecordBatch]


class ShapeSource(Source):
    def __init__(self, parent: Source, children: Sequence[ShapeChild], diagnostics: Diagnostics) -> None:
        self.parent = parent
        self.children = children
        self._diagnostics = diagnostics
        self.columns = (
            *parent.columns,
            *(SourceColumn(child.name, child.source.columns) for child in children),
        )
        self.paths = parent.paths.union(*(child.source.paths for child in children))

    def plan_requests(self, requests: Sequence[ColumnRequest]) -> ShapePlan:
        parent_width = len(self.parent.columns)
        parent_requests = [request for request in requests if request.column_index < parent_width]
        requests_by_index = {request.column_index: request for request in parent_requests}
        key_requests, children = [], []
        for request in (request for request in requests if request.column_index >= parent_width):
            child = self.children[request.column_index - parent_width]
            key_requests.append(
                requests_by_index.get(child.parent_column, ColumnRequest(child.parent_column))
            )
            nested = request.nested or tuple(map(ColumnRequest, range(len(child.source.columns))))
            children.append((child, [*nested, key_requests[-1]._replace(column_index=child.child_column)]))
        names = [self.columns[request.column_index].name for request in requests]
        assemble = partial(
            _assemble_batch, [request.column_index < parent_width for request in requests], names
        )
        return ShapePlan([*parent_requests, *key_requests], len(parent_requests), children, assemble)

    def read(self, requests: Sequence[ColumnRequest]) -> Rowset:
        plan = self.plan_requests(requests)
        parents = self.parent.read(plan.parent_requests)
        related = []
        for (child, child_requests), parent_key_type in zip(
            plan.children, parents.schema.types[plan.parent_column_count :], strict=True
        ):
            rows = child.source.read(child_requests).to_table()
            related.append(
                RelatedRows(
                    child.name, rows, get_join_key_type(child.name, parent_key_type, rows.schema.types[-1])
                )
            )

        def join_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
            return plan.assemble(
                batch,
                map(
                    RelatedRows.build_nested_table,
                    related,
                    batch.columns[plan.parent_column_count :],
                    strict=True,
                ),
            )

        def iter_batches() -> Iterator[pa.RecordBatch]:
            batch_size = max([BATCH_ROWS, *(rows.min_batch_size for rows in related)])
            yield from map_in_order(join_batch, rechunk_batches(parents.batches, batch_size))
            for rows in related:
                self.report_orphans(rows.name, rows.count_orphans())

        return Rowset(join_batch(create_empty_batch(parents.schema)).schema, iter_batches())

    def report_orphans(self, table: str, count: int) -> None:
        if count:
            self._diagnostics.add_notice(
                f"left out {format_count(count, 'row')} of {quote_name(table)} with no parent"
            )


def _assemble_batch(
    is_parent_column: list[bool], names: list[str], parents: pa.RecordBatch, tables: Iterable[pa.Array]
) -> pa.RecordBatch:
    scalars, nested = iter(parents.columns), iter(tables)
    return (
        pa.record_batch([next(scalars if is_parent else nested) for is_parent in is_parent_column], names)
        if names
        else parents
    )


class RelatedRows:
    """The build side of the join: child rows grouped by their last column, the join key."""

    def __init__(self, name: str, rows: pa.Table | pa.RecordBatch, type: pa.DataType) -> None:
        self.name = name
        rows, last = pa.table(rows), rows.num_columns - 1
        join_keys = concat_rowset(Rowset.from_arrow(rows.select([last]))).column(0)
        self._key_type = type
        self._keys, self._offsets, self._order, is_sorted = _group_by_key(
            normalize_join_keys(name, join_keys, type)
        )
        self._rows = rows.select(range(last))
        self._lock = threading.Lock()
        self._has_parent = np.zeros(len(self._keys) + 2, bool)
        self._sorted_keys = None if type == TEXT else to_numpy(self._keys)
        self._sort_order = None
        if self._sorted_keys is not None and not is_sorted:
            self._sort_order = np.argsort(self._sorted_keys, kind="stable")
            self._sorted_keys = self._sorted_keys[self._sort_order]

    @property
    def min_batch_size(self) -> int:
        """Arrow rehashes all text keys for each batch of parents, so those batches must be large."""
        return len(self._keys) // 4 if self._key_type == TEXT else 0

    def _find_groups(self, join_keys: pa.Array) -> Ints:
        """Return the group index of each parent's key, shape (n_parents,)."""
        join_keys = normalize_join_keys(self.name, join_keys, self._key_type)
        # Parents usually come in the order of their children, and then one search serves the batch.
        first = int(self._search(join_keys[:1])[0]) if len(join_keys) else 0
        if first < len(self._keys) and self._keys.slice(first, len(join_keys)).equals(join_keys):
            return np.arange(first, first + len(join_keys))
        return self._search(join_keys)

    def _search(self, join_keys: pa.Array) -> Ints:
        empty_group = len(self._keys) + 1
        if self._sorted_keys is None and len(join_keys) == 1:
            group = pc.index(self._keys, join_keys[0]).as_py()
            return np.array([empty_group if group < 0 else group])
        if self._sorted_keys is None or join_keys.null_count or not len(self._keys):
            return to_numpy(pc.index_in(join_keys, self._keys).fill_null(empty_group))
        # A binary search needs no hash table, which Arrow would build again for every batch.
        values = to_numpy(join_keys)
        indices = np.minimum(np.searchsorted(self._sorted_keys, values), len(self._sorted_keys) - 1)
        return np.where(
            self._sorted_keys[indices] == values,
            indices if self._sort_order is None else self._sort_order[indices],
            empty_group,
        )

    def build_nested_table(self, join_keys: pa.Array) -> pa.Array:
        """Return the nested table for the parents with `join_keys`, and mark those children as matched."""
        groups = self._find_groups(join_keys)
        self._has_parent[groups] = True
        if not len(groups) or (self._order is None and (np.diff(groups) == 1).all()):
            bounds = self._offsets[groups[0] : groups[-1] + 2] if len(groups) else self._offsets[:1]
            offsets = bounds - bounds[0]
            rows = concat_rowset(Rowset.from_arrow(self._rows[bounds[0] : bounds[-1]]))
        else:
            offsets, row_indices = take_ragged(self._offsets, groups)
            rows = self._concat_rows().take(row_indices if self._order is None else self._order[row_indices])
        return nest(offsets, rows.columns, rows.schema.names)

    def _concat_rows(self) -> pa.RecordBatch:
        """Return the rows as one batch. The copy is made once, and only for out-of-order access."""
        with self._lock:
            batch = concat_rowset(Rowset.from_arrow(self._rows))
            self._rows = pa.table(batch)
        return batch

    def count_orphans(self) -> int:
        return int(np.diff(self._offsets)[~self._has_parent].sum())


def _group_by_key(join_keys: pa.Array) -> tuple[pa.Array, Ints, Ints | None, bool]:
    """Return (distinct keys, group offsets, row permutation or None if grouped, whether keys ascend).

    Two groups follow those of the keys: the rows with a NULL key, and an empty one for childless parents.
    """
    if (
        len(join_keys) > 1
        and not join_keys.null_count
        and not pc.less(join_keys[1:], join_keys[:-1]).true_count
    ):
        is_start = np.ones(len(join_keys) + 3, bool)
        is_start[1 : len(join_keys)] = to_numpy(pc.not_equal(join_keys[1:], join_keys[:-1]))
        offsets = np.flatnonzero(is_start)
        offsets[-2:] = len(join_keys)
        return join_keys.take(offsets[:-3]), offsets, None, True
    encoded = join_keys.dictionary_encode()
    keys = encoded.dictionary
    groups = to_numpy(encoded.indices.fill_null(len(keys)))
    order = None if (np.diff(groups) >= 0).all() else np.argsort(groups, kind="stable")
    return keys, parent_indices_to_offsets(groups, len(keys) + 2), order, False


def get_join_key_type(name: str, *types: pa.DataType) -> pa.DataType:
    """Return the type in which keys are matched. Text takes the other side's type, so that '7' matches 7."""
    if all(map(pa.types.is_decimal, types)) and len({type.scale for type in types}) == 1:
        return TEXT  # keeps every digit
    data_types = {get_data_type(type) for type in types} - {None, DataType.TEXT}
    # Only an integer can equal an integer, and a double would merge those above 2^53.
    if data_types == {DataType.LONG, DataType.DOUBLE}:
        return ARROW_TYPES[DataType.LONG]
    if len(data_types) > 1:
        raise DataError(
            f"the RELATE columns of {quote_name(name)} differ in type: "
            f"{' and '.join(sorted(map(str, data_types)))}"
        )
    if time_zone := next(filter(None, map(get_time_zone, types)), None):
        return pa.timestamp("us", time_zone)
    return ARROW_TYPES[next(iter(data_types), None) or DataType.TEXT]


def normalize_join_keys(name: str, join_keys: pa.Array, type: pa.DataType) -> pa.Array:
    """Return keys that are identical exactly when `=` calls the values of `join_keys` equal."""
    join_keys, key_type = normalize_array(join_keys), get_data_type(type) or DataType.TEXT
    if key_type is DataType.LONG and get_data_type(join_keys.type) is DataType.DOUBLE:
        return try_convert(join_keys, key_type)
    try:
        keys = to_comparison_keys(convert_in_zone(join_keys, key_type, get_time_zone(type)))
        return keys.cast(pa.int64()) if key_type is DataType.DATE else keys
    except ConversionError as error:
        raise DataError(
            f"the RELATE columns of {quote_name(name)} differ in type, and {error.message}",
            hint="relate two columns that hold the same key",
        ) from None
