"""The feature vector of a case, in which cluster scores and sufficient statistics are both linear.

In order, the features are: an indicator per state, a count per event, the z-score of each continuous
attribute, each squared z-score, and a constant 1. An EM or k-means step is then two matrix products.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from dmxlite.cases.attributes import Attribute, StorageLayout
from dmxlite.cases.block import Block, RaggedArray, compute_state_offsets
from dmxlite.cases.training import AttributeSpace
from dmxlite.common.arrays import Floats, Ints, offsets_to_parent_indices, take_ragged
from dmxlite.common.stored_schema import stored

MAX_Z_SCORE = 1e100
# Above these sizes, a sparse product is faster than dense one-hot rows.
MAX_ONE_HOT_STATES = 20
_MAX_ONE_HOT_ROWS = 256
_MIN_COUNT = 1e-9


class EventEncoder(Protocol):
    """Encodes events that can occur repeatedly in a case. Each group of events is one multinomial."""

    @property
    def attribute(self) -> Attribute: ...

    @property
    def group_offsets(self) -> Ints:
        """The first event of each group, followed by the event count."""

    @property
    def event_counts(self) -> Ints:
        """The training frequency of each event."""

    def encode_events(self, block: Block, is_complete: bool) -> RaggedArray:
        """Return each case's event indices. Unless `is_complete`, the cases are prefixes."""


@stored("clustering.profile", "counts", "means", "variances", attribute_indices="attributes")
class ClusterParameters(NamedTuple):
    """The distributions of some attributes in each cluster, in the attributes' own units.

    counts: (n_clusters, n_states + n_events), each attribute's Missing state first.
    means, variances: (n_clusters, n_continuous), over the non-missing values.
    """

    attribute_indices: Ints
    counts: Floats
    means: Floats
    variances: Floats


class FeatureLayout:
    """Maps `attributes` and `events` to feature indices.

    A position is an index into `attributes`; a continuous index counts only the continuous ones, whose two
    states are Missing and Existing. Missing states have a feature index, but no design matrix holds them.
    """

    def __init__(
        self, space: AttributeSpace, attributes: Sequence[Attribute], events: EventEncoder | None = None
    ) -> None:
        self.attributes, self.events = tuple(attributes), events
        self.attribute_indices = np.array([attribute.index for attribute in attributes], np.int64)
        self.positions = np.full(len(space.attributes), -1)  # by attribute index
        self.positions[self.attribute_indices] = np.arange(len(attributes))
        self.continuous_positions = np.flatnonzero([attribute.is_continuous for attribute in attributes])
        continuous_count = len(self.continuous_positions)
        self.continuous_indices = np.full(len(attributes), -1)  # by position
        self.continuous_indices[self.continuous_positions] = np.arange(continuous_count)

        self.state_offsets = compute_state_offsets(attributes)
        self.state_count = int(self.state_offsets[-1])
        self.missing_features = self.state_offsets[:-1]
        self.presence_features = self.state_offsets[self.continuous_positions] + 1
        self.group_offsets = self.state_offsets
        if events:
            self.group_offsets = np.append(self.missing_features, events.group_offsets + self.state_count)
        self.group_indices = offsets_to_parent_indices(self.group_offsets)
        self.count_slice = slice(0, int(self.group_offsets[-1]))
        self.sum_slice = slice(self.count_slice.stop, self.count_slice.stop + continuous_count)
        self.square_slice = slice(self.sum_slice.stop, -1)
        self.feature_count = self.sum_slice.stop + continuous_count + 1

        marginals, indices = space.marginals, self.attribute_indices[self.continuous_positions]
        self.has_variance = marginals.variance[indices] > 0
        self.means = marginals.mean[indices]
        self.scales = np.sqrt(np.where(self.has_variance, marginals.variance[indices], 1))
        self._bounds = marginals.minimum[indices], marginals.maximum[indices]
        self.population_statistics = self._compute_population_statistics(space)
        self._assign_dense_rows()

    def _compute_population_statistics(self, space: AttributeSpace) -> Floats:
        statistics: Floats = np.zeros(self.feature_count)
        _, state_indices = take_ragged(space.marginals.offsets, self.attribute_indices)
        statistics[: self.state_count] = space.marginals.state_counts[state_indices]
        statistics[self.state_count : self.count_slice.stop] = self.events.event_counts if self.events else 0
        statistics[self.square_slice] = statistics[self.presence_features] * self.has_variance
        statistics[-1] = space.case_count
        return statistics

    def _assign_dense_rows(self) -> None:
        """Decide which case-level attributes get dense rows in a design matrix, and which are sparse."""
        self.continuous_columns: list[int] = []  # attribute index
        self.one_hot_columns: list[tuple[int, int]] = []  # attribute index, state count
        self.high_cardinality_columns: list[tuple[int, int]] = []  # attribute index, first feature
        one_hot_features: list[int] = []
        one_hot_state_count = 0
        for attribute, offset in zip(self.attributes, self.state_offsets.tolist(), strict=False):
            if attribute.layout is not StorageLayout.DENSE:
                continue
            if attribute.is_continuous:
                self.continuous_columns.append(attribute.index)
            elif attribute.state_count <= min(MAX_ONE_HOT_STATES, _MAX_ONE_HOT_ROWS - one_hot_state_count):
                self.one_hot_columns.append((attribute.index, attribute.state_count))
                one_hot_features += range(offset + 1, offset + attribute.state_count)
                one_hot_state_count += attribute.state_count
            else:
                self.high_cardinality_columns.append((attribute.index, offset))
        indices = self.continuous_indices[self.positions[self.continuous_columns]]
        self.dense_continuous_indices, bias = indices, self.feature_count - 1
        self.dense_features = np.concatenate(
            [[bias], self.sum_slice.start + indices, self.square_slice.start + indices, one_hot_features]
        ).astype(np.int64)
        self.constant_features = np.append(bias, self.presence_features[indices])

    @cached_property
    def attribute_positions(self) -> Ints:
        """Each feature's attribute position: n_attributes for events, n_attributes + 1 for the constant."""
        event_position, continuous = len(self.attributes), self.continuous_positions
        count_positions = np.minimum(self.group_indices, event_position)
        return np.concatenate([count_positions, continuous, continuous, [event_position + 1]])

    def get_state_slice(self, position: int) -> slice:
        """Return the state features of the attribute at `position`."""
        return slice(*self.state_offsets[position : position + 2])

    def standardize(self, values: Floats, continuous_indices: Ints) -> Floats:
        """Overwrite `values` with their z-scores, and return them."""
        with np.errstate(over="ignore"):
            values -= self.means[continuous_indices]
            values *= 1 / self.scales[continuous_indices]
        return values.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=values)

    def normalize_counts(self, counts: Floats, prior: Floats | None = None) -> Floats:
        """Convert (..., n_states + n_events) counts to probabilities within each group.

        `prior` is a distribution per group, which is added as one pseudo-case.
        """
        if not counts.shape[-1]:
            return counts
        totals = np.add.reduceat(counts, self.group_offsets[:-1], axis=-1)
        if prior is None:
            return np.asarray(counts / np.maximum(totals, 1e-300).take(self.group_indices, axis=-1))
        return np.asarray((counts + prior) / (totals + 1).take(self.group_indices, axis=-1))

    def compute_moments(self, statistics: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the count, mean and variance of the non-missing z-scores, each (..., n_continuous)."""
        counts = statistics[..., self.presence_features]
        divisor = np.maximum(counts, _MIN_COUNT)
        means = statistics[..., self.sum_slice] / divisor
        return counts, means, statistics[..., self.square_slice] / divisor - means * means

    def to_reference_coding(self, coefficients: Floats) -> Floats:
        """Rewrite (..., n_features) coefficients with Missing as each attribute's reference level.

        The result gives the same scores on a design matrix, which has no Missing indicators.
        """
        recoded, missing = coefficients.copy(), coefficients[..., self.missing_features]
        recoded[..., : self.state_count] -= missing.take(self.group_indices[: self.state_count], axis=-1)
        recoded[..., -1] += missing.sum(axis=-1)
        return recoded

    def fill_missing_counts(self, statistics: Floats) -> Floats:
        """Derive the Missing counts of (..., n_features) `statistics` in place, and return them."""
        if self.state_count:
            statistics[..., self.missing_features] = 0
            present = np.add.reduceat(statistics[..., : self.state_count], self.missing_features, axis=-1)
            statistics[..., self.missing_features] = np.maximum(statistics[..., -1:] - present, 0)
        return statistics

    def to_parameters(self, statistics: Floats) -> ClusterParameters:
        """Convert (n_clusters, n_features) statistics to original units, zeroing rounding residue."""
        counts = statistics[:, self.count_slice]
        is_nonzero = counts > np.maximum(1e-11 * statistics[:, -1:], _MIN_COUNT)
        is_nonzero &= self.population_statistics[self.count_slice] > 0
        has_values = is_nonzero[:, self.presence_features]
        z_means, z_variances = (moment * has_values for moment in self.compute_moments(statistics)[1:])
        z_variances = np.where(z_variances > 1e-13 * z_means * z_means, z_variances, 0)
        means = self.means + z_means * self.scales
        variances = z_variances * self.scales**2 * self.has_variance
        # A cluster with a constant value such as 0.1 must report it exactly; z-scores keep about 12 digits.
        factors = 10 ** (11 - np.floor(np.log10(self.scales)))
        means = np.where(has_values & (variances == 0), np.round(means * factors) / factors + 0.0, means)
        means = np.clip(means, *self._bounds)
        return ClusterParameters(self.attribute_indices, counts * is_nonzero, means, variances)

    def to_statistics(self, parameters: ClusterParameters, supports: Floats) -> Floats:
        """Invert `to_parameters`."""
        counts = parameters.counts[:, self.presence_features]
        z_means = (parameters.means - self.means) / self.scales
        mean_squares = parameters.variances / self.scales**2 + z_means * z_means
        return np.column_stack([parameters.counts, counts * z_means, counts * mean_squares, supports])
