"""UNION, INTERSECT, EXCEPT and recursive UNION. Rows are equal as they are for DISTINCT."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from dmxlite.common import limits
from dmxlite.common.arrays import (
    Ints,
    Rowset,
    concat_rowset,
    create_empty_batch,
    find_first_indices,
    is_table,
    nest,
    offsets_to_local_indices,
    parent_indices_to_offsets,
    unnest,
)
from dmxlite.common.errors import OperationalError, ProgrammingError
from dmxlite.common.identifiers import quote_name
from dmxlite.expressions.evaluate import unify_types
from dmxlite.expressions.ordering import compute_group_ids
from dmxlite.planner.relational_plan import RecursiveUnion, SetOperation


def execute_set_operation(node: SetOperation, operands: Sequence[Rowset]) -> Rowset:
    """UNION ALL streams. Rows keep the order of their first occurrence."""
    operands = _unify_rowsets(operands)
    if node.operator == "UNION":
        rows = Rowset(operands[0].schema, (batch for operand in operands for batch in operand.batches))
        return rows if node.keeps_duplicates else Rowset.from_arrow(_deduplicate_rows(concat_rowset(rows)))
    result = concat_rowset(operands[0])
    for operand in operands[1:]:
        result = _filter_by_membership(result, concat_rowset(operand), node.operator, node.keeps_duplicates)
    return Rowset.from_arrow(result)


def execute_recursive_union(
    node: RecursiveUnion, anchor: Rowset, run_step: Callable[[pa.RecordBatch], Rowset]
) -> Rowset:
    """Call `run_step` on the rows that the previous iteration added, until it adds none."""
    added = concat_rowset(anchor)
    added = added if node.keeps_duplicates else _deduplicate_rows(added)
    batches, row_count, byte_count = [added], len(added), added.nbytes
    while len(added):
        earlier, step = _unify_rowsets([Rowset(added.schema, batches), run_step(added)])
        step_batches = []
        for batch in step.batches:
            step_batches.append(batch)
            row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
            _check_limit(node, row_count, limits.MAX_RECURSIVE_ROWS, "rows")
            _check_limit(node, byte_count, limits.MAX_RECURSIVE_BYTES, "bytes")
        if earlier.schema != added.schema:
            batches = list(earlier.batches)
        added = concat_rowset(Rowset(step.schema, step_batches))
        if not node.keeps_duplicates:
            added = _filter_by_membership(added, pa.concat_batches(batches), "EXCEPT", keeps_duplicates=False)
        batches.append(added)
        if len(added):
            _check_limit(node, len(batches) - 1, limits.MAX_RECURSIVE_ITERATIONS, "iterations")
    return Rowset(added.schema, batches)


def _check_limit(node: RecursiveUnion, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise OperationalError(
            f"the recursive query {quote_name(node.working_table.name)} "
            f"exceeds the limit of {limit:,} {unit}",
            node.span,
            "add a WHERE condition that ends the recursion, or use UNION instead of UNION ALL for a cycle",
        )


def _unify_rowsets(rowsets: Sequence[Rowset]) -> list[Rowset]:
    """Return `rowsets` with the names of the first, and with types that hold the values of all."""
    names = rowsets[0].schema.names
    empty_columns = zip(*(create_empty_batch(rows.schema).columns for rows in rowsets), strict=True)
    prototypes = [_unify_columns(arrays, name)[0] for arrays, name in zip(empty_columns, names, strict=True)]
    schema = pa.RecordBatch.from_arrays(prototypes, names).schema

    def convert_batches(rows: Rowset) -> Iterator[pa.RecordBatch]:
        for batch in rows.batches:
            columns = [
                _unify_columns([prototype, column], name)[1]
                for prototype, column, name in zip(prototypes, batch.columns, names, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    return [Rowset(schema, convert_batches(rows)) for rows in rowsets]


def _unify_columns(arrays: Sequence[pa.Array], name: str) -> list[pa.Array]:
    """Nested tables match their columns by position too."""
    if all(array.type == arrays[0].type for array in arrays):
        return list(arrays)
    tables = [unnest(array) for array in arrays if is_table(array.type)]
    if len(tables) == len(arrays) and len({rows.num_columns for _, rows in tables}) == 1:
        columns = [
            _unify_columns(chunks, name) for chunks in zip(*(rows.columns for _, rows in tables), strict=True)
        ]
        return [
            nest(offsets, [column[index] for column in columns], tables[0][1].schema.names)
            for index, (offsets, _) in enumerate(tables)
        ]
    if tables and pa.types.is_null(arrays[0].type):
        raise ProgrammingError(f"column {quote_name(name)} is a table, so the first SELECT cannot give NULL")
    try:
        return unify_types(arrays)
    except ProgrammingError:
        raise ProgrammingError(f"the SELECTs give column {quote_name(name)} incompatible types") from None


def _deduplicate_rows(rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows.take(find_first_indices(compute_group_ids(rows.columns, len(rows))))


def _filter_by_membership(
    left: pa.RecordBatch, right: pa.RecordBatch, operator: str, keeps_duplicates: bool
) -> pa.RecordBatch:
    """Return the rows of `left` that `right` has (INTERSECT) or lacks (EXCEPT)."""
    group_ids = compute_group_ids(pa.concat_batches([left, right]).columns, len(left) + len(right))
    left_groups = group_ids[: len(left)]
    right_counts = np.bincount(group_ids[len(left) :], minlength=len(left))
    if keeps_duplicates:
        rows: Ints = np.arange(len(left))
        is_in_right = _number_occurrences(left_groups) < right_counts[left_groups]
    else:
        rows = find_first_indices(left_groups)
        is_in_right = right_counts[: len(rows)] > 0
    return left.take(rows[is_in_right == (operator == "INTERSECT")])


def _number_occurrences(group_ids: Ints) -> Ints:
    """Return, for each row, the number of earlier rows in its group."""
    occurrences = np.empty(len(group_ids), np.int64)
    offsets = parent_indices_to_offsets(group_ids, len(group_ids))
    occurrences[np.argsort(group_ids, kind="stable")] = offsets_to_local_indices(offsets)
    return occurrences
