"""USING AUTO: chooses a model's algorithm and parameters on its training cases."""

from dataclasses import replace
from functools import partial
from math import inf

from dmxlite.algorithms.base import Model
from dmxlite.cases.stored_cases import StoredCases
from dmxlite.catalog.leaderboard import LeaderboardEntry
from dmxlite.catalog.objects import MiningModel
from dmxlite.common.diagnostics import Diagnostics
from dmxlite.common.errors import DataError
from dmxlite.common.identifiers import format_count, quote_name
from dmxlite.evaluation.evaluation_data import select_evaluation_batches
from dmxlite.evaluation.folds import assign_folds
from dmxlite.evaluation.model_selection import (
    RELATIVE_LOSS,
    TUNING,
    Candidate,
    ValidationSets,
    race_candidates,
)
from dmxlite.executor.filters import build_case_selector
from dmxlite.executor.fold_training import Folds, train_fold_model
from dmxlite.planner.commands.auto_candidates import list_suitable_algorithms


def select_algorithm(model: MiningModel, stored: StoredCases, diagnostics: Diagnostics) -> MiningModel:
    """Return `model` with the winning algorithm and parameters, and the leaderboard."""
    definitions = [
        replace(model, algorithm=algorithm.name, parameters=dict(setting))
        for algorithm in list_suitable_algorithms(model.columns, model.drillthrough)
        for setting in algorithm.auto_settings
    ]
    folds = assign_selection_folds(model, stored)
    if folds is None:
        first = definitions[0]
        diagnostics.add_notice(f"AUTO has too few cases to compare algorithms, and took {first.algorithm}")
        return replace(
            first, leaderboard=(LeaderboardEntry(first.algorithm, first.parameters, "selected", 0, {}),)
        )
    diagnostics.begin_task(f"comparing algorithms for {model.name}")
    candidates = [Candidate(partial(_train_fold, definition, stored, folds)) for definition in definitions]
    winner = race_candidates(candidates, diagnostics.report_progress)
    entries = [
        LeaderboardEntry(
            definition.algorithm,
            definition.parameters,
            _format_status(candidate, winner),
            len(candidate.fold_losses),
            candidate.summarize_measures(),
        )
        for definition, candidate in zip(definitions, candidates, strict=True)
    ]
    entries.sort(
        key=lambda entry: (
            entry.status != "selected",
            -entry.fold_count,
            entry.measures.get(RELATIVE_LOSS, inf),
        )
    )
    selected = definitions[candidates.index(winner)]
    diagnostics.add_notice(
        f"AUTO chose {selected.algorithm} among {format_count(len(entries), 'candidate')}; "
        f"see CALL GetLeaderboard({quote_name(model.name)})"
    )
    return replace(selected, leaderboard=tuple(entries))


def assign_selection_folds(model: MiningModel, stored: StoredCases) -> Folds | None:
    """Return folds over the training cases, or None if too few pass the model's filter."""
    selector = build_case_selector(model, stored.codecs)
    case_count = int(stored.blocks.sum(lambda cases: selector(cases).cases.sum()))
    if case_count < TUNING.min_case_count:
        return None
    # The sample is drawn before the filter applies.
    max_case_count = TUNING.max_case_count * (stored.case_count - stored.test_count) // case_count
    target = next(column for column in model.columns if column.is_predictable)
    key_names = [column.source for column in model.columns if column.is_key]
    try:
        return assign_folds(stored, TUNING.fold_count, max_case_count, target.source, key_names)
    except DataError:  # fewer distinct keys than folds
        return None


def _train_fold(
    definition: MiningModel, stored: StoredCases, folds: Folds, fold: int
) -> tuple[Model, ValidationSets]:
    model, selector = train_fold_model(definition, stored, folds, fold)
    targets = [attribute for attribute in model.space.attributes if attribute.is_predictable]
    return model, [
        (target, select_evaluation_batches(stored, model.space, target, selector)) for target in targets
    ]


def _format_status(candidate: Candidate, winner: Candidate) -> str:
    if candidate is winner:
        return "selected"
    if candidate.error:
        return f"failed: {candidate.error.message}"
    return "dropped" if candidate.is_dropped else "finished"
