"""Scores cases against trained clusters, without catastrophic cancellation.

Expanding weight * (z - center)^2 makes scoring one matrix product, but loses digits where a cluster is very
narrow or two centers nearly coincide, as beside an outlier. Such attributes are scored in centered form.
"""

import numpy as np

from dmxlite.algorithms.clustering.design_matrix import build_design_matrix, iter_chunks
from dmxlite.algorithms.clustering.features import FeatureLayout
from dmxlite.algorithms.clustering.objectives import ScoreTerms
from dmxlite.cases.block import Block
from dmxlite.common.arrays import Floats, Mask

# An expanded log likelihood has an absolute error of about 1e-16 * weight * center^2.
_MAX_EXPANDED_MAGNITUDE = 1e6
# Expanded distances differ by about the square of the gap between two centers, in z-scores.
_MIN_CENTER_GAP = 1e-6
_TIE_TOLERANCE = 1e-10


class ClusterScorer:
    """Evaluates `terms` on blocks of cases."""

    def __init__(self, features: FeatureLayout, terms: ScoreTerms, is_hard: bool) -> None:
        self._features, self._terms = features, terms
        is_centered = _find_ill_conditioned(terms, is_hard)
        self._centered_indices = np.flatnonzero(is_centered)
        expanded = ScoreTerms(terms.linear.copy(), terms.centers, terms.weights * ~is_centered)
        self._coefficients = features.to_reference_coding(expanded.expand_squares(features))

    def compute_scores(self, block: Block, is_complete: bool) -> Floats:
        """Return (n_clusters, n_cases) scores. Unless `is_complete`, sequences are scored as prefixes."""
        chunks = iter_chunks(self._features, block, len(self._coefficients))
        chunk_scores = [self._score_chunk(chunk, is_complete) for chunk in chunks]
        return chunk_scores[0] if len(chunk_scores) == 1 else np.concatenate(chunk_scores, axis=1)

    def _score_chunk(self, block: Block, is_complete: bool) -> Floats:
        features, (_, centers, weights) = self._features, self._terms
        scores = build_design_matrix(features, block, is_complete=is_complete).compute_scores(
            self._coefficients
        )
        for index in self._centered_indices:
            values = block.get_column(features.attributes[features.continuous_positions[index]]).astype(
                np.float64
            )
            penalties = np.square(features.standardize(values, np.array([index])) - centers[:, index, None])
            penalties *= weights[:, index, None]
            scores -= np.fmax(penalties, 0, out=penalties)  # a missing value is NaN, and adds nothing
        return scores


def break_ties(terms: ScoreTerms) -> ScoreTerms:
    """Scale k-means' state mismatches up by cluster index, so the first wins a tie in any summation order."""
    factors = 1 + _TIE_TOLERANCE * np.arange(len(terms.linear))
    return terms._replace(linear=terms.linear * factors[:, None])


def _find_ill_conditioned(terms: ScoreTerms, is_hard: bool) -> Mask:
    """Return, per continuous attribute, whether its expanded form is too imprecise."""
    if not is_hard:
        return np.asarray((terms.weights * terms.centers**2 > _MAX_EXPANDED_MAGNITUDE).any(axis=0))
    is_used = terms.weights.any(axis=0)
    gaps = np.diff(np.sort(terms.centers[:, is_used], axis=0), axis=0)
    # The rounding error of any expanded attribute would hide so small a difference.
    return np.asarray(is_used & ((gaps > 0) & (gaps < _MIN_CENTER_GAP)).any())
