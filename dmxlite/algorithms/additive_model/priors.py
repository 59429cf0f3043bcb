"""Gaussian priors over the scores of a table, as bases in which prior and data are both nearly diagonal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.additive_model.terms import Axis
from dmxlite.algorithms.additive_model.tuning import TUNING
from dmxlite.common.arrays import Floats

_MIN_EIGENVALUE = 1e-9
_MAX_STANDARD_SCORE = 4.0


class InputProfile(NamedTuple):
    """Per bin of an input: the fraction of the cases, and the mean value if it is ordered."""

    attribute: int
    fractions: Floats
    means: Floats | None

    @property
    def axis(self) -> Axis:
        return Axis(self.attribute, np.arange(len(self.fractions)))

    def merge_bins(self, max_bins: int) -> tuple[Axis, InputProfile]:
        """Return an axis of at most `max_bins` groups of bins, and the profile of those groups."""
        fractions = self.fractions[1:]
        if len(fractions) < max_bins:
            return self.axis, self
        if self.means is None:
            labels = np.full(len(fractions), len(fractions))
            frequent = np.argsort(-fractions, kind="stable")[: max_bins - 2]
            labels[frequent] = frequent
        else:
            # The cap keeps one very frequent value from using up several groups.
            weights = np.minimum(fractions, fractions.sum() / max_bins) + _MIN_EIGENVALUE
            labels = ((weights.cumsum() - weights / 2) / weights.sum() * (max_bins - 1)).astype(np.int64)
        groups = np.append(0, np.unique(labels, return_inverse=True)[1] + 1)
        totals = np.bincount(groups, self.fractions).astype(np.float64)
        means = None
        if self.means is not None:
            means = np.bincount(groups, self.fractions * self.means) / np.maximum(totals, _MIN_EIGENVALUE)
        return Axis(self.attribute, groups), InputProfile(self.attribute, totals, means)


def build_basis(profile: InputProfile) -> Floats:
    """Return an (n_bins, rank) basis whose coefficients have independent standard normal priors.

    Its columns are orthogonal and have mean 0 over the cases. A bin without cases has a row of zeros.
    """
    fractions = profile.fractions
    covariance = np.eye(len(fractions))
    if profile.means is not None and fractions[1:].any():
        covariance[1:, 1:] = _build_ordered_covariance(fractions[1:] / fractions[1:].sum(), profile.means[1:])
    centering = np.eye(len(fractions)) - fractions
    covariance = centering @ covariance @ centering.T
    roots = np.sqrt(fractions)
    eigenvalues, eigenvectors = np.linalg.eigh(roots[:, None] * covariance * roots)
    is_used = eigenvalues > _MIN_EIGENVALUE
    basis: Floats = covariance * roots @ eigenvectors[:, is_used] / np.sqrt(eigenvalues[is_used])
    basis[fractions == 0] = 0
    return basis.astype(np.float32)


def _build_ordered_covariance(fractions: Floats, means: Floats) -> Floats:
    deviations = means - fractions @ means
    standard_scores = deviations / (np.sqrt(fractions @ deviations**2) or 1.0)
    standard_scores = standard_scores.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
    # Averaging the quantile with the bin's rank leaves room for a curve within a long tail.
    positions = (fractions.cumsum() - fractions / 2 + (np.arange(len(means)) + 0.5) / len(means)) / 2
    distances = np.abs(positions[:, None] - positions)
    covariance: Floats = TUNING.linear_weight * np.outer(standard_scores, standard_scores)
    covariance += TUNING.smooth_weight * np.exp(-0.5 * (distances / TUNING.smooth_length) ** 2)
    covariance -= TUNING.random_walk_weight * distances
    return covariance


def transform_table(matrices: Sequence[Floats], table: Floats) -> Floats:
    """Multiply each axis of the flattened `table`, (n_cells, n_columns), by its matrix, if any."""
    if not matrices:
        return table
    column_count = table.shape[1]
    product: Floats = matrices[0] @ table.reshape(matrices[0].shape[1], -1)
    if len(matrices) == 2:
        product = matrices[1] @ product.reshape(len(product), -1, column_count)
    return product.reshape(-1, column_count)


class TermPrior:
    """The prior of a table over `axes`: one of `bases` per axis, or none for independent cells."""

    def __init__(self, axes: tuple[Axis, ...], bases: Sequence[Floats] = ()) -> None:
        self.axes, self._bases = axes, bases
        self._transposes = [np.ascontiguousarray(basis.T) for basis in bases]

    def project_gradients(self, histogram: NDArray[Any]) -> Floats:
        return transform_table(self._transposes, histogram)

    def project_hessians(self, histogram: NDArray[Any]) -> Floats:
        """Return the diagonal of the Hessian of the coefficients."""
        return transform_table([matrix**2 for matrix in self._transposes], histogram)

    def expand_coefficients(self, coefficients: Floats) -> Floats:
        return transform_table(self._bases, coefficients)
