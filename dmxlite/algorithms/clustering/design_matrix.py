"""The feature values of a block of cases, and the two matrix products of an EM step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy from scipy.sparse import csr_array

from dmxlite.algorithms.clustering.features import MAX_ONE_HOT_STATES, FeatureLayout
from dmxlite.cases.block import Block, RaggedArray, SparseEntries
from dmxlite.common.arrays import (
    Floats,
    Ints,
    iter_slices,
    offsets_to_parent_indices,
    parent_indices_to_offsets,
    take_ragged,
)

_STATE_CODES = np.arange(MAX_ONE_HOT_STATES, dtype=np.uint8)[:, None]
_CHUNK_CELLS = 2**18
_MIN_CHUNK_CASES = 2048
_STANDARDIZATION_CELLS = 2**15
_MIN_PARALLEL_SCORES = 150_000


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The features of n_cases cases, as the sum of a dense part and sparse parts.

    dense: (len(dense_features), n_cases). Its first row is all ones, and represents `constant_features`.
    sparse: CSR matrices of shape (n_cases, n_features).
    """

    features: FeatureLayout
    dense: NDArray[np.floating[Any]]
    dense_features: Ints
    constant_features: Ints
    sparse: list[Any]

    @property
    def case_count(self) -> int:
        return int(self.dense.shape[1])

    def split_for_threads(self, cluster_count: int) -> list[DesignMatrix]:
        """Return two halves if a step with `cluster_count` clusters is worth parallelizing, else [self]."""
        return self._halves if cluster_count * self.case_count >= _MIN_PARALLEL_SCORES else [self]

    @cached_property
    def _halves(self) -> list[DesignMatrix]:
        return [
            replace(self, dense=self.dense[:, cases].copy(), sparse=[matrix[cases] for matrix in self.sparse])
            for cases in iter_slices(self.case_count, -(-self.case_count // 2))
        ]

    def compute_scores(self, coefficients: Floats) -> NDArray[Any]:
        """Return (..., n_cases) scores for (..., n_features) reference-coded `coefficients`."""
        flat = coefficients.reshape(-1, self.features.feature_count)
        dense_coefficients = flat[:, self.dense_features]
        dense_coefficients[:, 0] = flat[:, self.constant_features].sum(axis=1)
        scores: NDArray[Any] = dense_coefficients.astype(self.dense.dtype, copy=False) @ self.dense
        if self.sparse:
            by_feature = np.ascontiguousarray(flat.T, self.dense.dtype)
            for matrix in self.sparse:
                scores += (matrix @ by_feature).T
        return scores.reshape(*coefficients.shape[:-1], self.case_count)

    def accumulate_statistics(self, memberships: NDArray[Any]) -> Floats:
        """Return (..., n_features) feature sums weighted by (..., n_cases) `memberships`."""
        flat = memberships.reshape(-1, self.case_count)
        statistics = self._scatter_dense(np.dot(self.dense, flat.T).T)
        if self.sparse:
            by_case = np.ascontiguousarray(flat.T)
            for matrix in self._transposed_sparse:
                statistics += (matrix @ by_case).T
        return self.features.fill_missing_counts(statistics).reshape(*memberships.shape[:-1], -1)

    def take_rows(self, case_indices: Ints) -> Floats:
        """Return the (..., n_features) feature vectors of (...) `case_indices`."""
        rows = self._scatter_dense(self.dense[:, case_indices.ravel()].T)
        for matrix in self.sparse:
            offsets, entries = take_ragged(matrix.indptr, case_indices.ravel())
            cells = offsets_to_parent_indices(offsets), matrix.indices[entries]
            np.add.at(rows, cells, matrix.data[entries])
        return rows.reshape(*case_indices.shape, -1)

    def _scatter_dense(self, values: NDArray[Any]) -> Floats:
        """Expand (n, len(dense_features)) `values` to (n, n_features)."""
        expanded = np.zeros((len(values), self.features.feature_count))
        expanded[:, self.dense_features] = values
        expanded[:, self.constant_features] = values[:, :1]
        return expanded

    @cached_property
    def _transposed_sparse(self) -> list[Any]:
        return [matrix.T for matrix in self.sparse]


class SubsetDesignMatrix:
    """A design matrix for several two-cluster models, each restricted to its own subset of cases.

    case_indices: (n_models, subset_size), distinct within a row. The methods mirror `DesignMatrix`.
    """

    def __init__(self, design: DesignMatrix, case_indices: Ints) -> None:
        self._design, self._case_indices = design, case_indices
        self._two_cluster_indices = self._compute_flat_indices(2)
        self._memberships = np.zeros((len(case_indices), 2, design.case_count), design.dense.dtype)

    def _compute_flat_indices(self, cluster_count: int) -> Ints:
        """Return the subsets' flat indices into a (n_models, cluster_count, n_cases) array."""
        rows = np.arange(len(self._case_indices) * cluster_count).reshape(-1, cluster_count, 1)
        return np.asarray(rows * self._design.case_count + self._case_indices[:, None])

    def compute_scores(self, coefficients: Floats) -> NDArray[Any]:
        cluster_count = coefficients.shape[1]
        indices = (
            self._two_cluster_indices if cluster_count == 2 else self._compute_flat_indices(cluster_count)
        )
        return np.asarray(self._design.compute_scores(coefficients).take(indices))

    def accumulate_statistics(self, memberships: NDArray[Any]) -> Floats:
        self._memberships.ravel()[self._two_cluster_indices] = memberships
        return self._design.accumulate_statistics(self._memberships)

    def take_rows(self, case_indices: Ints) -> Floats:
        return self._design.take_rows(np.take_along_axis(self._case_indices, case_indices, axis=1))


def iter_chunks(
    features: FeatureLayout, block: Block, cluster_count: int, cell_count: int = _CHUNK_CELLS
) -> Iterator[Block]:
    """Yield views of `block` whose features and scores have about `cell_count` cells, to fit in cache."""
    chunk_size = max(_MIN_CHUNK_CASES, cell_count // (len(features.dense_features) + cluster_count))
    if block.size <= chunk_size:
        yield block
        return
    for start in range(0, block.size, chunk_size):
        yield _slice_block(block, start, min(start + chunk_size, block.size))


def _slice_block(block: Block, start: int, stop: int) -> Block:
    cases, attributes, values = block.sparse
    entries = slice(*np.searchsorted(cases, np.array([start, stop], cases.dtype)))
    sparse = SparseEntries(cases[entries] - start, attributes[entries], values[entries])
    dense = {index: column[start:stop] for index, column in block.dense.items()}
    ragged = {
        index: RaggedArray(offsets[start : stop + 1] - offsets[start], codes[offsets[start] : offsets[stop]])
        for index, (offsets, codes) in block.ragged.items()
    }
    return Block(block.first_row + start, stop - start, dense, sparse, ragged, block.absent)


def build_design_matrix(
    features: FeatureLayout, block: Block, dtype: DTypeLike = np.float64, is_complete: bool = True
) -> DesignMatrix:
    """Encode `block`. Unless `is_complete`, its sequences are prefixes and have no end transition."""
    indices, continuous_count = features.dense_continuous_indices, len(features.continuous_columns)
    dense = np.empty((len(features.dense_features), block.size), dtype)
    dense[0] = 1
    row = 1 + 2 * continuous_count
    z_scores, squares = dense[1 : 1 + continuous_count], dense[1 + continuous_count : row]
    has_missing, presence_rows = np.zeros(continuous_count, bool), []
    batch_size = _STANDARDIZATION_CELLS // (block.size + 1) + 1
    for batch in iter_slices(continuous_count, batch_size) if continuous_count else ():
        values = np.array([block.dense[index] for index in features.continuous_columns[batch]], np.float64)
        features.standardize(values, indices[batch, None])
        has_missing[batch] = np.isnan(values.sum(axis=1))
        if has_missing[batch].any():
            is_missing = np.isnan(values)
            values = np.where(is_missing, 0, values)
            presence_rows.append(~is_missing[has_missing[batch]])
        z_scores[batch] = values
        np.square(z_scores[batch], out=squares[batch])
    dense_features, constant_features = features.dense_features, features.constant_features
    if presence_rows:  # the presence indicator of a column with missing values is not constant
        dense = np.concatenate([dense, *presence_rows], dtype=dtype)
        dense_features = np.concatenate([dense_features, features.presence_features[indices[has_missing]]])
        constant_features = np.concatenate([constant_features[:1], constant_features[1:][~has_missing]])
    for index, state_count in features.one_hot_columns:
        dense[row : row + state_count - 1] = block.dense[index] == _STATE_CODES[1:state_count]
        row += state_count - 1
    sparse = [
        _build_csr_matrix(offsets, columns, values, features.feature_count, dtype)
        for offsets, columns, values in _iter_sparse_features(features, block, is_complete)
        if len(columns)
    ]
    return DesignMatrix(features, dense, dense_features, constant_features, sparse)


def _iter_sparse_features(
    features: FeatureLayout, block: Block, is_complete: bool
) -> Iterator[tuple[Ints, Ints, Floats | None]]:
    """Yield CSR components: case offsets, feature indices, and values (None if all are 1)."""
    if columns := features.high_cardinality_columns:
        codes = np.stack([block.dense[index] for index, _ in columns], dtype=np.int32)
        codes += np.array([offset for _, offset in columns], np.int32)[:, None]
        yield np.arange(block.size + 1) * len(codes), codes.T.ravel(), None
    if len(block.sparse.cases):
        positions = features.positions[block.sparse.attributes]
        is_used = positions >= 0
        cases = block.sparse.cases[is_used]
        values = block.sparse.values[is_used]
        positions = positions[is_used]
        indices = features.continuous_indices[positions]
        is_continuous = indices >= 0
        states = features.state_offsets[positions] + np.where(is_continuous, 1, values).astype(np.int64)
        yield parent_indices_to_offsets(cases, block.size), states, None
        if is_continuous.any():
            offsets = parent_indices_to_offsets(cases[is_continuous], block.size)
            indices = indices[is_continuous]
            z_scores = features.standardize(values[is_continuous], indices)
            yield offsets, features.sum_slice.start + indices, z_scores
            yield offsets, features.square_slice.start + indices, z_scores * z_scores
    if features.events:
        offsets, events = features.events.encode_events(block, is_complete)
        yield offsets, events + features.state_count, None


def _build_csr_matrix(
    offsets: Ints, columns: Ints, values: Floats | None, column_count: int, dtype: DTypeLike
) -> Any:
    data = np.ones(len(columns), dtype) if values is None else values.astype(dtype)
    components = data, columns.astype(np.int32, copy=False), offsets.astype(np.int32)
    return csr_array(components, shape=(len(offsets) - 1, column_count))
