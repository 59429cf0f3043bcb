"""The design matrix: a row per feature and a column per case, stored compactly until it is multiplied."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csc_array

from dmxlite.cases.block import NO_ENTRIES, SparseEntries
from dmxlite.common.arrays import Ints

type AnyFloats = NDArray[Any]  # float32 for Adam, else float64
# A numpy array, a scipy sparse array or a DesignMatrix: any operand of `@`.
type Matrix = Any

# BLAS multiplies this many dense cells in the time that a sparse product takes for one nonzero.
_DENSE_CELLS_PER_NONZERO = 16
# Up to this many features, multiplying zeros costs less than importing scipy.
_MAX_ALWAYS_DENSE_FEATURES = 256
_MAX_TINY_BATCH_CASES = 8
_CELLS_PER_CALL = 12_000


@dataclass(frozen=True, slots=True)
class DesignMatrix:
    """A (feature_count, n_cases) matrix in three parts.

    dense_rows: (n_dense, n_cases), the first rows.
    one_hot_rows: (n_discrete_inputs, n_cases), the indices of the rows that are 1 in each case.
    nested_entries: the cells from nested tables; their `attributes` are row indices.
    """

    feature_count: int
    dense_rows: AnyFloats
    one_hot_rows: Ints
    nested_entries: SparseEntries

    __array_ufunc__ = None  # so that numpy leaves `array @ design` to __rmatmul__

    @property
    def case_count(self) -> int:
        return int(self.dense_rows.shape[1])

    def to_operand(self, neuron_count: int) -> Matrix:
        """Return the representation that multiplies fastest with the weights of `neuron_count` neurons."""
        if len(self.dense_rows) < self.feature_count and (
            neuron_count == 1 or self.case_count <= _MAX_TINY_BATCH_CASES
        ):
            return self
        return self.materialize()

    def densify(self) -> DesignMatrix:
        """Return the same matrix with all rows dense, so that repeated use does not expand it again."""
        return DesignMatrix(self.feature_count, self._to_dense(), self.one_hot_rows[:0], NO_ENTRIES)

    def materialize(self) -> Matrix:
        """Return a numpy array, or a scipy sparse array if nearly all cells are 0."""
        if len(self.dense_rows) == self.feature_count:
            return self.dense_rows
        nonzero_count = self.dense_rows.size + self.one_hot_rows.size + len(self.nested_entries.cases)
        is_dense = (
            self.feature_count <= _MAX_ALWAYS_DENSE_FEATURES
            or self.feature_count * self.case_count <= _DENSE_CELLS_PER_NONZERO * nonzero_count
        )
        return self._to_dense() if is_dense else self._to_sparse()

    def _to_dense(self) -> AnyFloats:
        matrix = np.zeros((self.feature_count, self.case_count), self.dense_rows.dtype)
        matrix[: len(self.dense_rows)] = self.dense_rows
        flat_indices = np.multiply(self.one_hot_rows, self.case_count, dtype=np.intp)
        flat_indices += np.arange(self.case_count)
        matrix.reshape(-1)[flat_indices] = 1
        if len(self.nested_entries.cases):
            matrix[self.nested_entries.attributes, self.nested_entries.cases] = self.nested_entries.values
        return matrix

    def _to_sparse(self) -> Matrix:
        dense_count, shape = len(self.dense_rows), (self.feature_count, self.case_count)
        rows = np.empty((self.case_count, dense_count + len(self.one_hot_rows)), np.int32)
        values = np.ones(rows.shape, self.dense_rows.dtype)
        rows[:, :dense_count] = np.arange(dense_count)
        rows[:, dense_count:] = self.one_hot_rows.T
        values[:, :dense_count] = self.dense_rows.T
        column_offsets = np.arange(self.case_count + 1, dtype=np.int32) * rows.shape[1]
        matrix = csc_array((values.ravel(), rows.ravel(), column_offsets), shape)
        cases, features, nested_values = self.nested_entries
        if len(cases):
            matrix += csc_array((nested_values.astype(values.dtype), (features, cases)), shape)
        return matrix

    def __rmatmul__(self, weights: AnyFloats) -> AnyFloats:
        """Return `weights` (k, feature_count) @ self by gathering. Fast for one neuron or few cases."""
        sums: AnyFloats = weights[:, : len(self.dense_rows)] @ self.dense_rows
        cases, features, nested_values = self.nested_entries
        if self.case_count <= _MAX_TINY_BATCH_CASES:
            sums += weights.T[self.one_hot_rows].sum(axis=0).T
            if len(cases):
                np.add.at(sums.T, cases, weights.T[features] * nested_values[:, None])
            return sums
        for neuron_sums, neuron_weights in zip(sums, weights, strict=True):
            for rows in self._split_one_hot_rows():
                gathered = neuron_weights.take(rows, mode="wrap")  # the fastest mode; every index is in range
                neuron_sums += gathered[0] if len(rows) == 1 else gathered.sum(axis=0)
            if len(cases):
                neuron_sums += np.bincount(
                    cases, neuron_weights.take(features) * nested_values, self.case_count
                )
        return sums

    def _split_one_hot_rows(self) -> list[Ints]:
        """Return `one_hot_rows` in chunks that amortize a numpy call and still fit the CPU cache."""
        step = max(_CELLS_PER_CALL // self.case_count, 1)
        return [self.one_hot_rows[start : start + step] for start in range(0, len(self.one_hot_rows), step)]

    def __matmul__(self, deltas: AnyFloats) -> AnyFloats:
        """Return self @ `deltas` (n_cases, k), by weighted bin counts."""
        sums = np.zeros((self.feature_count, deltas.shape[1]), deltas.dtype)
        sums[: len(self.dense_rows)] = np.dot(self.dense_rows, deltas)
        cases, features, nested_values = self.nested_entries
        for neuron_sums, neuron_deltas in zip(sums.T, deltas.T, strict=True):
            for rows in self._split_one_hot_rows():
                bin_sums = np.bincount(
                    rows.ravel(), neuron_deltas if len(rows) == 1 else np.tile(neuron_deltas, len(rows))
                )
                neuron_sums[: len(bin_sums)] += bin_sums
            if len(cases):
                neuron_sums += np.bincount(features, neuron_deltas[cases] * nested_values, self.feature_count)
        return sums
