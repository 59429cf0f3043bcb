"""Trains each target's tables: main effects, then pairs, then for large data a refinement on all cases."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmxlite.algorithms.additive_model.boosting import BoostingResult, boost_tables
from dmxlite.algorithms.additive_model.fold_state import BinnedCases, create_state
from dmxlite.algorithms.additive_model.interactions import select_pairs
from dmxlite.algorithms.additive_model.model import AdditiveModel
from dmxlite.algorithms.additive_model.preparation import PreparedCases, prepare_target
from dmxlite.algorithms.additive_model.priors import InputProfile, TermPrior, build_basis
from dmxlite.algorithms.additive_model.terms import Axes, ScoreTables, Term, compute_cells, count_cells
from dmxlite.algorithms.additive_model.tuning import TUNING
from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Floats, Ints
from dmxlite.runtime.blocks import LocalBlocks


def train(cases: TrainingCases, parameters: Parameters) -> AdditiveModel:
    tables = {
        target.index: _fit_target(prepare_target(cases, target), parameters["MAXIMUM_INTERACTIONS"])
        for target in cases.space.targets
    }
    return AdditiveModel(cases.space, tables)


def _fit_target(prepared: PreparedCases, max_interactions: int) -> ScoreTables:
    sample, encoder = prepared.sample, prepared.encoder
    priors, (fold_tables, loss) = _fit_folds(prepared, max_interactions)
    by_fold = [table.reshape(len(table), -1, sample.fold_count) for table in fold_tables]
    tables = [table.mean(axis=2) for table in by_fold]
    if prepared.blocks is not None:
        schedule = TUNING.refinement_schedule
        tables = boost_tables(prepared.blocks, priors, tables, schedule, sample.is_regression).tables
    used = [index for index in range(1, len(priors)) if tables[index].any()]
    supports = (prepared.blocks or LocalBlocks([sample])).sum(
        partial(_count_supports, [priors[index].axes for index in used])
    )
    intercepts = encoder.mean + encoder.scale * tables[0][0].astype(np.float64)
    terms = []
    for index, counts in zip(used, supports, strict=True):
        scores = encoder.scale * tables[index].astype(np.float64)
        fold_scores = encoder.scale * by_fold[index].astype(np.float64)
        if len(priors[index].axes) == 1:
            # A bin without cases keeps the score 0, which centering makes the average.
            means = counts @ scores / counts.sum()
            intercepts += means
            scores[counts > 0] -= means
            fold_scores[counts > 0] -= np.average(fold_scores, axis=0, weights=counts)
        terms.append(Term(priors[index].axes, scores, fold_scores.var(axis=2, ddof=1), counts))
    terms.sort(key=lambda term: -term.importance)
    used_inputs = {axis.attribute for term in terms for axis in term.axes}
    edges = {index: values for index, values in encoder.edges.items() if index in used_inputs}
    variance = encoder.variance and encoder.scale**2 * loss / len(sample.folds)
    return ScoreTables(edges, intercepts, tuple(terms), encoder.states, variance)


def _fit_folds(prepared: PreparedCases, max_interactions: int) -> tuple[list[TermPrior], BoostingResult]:
    """Return the terms, the intercept first, and their tables for each fold of the sample."""
    sample, profiles = prepared.sample, prepared.profiles
    priors = [TermPrior(()), *map(_create_main_prior, profiles)]
    intercepts = prepared.intercepts.astype(np.float32).repeat(sample.fold_count)
    tables: list[NDArray[Any]] = [intercepts[None], *_create_tables(priors[1:], len(intercepts))]
    boost = partial(boost_tables, LocalBlocks([sample]), is_regression=sample.is_regression)
    mains = boost(priors, tables, TUNING.main_schedule)
    if not max_interactions or len(profiles) < 2:
        return priors, mains
    state = create_state([prior.axes for prior in priors], dict(enumerate(mains.tables)), sample)
    candidates = _select_strongest_inputs(profiles, mains.tables[1:])
    if not (pairs := select_pairs(state, candidates, prepared.max_pair_bins, max_interactions)):
        return priors, mains
    tables = [*mains.tables, *_create_tables(pairs, len(intercepts))]
    return priors + pairs, boost(priors + pairs, tables, TUNING.pair_schedule)


def _create_main_prior(profile: InputProfile) -> TermPrior:
    return TermPrior((profile.axis,), () if profile.means is None else (build_basis(profile),))


def _create_tables(priors: Sequence[TermPrior], column_count: int) -> list[Floats]:
    return [np.zeros((count_cells(prior.axes), column_count), np.float32) for prior in priors]


def _select_strongest_inputs(
    profiles: Sequence[InputProfile], tables: Sequence[Floats]
) -> list[InputProfile]:
    strengths = [
        -(profile.fractions @ np.abs(table)).sum() for profile, table in zip(profiles, tables, strict=True)
    ]
    return [profiles[index] for index in np.argsort(strengths, kind="stable")[: TUNING.pair_candidate_inputs]]


def _count_supports(terms: Sequence[Axes], cases: BinnedCases) -> tuple[Ints, ...]:
    return tuple(np.bincount(compute_cells(axes, cases.bins), minlength=count_cells(axes)) for axes in terms)
