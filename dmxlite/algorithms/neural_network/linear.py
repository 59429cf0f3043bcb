"""Fits a subnetwork without a hidden layer: selects the L2 penalty on the holdout, then fits all cases."""

from functools import partial

import numpy as np

from dmxlite.algorithms.neural_network.layers import Batch, compute_case_losses, compute_loss_and_gradient
from dmxlite.algorithms.neural_network.lbfgs import iter_lbfgs_steps
from dmxlite.algorithms.neural_network.objective import FitResult, Objective, ProgressCallback
from dmxlite.algorithms.neural_network.preconditioner import Preconditioner
from dmxlite.algorithms.neural_network.tuning import TUNING
from dmxlite.algorithms.neural_network.validation_split import ValidationSplit, is_significant
from dmxlite.cases.training import TrainingCases
from dmxlite.common.arrays import Floats


def fit_linear(
    cases: TrainingCases, objective: Objective, split: ValidationSplit, progress: ProgressCallback
) -> FitResult:
    architecture, row_sets = objective.architecture, (split.train_rows, split.holdout_rows, split.refit_rows)
    is_small = architecture.weight_count <= TUNING.small_model_weight_count
    # float32 suffices for the coarse tolerance of a large model, unless a continuous target fits exactly.
    dtype = np.float64 if is_small or architecture.is_continuous else np.float32
    train_batches, holdout, refit_batches = (
        objective.cache_batches(split.block, np.sort(rows), dtype=dtype) for rows in row_sets
    )
    weights = np.zeros(architecture.weight_count)
    weights[: architecture.output_count] = objective.prior_biases
    solver = _SampleSolver(objective, train_batches, weights, progress)
    penalty = TUNING.linear_l2_penalty
    weights = solver.fit(weights, penalty, TUNING.coarse_tolerance)
    if holdout:
        penalty, weights = solver.select_penalty(weights, holdout)
    loss = float(compute_case_losses(architecture, weights, holdout or train_batches).mean())
    solver.add_batches(refit_batches)
    if split.covers_pool:
        tolerance = TUNING.fine_tolerance if is_small else TUNING.coarse_tolerance / 10
        return FitResult(solver.fit(weights, penalty, tolerance), loss)
    # The sample lacks some cases: continue on all blocks.
    solve = partial(
        solver.preconditioner.solve,
        case_count=split.pool_size,
        penalty=penalty,
        damping=TUNING.linear_damping,
    )
    evaluate = partial(objective.evaluate_blocks, cases.blocks, split.pool._replace(held_out=None))
    tolerance = TUNING.coarse_tolerance * architecture.weight_count * solver.loss_scale
    iterates = iter_lbfgs_steps(
        evaluate, solve, weights, architecture.build_penalties(penalty), TUNING.linear_max_passes, tolerance
    )
    for step_number, refined_weights in enumerate(iterates, 1):
        weights = refined_weights
        progress(1 - 0.8 * 0.7**step_number)
    return FitResult(weights, loss)


class _SampleSolver:
    """Minimizes the penalized loss of cached batches.

    `loss_scale` is the loss that equals one nat: the residual variance of a continuous target, else 1.
    """

    def __init__(
        self, objective: Objective, batches: list[Batch], weights: Floats, progress: ProgressCallback
    ) -> None:
        self._architecture, self._progress = objective.architecture, progress
        self._batches: list[Batch] = []
        self._case_count = self._pass_count = 0
        self.add_batches(batches)
        self.preconditioner = Preconditioner(self._architecture, weights, batches)
        self.loss_scale = 1.0
        if self._architecture.is_continuous:
            self._evaluate(weights)

    def add_batches(self, batches: list[Batch]) -> None:
        self._batches += batches
        self._case_count += sum(design.case_count for design, _ in batches)

    def fit(self, weights: Floats, penalty: float, tolerance: float) -> Floats:
        """Run L-BFGS from `weights`, restarting with a new preconditioner whenever it converges slowly."""
        architecture, penalties = self._architecture, self._architecture.build_penalties(penalty)
        max_passes = 8 if architecture.weight_count <= TUNING.small_model_weight_count else 20
        for _ in range(TUNING.linear_max_rounds):
            self._pass_count = 0
            solve = partial(self.preconditioner.solve, case_count=self._case_count, penalty=penalty)
            loss_tolerance = tolerance * architecture.weight_count * self.loss_scale
            for refined_weights in iter_lbfgs_steps(
                self._evaluate, solve, weights, penalties, max_passes, loss_tolerance
            ):
                weights = refined_weights
            if self._pass_count < max_passes:
                break
            self.preconditioner = Preconditioner(architecture, weights, self._batches)
        return weights

    def _evaluate(self, weights: Floats) -> tuple[float, Floats]:
        self._pass_count += 1
        self._progress(0.1)
        loss, gradient = compute_loss_and_gradient(self._architecture, weights, self._batches)
        if self._architecture.is_continuous:
            self.loss_scale = min(self.loss_scale, max(2 * loss / self._case_count, 1e-8))
        return loss, gradient

    def select_penalty(self, default_weights: Floats, holdout: list[Batch]) -> tuple[float, Floats]:
        """Return the best penalty and its weights, following the evidence while the holdout loss falls."""
        default_losses = compute_case_losses(self._architecture, default_weights, holdout)
        best = penalty, weights = TUNING.linear_l2_penalty, default_weights
        best_improvement = 0.0
        for _ in range(TUNING.linear_max_rounds):
            new_penalty = self._update_penalty(weights, penalty)
            if new_penalty is None:
                break
            penalty, weights = (
                new_penalty,
                self.fit(weights, new_penalty, TUNING.coarse_tolerance * min(new_penalty, 1)),
            )
            improvements = default_losses - compute_case_losses(self._architecture, weights, holdout)
            if improvements.mean() <= best_improvement:
                break
            best_improvement = float(improvements.mean())
            if is_significant(improvements, TUNING.penalty_standard_errors):
                best = penalty, weights
        return best

    def _update_penalty(self, weights: Floats, penalty: float) -> float | None:
        """Return MacKay's update of `penalty` towards maximum evidence; None if its effect is negligible."""
        self.preconditioner = Preconditioner(self._architecture, weights, self._batches)
        penalized_weights = self._architecture.build_penalties(1) * weights
        ratio = self.preconditioner.count_effective_parameters(penalty) / (
            float(penalized_weights @ penalized_weights) + 1e-100
        )
        new_penalty = float(np.clip(self.loss_scale * ratio, *TUNING.linear_l2_penalty_range))
        gradient_change = (new_penalty - penalty) * penalized_weights
        effect = (
            gradient_change @ self.preconditioner.solve(gradient_change, self._case_count, new_penalty) / 2
        )
        return (
            new_penalty if effect > TUNING.min_penalty_effect * self._case_count * self.loss_scale else None
        )
