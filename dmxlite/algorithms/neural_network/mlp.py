"""Fits a multilayer perceptron: Adam with early stopping on the sample, then L-BFGS on any further cases."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.neural_network.adam import Adam, MiniBatches
from dmxlite.algorithms.neural_network.layers import Batch, compute_case_losses
from dmxlite.algorithms.neural_network.lbfgs import iter_lbfgs_steps
from dmxlite.algorithms.neural_network.objective import FitResult, Objective, ProgressCallback
from dmxlite.algorithms.neural_network.preconditioner import Preconditioner
from dmxlite.algorithms.neural_network.tuning import TUNING, Hyperparameters
from dmxlite.algorithms.neural_network.validation_split import CaseFilter, ValidationSplit, is_significant
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Floats
from dmxlite.common.identifiers import format_count


class _Candidate(NamedTuple):
    """An early-stopped network, its best step count, and its loss on each holdout case."""

    adam: Adam
    step_count: int
    losses: Floats


def fit_mlp(
    cases: TrainingCases, objective: Objective, split: ValidationSplit, progress: ProgressCallback
) -> FitResult:
    """Select and early-stop a network on the holdout, then continue training with the holdout included."""
    mini_batches = MiniBatches(objective, split.block, split.train_rows)
    holdout = objective.cache_batches(split.block, np.sort(split.holdout_rows), dtype=np.float32)
    affordable_passes = TUNING.mlp_pass_case_budget // split.pool_size
    max_passes = int(np.clip(affordable_passes, TUNING.mlp_min_passes, TUNING.mlp_max_passes))
    iter_refinements = partial(_iter_refinements, cases, objective, split, max_passes)
    refinement_count = max_passes
    if holdout:
        adam, step_count, losses = _select_candidate(objective, mini_batches, holdout, progress)
        if not split.covers_pool and split.pool_size < TUNING.safe_cases_per_weight * len(adam.weights):
            refinements = iter_refinements(split.pool, adam)
            refinement_count = _select_step_count(objective, refinements, holdout, losses.mean(), progress)
        mini_batches.add_rows(split.refit_rows)
        sampled_fraction = min(mini_batches.case_count / split.pool_size, 1)
        _anneal(
            adam, 0.5, max(int(0.8 * sampled_fraction * step_count), 2 * len(mini_batches.batches)), progress
        )
    else:
        adam = Adam(objective, mini_batches, TUNING.no_holdout_candidate)
        _anneal(adam, 1.0, max(TUNING.no_holdout_steps, 10 * len(mini_batches.batches)), progress)
        losses = compute_case_losses(adam.architecture, adam.weights, mini_batches.batches)
    weights = adam.weights.astype(np.float64)
    if not refinement_count:
        unused_cases = format_count(split.pool_size - mini_batches.case_count, "case")
        cases.report.add_notice(
            f"about {unused_cases} beyond the sample were not fitted: they did not lower the holdout loss"
        )
    elif not split.covers_pool:
        refinements = iter_refinements(split.pool._replace(held_out=None), adam)
        for step_number, refined_weights in enumerate(islice(refinements, refinement_count), 1):
            weights = refined_weights
            progress(0.7 + 0.3 * step_number / refinement_count)
    return FitResult(weights, losses.mean())


def _select_candidate(
    objective: Objective, mini_batches: MiniBatches, holdout: list[Batch], progress: ProgressCallback
) -> _Candidate:
    """Search the hyperparameters. A later candidate replaces an earlier one only if significantly better."""

    def train_candidate(hyperparameters: Hyperparameters) -> _Candidate:
        return _train_with_early_stopping(Adam(objective, mini_batches, hyperparameters), holdout, progress)

    if mini_batches.case_count >= TUNING.large_sample_size:
        return train_candidate(TUNING.large_sample_candidate)
    best = train_candidate(TUNING.default_candidate)
    if best.step_count > TUNING.low_noise_min_steps:
        for candidate in map(train_candidate, TUNING.low_noise_candidates):
            if is_significant(best.losses - candidate.losses, TUNING.candidate_standard_errors):
                best = candidate
    return best


def _anneal(adam: Adam, initial_rate_factor: float, step_count: int, progress: ProgressCallback) -> None:
    """Run `step_count` steps while the learning rate decays linearly to 0."""
    adam.run_steps(np.linspace(initial_rate_factor, 0, step_count, endpoint=False), partial(progress, 0.7))


def _train_with_early_stopping(adam: Adam, holdout: list[Batch], progress: ProgressCallback) -> _Candidate:
    """Train until the holdout loss stops improving, and restore the best weights in `adam`.

    Validation uses the weights averaged over each interval, which vary less than the last iterate.
    """
    epoch_steps, stopping_steps = len(adam.mini_batches.batches), TUNING.plateau_stopping_steps
    step_count = last_improved_step = 0
    best, best_weights = _Candidate(adam, 0, np.array([np.inf])), adam.weights
    reference_loss, initial_loss = np.inf, 0.0
    while step_count < TUNING.max_adam_steps:
        if step_count - last_improved_step >= max(stopping_steps, 3 * epoch_steps, 0.3 * step_count):
            break
        interval = max(epoch_steps, 8, step_count // 12)
        heartbeat = partial(progress, 0.5 * step_count / (step_count + 1000))
        mean_weights = adam.run_steps(np.ones(interval), heartbeat)
        step_count += interval
        adam.reweight_penalties(mean_weights)
        losses = compute_case_losses(adam.architecture, mean_weights, holdout)
        loss = losses.mean()
        initial_loss = initial_loss or loss
        if loss < best.losses.mean():
            best, best_weights = _Candidate(adam, step_count, losses), mean_weights
            adam.noise_variance = min(2 * loss, 1.0) if adam.architecture.is_continuous else 1.0
        # The initial loss adds an absolute tolerance, so that a nearly perfect fit terminates.
        if loss < reference_loss - TUNING.min_relative_improvement * (loss + initial_loss / 10):
            reference_loss, last_improved_step = loss, step_count
        is_overfitting = loss > TUNING.overfit_loss_ratio * reference_loss
        stopping_steps = TUNING.overfit_stopping_steps if is_overfitting else TUNING.plateau_stopping_steps
    adam.weights[:] = best_weights
    adam.reweight_penalties(best_weights)
    return best


def _iter_refinements(
    cases: TrainingCases,
    objective: Objective,
    split: ValidationSplit,
    max_passes: int,
    case_filter: CaseFilter,
    adam: Adam,
) -> Iterator[Floats]:
    """Yield the weights after each L-BFGS step on the cases of `case_filter`, starting from `adam`'s."""
    weights = adam.weights.astype(np.float64)
    batches = objective.iter_batches(split.block, split.train_rows[: TUNING.preconditioner_sample_size])
    solve = partial(
        Preconditioner(adam.architecture, weights, batches).solve,
        case_count=split.pool_size,
        penalty=adam.penalties.mean(),
        damping=TUNING.mlp_damping,
    )
    evaluate = partial(objective.evaluate_blocks, cases.blocks, case_filter)
    return iter_lbfgs_steps(evaluate, solve, weights, adam.penalties, max_passes, 0.0)


def _select_step_count(
    objective: Objective,
    iterates: Iterator[Floats],
    holdout: list[Batch],
    initial_loss: float,
    progress: ProgressCallback,
) -> int:
    """Return how many of `iterates` minimize the holdout loss; 0 if none improves on `initial_loss`."""
    best_count, best_loss = 0, initial_loss
    for step_number, weights in enumerate(iterates, 1):
        loss = compute_case_losses(objective.architecture, weights, holdout).mean()
        if loss <= best_loss:
            best_count, best_loss = step_number, loss
        elif loss > (1 + TUNING.min_relative_improvement) * best_loss:
            break
        progress(0.5 + 0.2 * step_number / TUNING.mlp_max_passes)
    return best_count
