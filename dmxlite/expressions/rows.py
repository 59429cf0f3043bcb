"""Relational steps on materialized rows, which query operators and nested selects share.

Each row has a parent index: its outer row in a nested select, and 0 in a query. DISTINCT, ORDER BY and TOP
apply within each parent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmxlite.common.arrays import (
    Ints,
    find_first_indices,
    is_table,
    lengths_to_offsets,
    offsets_to_local_indices,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
    unnest,
)
from dmxlite.expressions.ordering import compute_group_ids, compute_sort_order


class SortKey(NamedTuple):
    column_index: int
    descending: bool


class Rows(NamedTuple):
    """parent_indices: (n_rows,)."""

    columns: list[pa.Array]
    parent_indices: Ints

    @property
    def size(self) -> int:
        return len(self.parent_indices)

    def take(self, indices: Ints) -> Rows:
        return Rows([column.take(indices) for column in self.columns], self.parent_indices[indices])

    def get_parent_key(self, parent_count: int) -> list[pa.Array]:
        """Return the leading key that keeps parents apart; empty if there is only one parent."""
        return [pa.array(self.parent_indices)] if parent_count > 1 else []


def concatenate_rows(batches: Sequence[Rows]) -> Rows:
    if len(batches) == 1:
        return batches[0]
    columns = [pa.concat_arrays(chunks) for chunks in zip(*(rows.columns for rows in batches), strict=True)]
    return Rows(columns, np.concatenate([rows.parent_indices for rows in batches]))


def deduplicate_rows(rows: Rows, key_count: int, parent_count: int = 1) -> Rows:
    """Return the first row for each distinct value of the first `key_count` columns."""
    keys = [*rows.get_parent_key(parent_count), *rows.columns[:key_count]]
    return rows.take(find_first_indices(compute_group_ids(keys, rows.size)))


def sort_rows(rows: Rows, sort_keys: Sequence[SortKey], limit: int | None, parent_count: int = 1) -> Rows:
    """Return `rows` sorted stably. With a single parent, only the first `limit` are computed."""
    keys = [(key, False) for key in rows.get_parent_key(parent_count)]
    keys += ((rows.columns[index], descending) for index, descending in sort_keys)
    return rows.take(compute_sort_order(keys, rows.size, None if parent_count > 1 else limit))


def limit_rows(rows: Rows, limit: int, parent_count: int = 1) -> Rows:
    """Return the first `limit` rows of each parent, from rows that are ordered by parent."""
    if parent_count <= 1:
        return Rows([column[:limit] for column in rows.columns], rows.parent_indices[:limit])
    local_indices = offsets_to_local_indices(parent_indices_to_offsets(rows.parent_indices, parent_count))
    return rows.take(np.flatnonzero(local_indices < limit))


def skip_rows(rows: Rows, offset: int, parent_count: int = 1) -> Rows:
    """Return all but the first `offset` rows of each parent, from rows that are ordered by parent."""
    if parent_count <= 1:
        return Rows([column[offset:] for column in rows.columns], rows.parent_indices[offset:])
    local_indices = offsets_to_local_indices(parent_indices_to_offsets(rows.parent_indices, parent_count))
    return rows.take(np.flatnonzero(local_indices >= offset))


def flatten_rows(rows: Rows) -> Rows:
    """Return a row per nested row, at any depth, as FLATTENED does.

    Several tables are stacked, not cross joined. A row whose tables are all empty stays, once, with NULLs.
    """
    tables = {index: unnest(column) for index, column in enumerate(rows.columns) if is_table(column.type)}
    if not tables:
        return rows
    nested_row_counts = sum(np.diff(table_offsets) for table_offsets, _ in tables.values())
    offsets = lengths_to_offsets(np.maximum(nested_row_counts, 1))
    outer_indices, local_indices = offsets_to_parent_indices(offsets), offsets_to_local_indices(offsets)
    columns = []
    for index, column in enumerate(rows.columns):
        if index not in tables:
            columns.append(column.take(outer_indices))
            continue
        starts, nested_rows = tables[index]
        lengths = np.diff(starts)[outer_indices]
        if nested_rows.num_rows < len(outer_indices):
            is_present = (local_indices >= 0) & (local_indices < lengths)
            nested_indices = np.where(is_present, starts[outer_indices] + local_indices, 0)
            nested_rows = nested_rows.take(pa.array(nested_indices, mask=~is_present))
        local_indices = local_indices - lengths
        columns += nested_rows.columns
    return flatten_rows(Rows(columns, rows.parent_indices[outer_indices]))
