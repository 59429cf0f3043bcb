"""Preconditioned L-BFGS. scipy's accepts no initial Hessian estimate, and would need many more passes."""

from collections import deque
from collections.abc import Callable, Iterator

from dmxlite.common.arrays import Floats

_MAX_HISTORY_LENGTH = 10
_MAX_HISTORY_CELLS = 10_000_000


def iter_lbfgs_steps(
    evaluate: Callable[[Floats], tuple[float, Floats]],
    solve: Callable[[Floats], Floats],
    weights: Floats,
    penalties: Floats,
    max_passes: int,
    tolerance: float,
) -> Iterator[Floats]:
    """Yield the weights after each step, until the expected decrease is below `tolerance` or `max_passes`.

    `evaluate` is one pass over the data, and returns the loss and its gradient. The L2 term
    sum(penalties * weights**2) / 2 is added here. `solve` multiplies by the initial inverse Hessian.
    """

    def evaluate_penalized(point: Floats) -> tuple[float, Floats]:
        loss, gradient = evaluate(point)
        penalty_gradient = penalties * point
        return loss + float(penalty_gradient @ point) / 2, gradient + penalty_gradient

    history: deque[tuple[Floats, Floats]] = deque(
        maxlen=min(_MAX_HISTORY_LENGTH, _MAX_HISTORY_CELLS // len(weights) + 1)
    )
    loss, gradient = evaluate_penalized(weights)
    step = -solve(gradient)
    for _ in range(max_passes - 1):
        slope = float(gradient @ step)
        if -slope <= 2 * tolerance:
            yield weights + step  # too small to justify a pass that verifies it
            break
        new_loss, new_gradient = evaluate_penalized(weights + step)
        if not new_loss < loss + 1e-4 * slope:
            # The Armijo condition failed: backtrack by quadratic interpolation.
            step = step * max(0.02, -slope / (2 * (new_loss - loss - slope)))
            continue
        if float(step @ (new_gradient - gradient)) > 0:
            history.append((step, new_gradient - gradient))
        weights, loss, gradient = weights + step, new_loss, new_gradient
        yield weights
        step = -_apply_inverse_hessian(gradient, history, solve)


def _apply_inverse_hessian(
    gradient: Floats, history: deque[tuple[Floats, Floats]], solve: Callable[[Floats], Floats]
) -> Floats:
    """Multiply `gradient` by the inverse Hessian estimate, with the two-loop recursion."""
    alphas = []
    for step, gradient_change in reversed(history):
        alphas.append((step @ gradient) / (step @ gradient_change))
        gradient = gradient - alphas[-1] * gradient_change
    direction = solve(gradient)
    if history:
        step, gradient_change = history[-1]
        direction *= (step @ gradient_change) / (gradient_change @ solve(gradient_change))
    for (step, gradient_change), alpha in zip(history, reversed(alphas), strict=True):
        direction += (alpha - (gradient_change @ direction) / (step @ gradient_change)) * step
    return direction
