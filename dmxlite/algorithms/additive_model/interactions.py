"""Selects the pairs of inputs that best explain the residuals of the main effects."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dmxlite.algorithms.additive_model.fold_state import FoldState
from dmxlite.algorithms.additive_model.priors import InputProfile, TermPrior, build_basis
from dmxlite.algorithms.additive_model.tuning import TUNING
from dmxlite.common.arrays import Floats


def select_pairs(
    state: FoldState, profiles: Sequence[InputProfile], max_bins: int, max_count: int
) -> list[TermPrior]:
    """Return at most `max_count` pairs of `profiles`, ranked by their log Bayes factor against no effect."""
    cases = state.design.cases
    training_counts = np.maximum(state.design.is_training.sum(axis=0), 1)
    gradients = state.gradients.sum(axis=1) / training_counts
    hessians = state.hessians.sum(axis=1) / training_counts
    dispersion = float(np.square(gradients).mean()) if cases.is_regression else 1.0
    if not dispersion:
        return []
    inputs = []
    for profile in sorted(profiles, key=lambda profile: profile.attribute):
        axis, merged = profile.merge_bins(max_bins)
        if (basis := build_basis(merged)).size:
            inputs.append((axis, basis, axis.groups.take(cases.bins[axis.attribute])))
    candidates = []
    for (rows, row_basis, row_groups), (columns, column_basis, column_groups) in combinations(inputs, 2):
        prior = TermPrior((rows, columns), (row_basis, column_basis))
        cells, cell_count = row_groups * len(column_basis) + column_groups, len(row_basis) * len(column_basis)
        gradient_sums, hessian_sums = (
            np.stack([np.bincount(cells, output, cell_count) for output in values], axis=1, dtype=np.float32)
            for values in (gradients, hessians)
        )
        evidence = _compute_evidence(
            prior.project_gradients(gradient_sums), prior.project_hessians(hessian_sums), dispersion
        )
        if evidence > TUNING.min_pair_evidence:
            candidates.append((evidence, prior))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [prior for _, prior in candidates[:max_count]]


def _compute_evidence(gradients: Floats, hessians: Floats, dispersion: float) -> float:
    variance = TUNING.pair_prior_variance
    precision_ratios = 1 + variance * hessians
    gains = variance / dispersion * gradients**2 / precision_ratios
    return float((gains - np.log(precision_ratios)).sum()) / 2
