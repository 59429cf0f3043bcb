"""Converts cluster scores to the export IR."""

from dmxlite.algorithms.clustering.features import MAX_Z_SCORE, FeatureLayout
from dmxlite.algorithms.clustering.objectives import ScoreTerms
from dmxlite.algorithms.common.export_ir import (
    AdditiveScores,
    LookupTerm,
    ScaledInput,
    SquaredDistanceTerm,
    Term,
)


def export_cluster_scores(features: FeatureLayout, score_terms: ScoreTerms) -> AdditiveScores:
    """Return `score_terms` as additive scores, omitting attributes whose terms are all 0."""
    coefficients, centers, weights = score_terms
    terms: list[Term] = []
    for position, attribute in enumerate(features.attributes):
        state_scores = coefficients[:, features.get_state_slice(position)].T.copy()
        if attribute.is_continuous:
            index = features.continuous_indices[position]
            if weights[:, index].any():
                z_score = ScaledInput(
                    attribute, features.means[index], 1 / features.scales[index], MAX_Z_SCORE
                )
                terms.append(SquaredDistanceTerm(z_score, -weights[:, index], centers[:, index]))
        if state_scores.any():
            terms.append(LookupTerm(attribute, state_scores))
    return AdditiveScores(coefficients[:, -1], tuple(terms))
