"""Subqueries as values: scalar, EXISTS and IN. The executor stores their rows in `Variables` beforehand."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmxlite.common.arrays import Ints, offsets_to_parent_indices, to_mask, unnest
from dmxlite.common.errors import DataError, ProgrammingError
from dmxlite.expressions.bound import BoundExpression
from dmxlite.expressions.comparisons import compare, to_equality_keys
from dmxlite.expressions.evaluate import evaluate, evaluate_scalar
from dmxlite.expressions.key_matching import KeyPair, match_rows
from dmxlite.expressions.namespaces import SubqueryKind
from dmxlite.expressions.nested import compute_select_rows
from dmxlite.expressions.rows import Rows
from dmxlite.expressions.schema import Schema
from dmxlite.expressions.scope import RowBatch, Scope
from dmxlite.expressions.select import BoundSelect
from dmxlite.syntax import nodes as n


@dataclass(frozen=True, eq=False, repr=False)
class SubqueryExpression(BoundExpression):
    """For IN, the first operand is the value to find."""

    kind: SubqueryKind
    is_metadata: bool

    def _reduce_rows(self, rows: Rows, scope: Scope) -> pa.Array:
        """Return a value per row of `scope`, from the subquery's `rows`, which are ordered by parent."""
        counts = np.bincount(rows.parent_indices, minlength=scope.size)
        if self.kind == "EXISTS":
            return pa.array(counts > 0)
        if self.kind == "scalar":
            _check_single_row(int(counts.max(initial=0)))
            return rows.columns[0].take(pa.array(np.cumsum(counts) - counts, mask=counts == 0))
        values = evaluate_scalar(self.operands[0], scope).take(rows.parent_indices)
        is_equal = compare("=", values, rows.columns[0], self.is_metadata)
        is_found, is_unknown = (
            np.bincount(rows.parent_indices[to_mask(mask)], minlength=scope.size) > 0
            for mask in (is_equal, is_equal.is_null())
        )
        return pa.array(is_found, mask=is_unknown & ~is_found)


class NestedTableSubquery(SubqueryExpression):
    """The rows are the table that is the last operand, such as a nested select."""

    def compute(self, scope: Scope) -> pa.Array:
        offsets, rows = unnest(evaluate(self.operands[-1], scope))
        return self._reduce_rows(Rows(rows.columns, offsets_to_parent_indices(offsets)), scope)


@dataclass(frozen=True, eq=False, repr=False)
class UncorrelatedSubquery(SubqueryExpression):
    subquery_id: int

    def compute(self, scope: Scope) -> pa.Array:
        rows = scope.variables.subquery_rows[self.subquery_id]
        if self.kind == "EXISTS":
            return pa.repeat(rows.size > 0, scope.size)
        candidates = rows.get_column(0)
        if self.kind == "scalar":
            _check_single_row(rows.size if scope.size else 0)
            return candidates.take(pa.repeat(pa.scalar(0 if rows.size else None, pa.int32()), scope.size))
        values = evaluate_scalar(self.operands[0], scope)
        key_pairs = to_equality_keys(values, candidates, self.is_metadata)
        value_keys, candidate_keys = key_pairs[0]
        if not rows.size or not scope.size:
            return pa.repeat(False, scope.size)
        is_found = to_mask(pc.is_in(value_keys, candidate_keys, skip_nulls=True))
        if len(key_pairs) > 1:  # large integers, which the first key may have rounded
            is_found &= to_mask(pc.is_in(*key_pairs[1]))
        is_unknown = to_mask(value_keys.is_null()) | (candidate_keys.null_count > 0)
        return pa.array(is_found, mask=is_unknown & ~is_found)


@dataclass(frozen=True, eq=False, repr=False)
class CorrelatedSubquery(SubqueryExpression):
    """Joins the outer rows with the stored FROM clause on `keys`, and runs `clauses` as a nested select.

    With `depends_on_keys_only`, it runs once per distinct key instead of once per outer row.
    """

    subquery_id: int
    query: n.Select
    clauses: BoundSelect
    keys: tuple[KeyPair, ...]
    depends_on_keys_only: bool

    def compute(self, scope: Scope) -> pa.Array:
        variables = scope.variables
        table = variables.subquery_rows[self.subquery_id]
        probe = Scope(RowBatch((), scope.size), variables, outer=scope)
        matches = match_rows(self.keys, probe, Scope(table, variables))
        key_indices: Ints | None = None
        if self.depends_on_keys_only:
            _, first_rows, key_indices = np.unique(matches.starts, return_index=True, return_inverse=True)
            scope, matches = scope.take(first_rows), matches.take(first_rows)
        chunks = []
        for outer_rows in matches.split_probe_rows():
            outer = scope.take(np.arange(outer_rows.start, outer_rows.stop))
            parent_indices, row_indices = matches.expand_pairs(outer_rows)
            inner = Scope(table, variables, row_indices, outer.take(parent_indices))
            rows = compute_select_rows(self.query, self.clauses, inner, parent_indices, outer.size)
            chunks.append(self._reduce_rows(rows, outer))
        values = pa.concat_arrays(chunks)
        return values if key_indices is None else values.take(key_indices)


def check_subquery_columns(kind: SubqueryKind, schema: Schema, query: n.Node) -> None:
    if kind != "EXISTS" and len(schema) != 1:
        raise ProgrammingError(f"this subquery must return 1 column, got {len(schema)}", query.span)


def _check_single_row(row_count: int) -> None:
    if row_count > 1:
        raise DataError(
            f"a scalar subquery must return at most 1 row, got {row_count:,}",
            hint="use an aggregate, TOP 1 or IN",
        )
