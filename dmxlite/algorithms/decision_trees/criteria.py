"""Split criteria: the additive statistics of a target, and the scores computed from them.

In every array of statistics, axis 0 indexes the statistic and axis 1 the node.
"""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csc_array

from dmxlite.algorithms.common.scores import ScoreMethod, compute_dirichlet_score, compute_log_likelihood
from dmxlite.algorithms.decision_trees.node_partition import (
    PARTITION_CHUNK_ROWS,
    NodePartition,
    PartitionChunk,
)
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints, Mask, lengths_to_offsets
from dmxlite.runtime.thread_pool import map_in_order

type Statistics = NDArray[Any]

# Residuals below this fraction of the target's sum of squares are rounding error.
_RESIDUAL_TOLERANCE = 1e-11
_COLLINEARITY_TOLERANCE = 1e-9


class NodeSummary(NamedTuple):
    """Per node, what scoring needs before a split. The last two fields are 0 for a discrete target."""

    totals: Statistics
    prior_mass: Floats
    proxy_score: Floats
    child_cost: Floats  # approximately what the exact score subtracts per added child
    is_pure: Mask  # the target is constant, or the node's formula fits it exactly
    residual_sum: Floats  # the residual sum of squares of the node's formula
    regressor_penalty: Floats  # the sum of squares that a regressor must explain to be selected


class BinCodes(NamedTuple):
    """The k histogram slots that each case adds to: its (cases, k) `codes` plus the (k,) `slot_offsets`."""

    codes: Ints
    slot_offsets: Ints
    slot_count: int


class Criterion(ABC):
    """Accumulates and scores the statistics of one target."""

    statistic_count: int
    cell_cost: float  # the cost of one more histogram cell, relative to that of adding one case

    @abstractmethod
    def accumulate_statistics(
        self, rows: Ints, labels: Ints, label_count: int, bins: BinCodes | None = None
    ) -> Statistics:
        """Return the statistics of `rows` summed by their `labels`.

        The shape is (statistics, label_count), or with `bins`, (statistics, label_count * slot_count).
        """

    @abstractmethod
    def count_cases(self, statistics: Statistics) -> Statistics:
        """Return the number of cases in `statistics`."""

    def count_support(self, statistics: Statistics) -> Statistics:
        """Return the number of cases in `statistics` that count towards MINIMUM_SUPPORT."""
        return self.count_cases(statistics)

    @abstractmethod
    def summarize_nodes(
        self, partition: NodePartition, totals: Statistics, prior_mass: Floats
    ) -> NodeSummary:
        """Return the summary of the nodes in `partition`, whose statistics are `totals`."""

    @abstractmethod
    def compute_proxy_score(
        self, statistics: Statistics, support: Statistics, regressor_penalty: Floats
    ) -> Floats:
        """Return each leaf's goodness of fit: additive over leaves, and fast enough for every candidate."""

    @abstractmethod
    def compute_mean_response(self, statistics: Statistics, summary: NodeSummary) -> Floats:
        """Return a sort key under which bins with similar targets are adjacent."""

    @abstractmethod
    def compute_log_likelihood_gain(self, summary: NodeSummary, proxy_scores: Floats) -> Floats:
        """Return the gain of splits whose children's scores sum to the (nodes, k) `proxy_scores`."""

    @abstractmethod
    def compute_gain(
        self, summary: NodeSummary, node_indices: Ints, children: Statistics, parent_indices: Ints
    ) -> Floats:
        """Return the exact SCORE_METHOD gain of splitting the nodes `node_indices` into `children`.

        `parent_indices` is each child's index into `node_indices`.
        """

    def score_binary_splits(
        self, left: Statistics, totals: Statistics, regressor_penalty: Floats, min_support: float
    ) -> Floats:
        """Return the proxy score of `left` plus that of `totals - left`; -inf if either is too small."""
        right = totals - left
        left_support, right_support = self.count_support(left), self.count_support(right)
        scores = self.compute_proxy_score(left, left_support, regressor_penalty)
        scores += self.compute_proxy_score(right, right_support, regressor_penalty)
        np.putmask(scores, np.minimum(left_support, right_support) < math.ceil(min_support), -np.inf)
        return scores


def compute_child_mass(prior_mass: Floats, child_count: Ints) -> Floats:
    """Return each child's equal share of its parent's Dirichlet prior mass."""
    return np.maximum(prior_mass / child_count, TUNING.min_prior_mass)


def _compute_cell_indices(labels: Ints, label_count: int, bins: BinCodes | None) -> tuple[Ints, int]:
    """Return the flat index of each cell that a case adds to, and the total number of cells."""
    if bins is None:
        return labels, label_count
    cell_count = label_count * bins.slot_count
    first_cells = (np.arange(0, cell_count, bins.slot_count)[:, None] + bins.slot_offsets).astype(
        np.min_scalar_type(max(cell_count, 256))
    )
    cells = first_cells.take(labels, axis=0, mode="wrap")
    cells += bins.codes
    return cells.ravel().astype(np.intp), cell_count


@lru_cache(maxsize=1)
def _build_x_log_x_table(size: int) -> Floats:
    table = np.arange(size + 1.0)
    table[1:] *= np.log(table[1:])
    return table


class ClassificationCriterion(Criterion):
    """The statistics are class counts, one per state of the target that occurs in training."""

    def __init__(self, codes: Ints, is_observed: Mask, method: ScoreMethod) -> None:
        self.statistic_count, self.state_count = int(is_observed.sum()), len(is_observed)
        self.cell_cost = 0.7 * self.statistic_count
        self._classes = (is_observed.cumsum() - is_observed).astype(codes.dtype).take(codes)
        self._method, self._table = method, _build_x_log_x_table(len(codes))

    def accumulate_statistics(
        self, rows: Ints, labels: Ints, label_count: int, bins: BinCodes | None = None
    ) -> Statistics:
        class_labels = np.multiply(self._classes.take(rows), label_count, dtype=np.intp)
        class_labels += labels
        cells, cell_count = _compute_cell_indices(class_labels, self.statistic_count * label_count, bins)
        return np.bincount(cells, minlength=cell_count).reshape(self.statistic_count, -1)

    def count_cases(self, statistics: Statistics) -> Statistics:
        return np.asarray(
            statistics[0] + statistics[1] if self.statistic_count == 2 else statistics.sum(axis=0)
        )

    def summarize_nodes(
        self, partition: NodePartition, totals: Statistics, prior_mass: Floats
    ) -> NodeSummary:
        cases, class_count = self.count_cases(totals), np.count_nonzero(totals, axis=0)
        child_cost = (class_count - 1) * (
            1.0 if self._method is ScoreMethod.ENTROPY else np.log1p(cases / 16) / 2
        )
        zeros = np.zeros(len(prior_mass))
        return NodeSummary(
            totals,
            prior_mass,
            self.compute_proxy_score(totals, cases, zeros),
            child_cost,
            class_count < 2,
            zeros,
            zeros,
        )

    def compute_proxy_score(
        self, statistics: Statistics, support: Statistics, regressor_penalty: Floats
    ) -> Floats:
        proxy_score: Floats = self.count_cases(self._table.take(statistics, mode="wrap"))
        proxy_score -= self._table.take(support, mode="wrap")
        return proxy_score

    def compute_log_likelihood_gain(self, summary: NodeSummary, proxy_scores: Floats) -> Floats:
        return proxy_scores - summary.proxy_score[:, None]

    def compute_mean_response(self, statistics: Statistics, summary: NodeSummary) -> Floats:
        majority_counts = statistics[summary.totals.argmax(axis=0), np.arange(len(summary.prior_mass))]
        return np.asarray(majority_counts / np.maximum(self.count_cases(statistics), 1))

    def compute_gain(
        self, summary: NodeSummary, node_indices: Ints, children: Statistics, parent_indices: Ints
    ) -> Floats:
        prior_mass = np.append(
            summary.prior_mass[node_indices],
            compute_child_mass(summary.prior_mass[node_indices], np.bincount(parent_indices))[parent_indices],
        )
        counts = np.concatenate([summary.totals[:, node_indices], children], axis=1).T
        if self._method is ScoreMethod.ENTROPY:
            scores = compute_log_likelihood(counts)
        elif self._method is ScoreMethod.K2:
            scores = compute_dirichlet_score(counts, self.state_count, self.state_count)
        else:
            scores = compute_dirichlet_score(
                counts, TUNING.min_prior_mass if (prior_mass == TUNING.min_prior_mass).all() else prior_mass
            )
        gain: Floats = np.bincount(parent_indices, scores[len(node_indices) :]) - scores[: len(node_indices)]
        return gain


class RegressionCriterion(Criterion):
    """The statistics are the sums of the normal equations.

    They are the upper triangle of (1, regressors) times (1, regressors, target), row by row. If the target
    has missing values, a last statistic counts all cases.
    """

    def __init__(self, target: Floats, regressors: Floats, method: ScoreMethod) -> None:
        """`regressors` is (p, n), standardized and without missing values."""
        is_present = ~np.isnan(target)
        self._has_missing, self._method = not is_present.all(), method
        present = target[is_present] if self._has_missing else target
        # Centre on the median, which an outlier cannot move away from the other values.
        median = np.median(present[:: len(present) // 1000 + 1]) if len(present) else 0.0
        self._target = np.where(is_present, target - median, 0.0)
        self._is_present, self._term_count = is_present, len(regressors) + 1
        self.statistic_count = self.count_statistics(len(regressors)) + self._has_missing
        self.cell_cost = 0.7 if self._term_count == 1 else 1.4
        if self._term_count > 1:
            self._design = np.vstack([is_present, regressors * is_present, self._target])

    @staticmethod
    def count_statistics(regressor_count: int) -> int:
        return (regressor_count + 1) * (regressor_count + 4) // 2

    def accumulate_statistics(
        self, rows: Ints, labels: Ints, label_count: int, bins: BinCodes | None = None
    ) -> Statistics:
        cells, cell_count = _compute_cell_indices(labels, label_count, bins)
        cells_per_case = 1 if bins is None else len(bins.slot_offsets)
        if self._term_count > 1:
            return self._accumulate_products(rows, cells, cell_count, cells_per_case)
        cases = np.bincount(cells, minlength=cell_count)
        sums = np.bincount(cells, np.repeat(self._target.take(rows), cells_per_case), cell_count)
        if not self._has_missing:
            return np.array([cases, sums])
        return np.array(
            [
                np.bincount(cells, np.repeat(self._is_present.take(rows), cells_per_case), cell_count),
                sums,
                cases,
            ]
        )

    def _accumulate_products(
        self, rows: Ints, cells: Ints, cell_count: int, cells_per_case: int
    ) -> Statistics:
        """Return the statistics per cell, as a sparse (cells, rows) indicator matrix times the products."""
        design, products = self._design.take(rows, axis=1), np.empty((self.statistic_count, len(rows)))
        start = 0
        for term in range(self._term_count):
            stop = start + self._term_count + 1 - term
            np.multiply(design[term:], design[term], out=products[start:stop])
            start = stop
        products[start:] = 1
        column_offsets = np.arange(len(rows) + 1) * cells_per_case
        indicator = csc_array((np.ones(len(cells)), cells, column_offsets), shape=(cell_count, len(rows)))
        return np.ascontiguousarray((indicator @ products.T).T)

    def count_cases(self, statistics: Statistics) -> Statistics:
        return np.asarray(statistics[-1 if self._has_missing else 0])

    def count_support(self, statistics: Statistics) -> Statistics:
        return np.asarray(statistics[0])

    def summarize_nodes(
        self, partition: NodePartition, totals: Statistics, prior_mass: Floats
    ) -> NodeSummary:
        support, zeros = totals[0], np.zeros(len(prior_mass))
        squares = np.zeros(len(prior_mass))
        for nodes, sums in map_in_order(
            self._sum_squared_targets, partition.iter_chunks(PARTITION_CHUNK_ROWS)
        ):
            squares[nodes] += sums
        proxy_score = self.compute_proxy_score(totals, support, zeros)
        unexplained, regressor_penalty = squares - proxy_score, zeros
        if self._term_count > 1:
            variance = np.maximum(unexplained, 0) / np.maximum(support - self._term_count, 1)
            regressor_penalty = variance * (np.log1p(support) + 2)
            proxy_score = self.compute_proxy_score(totals, support, regressor_penalty)
        child_cost = {
            ScoreMethod.ENTROPY: zeros,
            ScoreMethod.K2: np.log1p(support) / 2,
            ScoreMethod.BDE: 2 * np.log1p(support / (24 * prior_mass)),
        }[self._method]
        residual_sum = np.maximum(squares - proxy_score, 1e-300)
        return NodeSummary(
            totals,
            prior_mass,
            proxy_score,
            child_cost,
            unexplained <= _RESIDUAL_TOLERANCE * squares,
            residual_sum,
            regressor_penalty,
        )

    def _sum_squared_targets(self, chunk: PartitionChunk) -> tuple[slice, Floats]:
        values = self._target.take(chunk.partition.rows)
        return chunk.nodes, np.add.reduceat(
            np.square(values, out=values), lengths_to_offsets(chunk.partition.sizes[:-1])
        )

    def compute_proxy_score(
        self, statistics: Statistics, support: Statistics, regressor_penalty: Floats
    ) -> Floats:
        """Return the explained sum of squares. Each regressor adds only its excess over the penalty."""
        term_count = self._term_count
        proxy_score: Floats = np.square(statistics[term_count]) / np.maximum(support, 1)
        if term_count == 1:
            return proxy_score
        regressor_penalty = regressor_penalty.reshape(-1, *[1] * (statistics.ndim - 2))
        # Gaussian elimination on the upper triangle, for all candidates at once.
        original = np.split(
            statistics[: self.count_statistics(term_count - 1)], np.cumsum(range(term_count + 1, 2, -1))
        )
        rows = [row.copy() for row in original]
        for term, row in enumerate(rows):
            is_usable = (row[0] > _COLLINEARITY_TOLERANCE * (original[term][0] + support)) & (
                support > 2 * term
            )
            factors = row * (is_usable / np.where(is_usable, row[0], 1))
            if term:
                proxy_score += np.maximum(factors[-1] * row[-1] - regressor_penalty, 0)
            for step in range(1, term_count - term):
                rows[term + step] -= factors[step] * row[step:]
        return proxy_score

    def compute_log_likelihood_gain(self, summary: NodeSummary, proxy_scores: Floats) -> Floats:
        return self._compute_log_ratio(summary, np.arange(len(proxy_scores))[:, None], proxy_scores)

    def compute_mean_response(self, statistics: Statistics, summary: NodeSummary) -> Floats:
        return np.asarray(statistics[self._term_count] / np.maximum(statistics[0], 1))

    def compute_gain(
        self, summary: NodeSummary, node_indices: Ints, children: Statistics, parent_indices: Ints
    ) -> Floats:
        child_scores = self.compute_proxy_score(
            children, children[0], summary.regressor_penalty[node_indices[parent_indices]]
        )
        proxy_scores = np.asarray(np.bincount(parent_indices, child_scores), np.float64)
        return self._compute_log_ratio(summary, node_indices, proxy_scores) - summary.child_cost[
            node_indices
        ] * (np.bincount(parent_indices) - 1)

    def _compute_log_ratio(self, summary: NodeSummary, node_indices: Ints, proxy_scores: Floats) -> Floats:
        """Return n / 2 * ln(residual sum of squares before the split / after it)."""
        residual_sum = summary.residual_sum[node_indices]
        split_residual = np.clip(
            residual_sum - (proxy_scores - summary.proxy_score[node_indices]),
            _RESIDUAL_TOLERANCE * residual_sum,
            2 * residual_sum,
        )
        ratio: Floats = summary.totals[0][node_indices] / 2 * np.log(residual_sum / split_residual)
        return ratio
