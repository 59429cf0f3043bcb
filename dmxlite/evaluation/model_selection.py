"""Selects a model by racing: cross-validates candidates fold by fold, and drops the clear losers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dmxlite.algorithms.base import Model
from dmxlite.algorithms.common.predictions import (
    NumberPrediction,
    Prediction,
    expand_to_cases,
    predict_marginal,
)
from dmxlite.cases.attributes import Attribute, AttributeKind
from dmxlite.common.arrays import Floats
from dmxlite.common.errors import DataError
from dmxlite.evaluation.evaluation_data import EvaluationBatch, mark_trained_states
from dmxlite.evaluation.summary import choose_positive_state, compute_measures
from dmxlite.runtime.blocks import Blocks

RELATIVE_LOSS = "Relative Loss"
_REPORTED_MEASURES = ("Accuracy", "AUC", "Log Loss", "RMSE", "MAE", "R2")


@dataclass(frozen=True)
class SelectionTuning:
    fold_count: int = 5
    # Fewer cases cannot rank candidates, so the most readable is taken.
    min_case_count: int = 20
    # The folds are drawn from at most this many cases.
    max_case_count: int = 40_000
    # No further fold is run once this many cases have been validated.
    validation_case_count: int = 8_000
    # A candidate is dropped when it trails a near tie with the best by this many standard errors.
    standard_error_count: float = 1.5
    # A near tie, as a share of the best loss or of its gain over the marginal, whichever is less.
    tie_ratio: float = 0.02
    # Bounds one case's log loss, so that a single confident miss does not decide.
    min_probability: float = 1e-6


TUNING = SelectionTuning()

type ValidationSets = Sequence[tuple[Attribute, Blocks[EvaluationBatch]]]


@dataclass(eq=False)
class Candidate:
    """A setting's results. `train_fold` returns a fold's model and its validation sets."""

    train_fold: Callable[[int], tuple[Model, ValidationSets]]
    fold_losses: list[Floats] = field(default_factory=list)
    fold_measures: list[dict[str, float]] = field(default_factory=list)
    error: DataError | None = None
    is_dropped: bool = False

    @property
    def losses(self) -> Floats:
        return np.concatenate(self.fold_losses)

    def validate_fold(self, fold: int) -> None:
        model, validation_sets = self.train_fold(fold)
        losses = [_compute_relative_losses(model, *validation_set) for validation_set in validation_sets]
        self.fold_losses.append(np.concatenate(losses))
        measures = {}
        if len(losses[0]):
            target, batches = validation_sets[0]
            state = choose_positive_state(model, target)
            for name, value, _ in compute_measures(model, target, batches, state):
                if name in _REPORTED_MEASURES and value is not None:
                    measures[name] = value
        self.fold_measures.append(measures)

    def summarize_measures(self) -> dict[str, float]:
        """Return the mean relative loss, and the first target's measures averaged over the folds."""
        if not any(map(len, self.fold_losses)):
            return {}
        summary = {RELATIVE_LOSS: float(self.losses.mean())}
        for name in _REPORTED_MEASURES:
            if values := [measures[name] for measures in self.fold_measures if name in measures]:
                summary[name] = sum(values) / len(values)
        return summary


def race_candidates(candidates: Sequence[Candidate], report_progress: Callable[[float], None]) -> Candidate:
    """Return the first of `candidates` that nearly ties with the best; the very first if all fail."""
    remaining = list(candidates)
    for fold in range(TUNING.fold_count):
        for index, candidate in enumerate(remaining):
            try:
                candidate.validate_fold(fold)
            except DataError as error:
                candidate.error = error
            report_progress((fold + (index + 1) / len(remaining)) / TUNING.fold_count)
        remaining = [candidate for candidate in remaining if candidate.error is None]
        if not remaining:
            return candidates[0]
        if (validated_count := len(remaining[0].losses)) >= TUNING.validation_case_count:
            break
        if validated_count >= TUNING.min_case_count and fold + 1 < TUNING.fold_count:
            remaining = _drop_losers(remaining)
        if len(remaining) == 1:
            break
    if not len(remaining[0].losses):
        return remaining[0]
    mean_losses = [float(candidate.losses.mean()) for candidate in remaining]
    limit = min(mean_losses) + _compute_tie_margin(min(mean_losses))
    return next(candidate for candidate, loss in zip(remaining, mean_losses, strict=True) if loss <= limit)


def _compute_tie_margin(best_loss: float) -> float:
    # The constant lets rounding errors tie when the best loss is 0.
    return TUNING.tie_ratio * min(best_loss, abs(1 - best_loss)) + 1e-9


def _drop_losers(candidates: list[Candidate]) -> list[Candidate]:
    """Return the candidates that a paired test on the cases' losses does not place behind the best."""
    best_losses = min((candidate.losses for candidate in candidates), key=lambda losses: losses.mean())
    margin = _compute_tie_margin(float(best_losses.mean()))
    for candidate in candidates:
        differences = candidate.losses - best_losses
        standard_error = differences.std() / len(differences) ** 0.5
        candidate.is_dropped = differences.mean() > margin + TUNING.standard_error_count * standard_error
    return [candidate for candidate in candidates if not candidate.is_dropped]


def _compute_relative_losses(model: Model, target: Attribute, batches: Blocks[EvaluationBatch]) -> Floats:
    """Return each case's squared error or log loss, divided by the marginal prediction's mean loss."""
    pairs = list(batches.iter_results(partial(_compute_batch_losses, model, target)))
    losses, marginal_losses = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    scale = float(marginal_losses.mean()) if marginal_losses.any() else 1.0
    relative_losses: Floats = np.nan_to_num(losses / scale, nan=1e100, posinf=1e100)
    return relative_losses


def _compute_batch_losses(model: Model, target: Attribute, batch: EvaluationBatch) -> tuple[Floats, Floats]:
    """Return the losses of `model` and of the marginal. A state that training lacked is left out."""

    def compute_losses(prediction: Prediction) -> Floats:
        if isinstance(prediction, NumberPrediction):
            squared_errors: Floats = (prediction.mean - batch.actual) ** 2
            return squared_errors
        is_trained = mark_trained_states(model.space, target)[batch.actual]
        rows = expand_to_cases(prediction, np.arange(len(prediction.probabilities)))[is_trained]
        probabilities = prediction.probabilities[rows, batch.actual[is_trained]]
        if target.kind is not AttributeKind.EXISTENCE:
            # Algorithms reserve different shares for Missing, which no validation case has.
            present = 1 - prediction.probabilities[rows, 0]
            probabilities = probabilities / np.maximum(present, TUNING.min_probability)
        clipped = np.clip(probabilities, TUNING.min_probability, 1)
        log_losses: Floats = -np.log(clipped)
        return log_losses

    return (
        compute_losses(model.predict_distribution(batch.block, target)),
        compute_losses(predict_marginal(model.space, target, batch.block.size)),
    )
