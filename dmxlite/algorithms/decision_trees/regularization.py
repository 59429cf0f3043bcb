"""Regularizes the formulas of a regression tree, and bounds their estimates."""

from collections.abc import Collection, Iterator

import numpy as np

from dmxlite.algorithms.common.regression import Formula, Moments, compute_residual_factor, fit_formula
from dmxlite.algorithms.decision_trees.tree import Tree
from dmxlite.algorithms.decision_trees.tuning import TUNING
from dmxlite.common.arrays import Floats, Ints

_MIN_EIGENVALUE = 1e-10


def iter_regularized_formulas(
    tree: Tree, sizes: Floats, means: Floats, scatters: Floats, forced: Collection[int]
) -> Iterator[Formula]:
    """Yield each node's formula, with its slopes shrunk towards its parent's.

    sizes: (nodes,). means: (nodes, p + 1). scatters: (nodes, p + 1, p + 1). The target is the last variable.
    The prior is a number of pseudo-cases with the parent's covariances, in proportion to the node's
    residual variance over the parent's, so an exact fit is not shrunk. The root's pseudo-cases are
    uncorrelated, which is ridge regression.
    """
    regressor_count = means.shape[1] - 1
    noise_variances = _estimate_noise_variances(sizes, scatters)
    covariances = np.empty_like(scatters)
    for node, (size, parent) in enumerate(zip(sizes.tolist(), tree.parent.tolist(), strict=True)):
        scatter = scatters[node]
        if node:
            prior, prior_noise = covariances[parent], noise_variances[parent]
            prior_size = TUNING.parent_prior_cases * max(
                1 - size / regressor_count / TUNING.unshrunk_cases_per_regressor, 0
            )
        else:
            prior = np.diag(scatter.diagonal()) / max(size, 1)
            prior_noise = prior[-1, -1]
            prior_size = max(regressor_count - size / TUNING.unpenalized_cases_per_regressor, 0)
        if noise_variances[node] < prior_noise:
            prior_size *= noise_variances[node] / prior_noise
        posterior = scatter + prior_size * prior
        covariances[node] = posterior / max(size + prior_size, 1)
        # The prior must not give a slope to a regressor, or a target, that is constant in the node.
        varies = scatter.diagonal() > size * (np.finfo(float).eps * means[node]) ** 2
        moments = Moments(size + prior_size, means[node], posterior * np.outer(varies, varies))
        formula = fit_formula(moments, forced, int(size // TUNING.min_cases_per_regressor))
        yield _restate_variances(formula, size, scatter) if prior_size else formula


def _estimate_noise_variances(sizes: Floats, scatters: Floats) -> Floats:
    """Return each node's unbiased residual variance given all regressors; inf if it has too few cases."""
    scales = np.sqrt(np.maximum(scatters.diagonal(axis1=1, axis2=2)[:, :-1], 0))
    scales[scales == 0] = np.inf
    eigenvalues, eigenvectors = np.linalg.eigh(scatters[:, :-1, :-1] / scales[:, None] / scales[:, :, None])
    is_independent = eigenvalues > _MIN_EIGENVALUE
    projections = np.einsum("nij,ni->nj", eigenvectors, scatters[:, :-1, -1] / scales)
    explained = (projections**2 / np.where(is_independent, eigenvalues, np.inf)).sum(axis=1)
    degrees_of_freedom = sizes - 1 - is_independent.sum(axis=1)
    variances: Floats = np.maximum(scatters[:, -1, -1] - explained, 0) / np.maximum(degrees_of_freedom, 1)
    variances[degrees_of_freedom < TUNING.min_degrees_of_freedom] = np.inf
    return variances


def _restate_variances(formula: Formula, size: float, scatter: Floats) -> Formula:
    """Return `formula` with the variances of the node's own cases, without the pseudo-cases."""
    weights = np.zeros(len(scatter))
    weights[formula.regressors], weights[-1] = -formula.coefficients, 1
    covariance = scatter / max(size, 1)
    return formula._replace(
        variances=covariance.diagonal()[formula.regressors],
        variance=max(covariance.item(-1), 0),
        residual_variance=max(float(weights @ covariance @ weights * compute_residual_factor(size)), 0),
    )


def compute_bounds(minimums: Floats, maximums: Floats) -> Floats:
    """Return the (nodes, 2) lower and upper bounds of estimates, given each node's target range."""
    margins = TUNING.extrapolation_margin * (maximums - minimums)
    return np.column_stack([minimums - margins, maximums + margins])


def infer_bounds(sizes: Ints, means: Floats, variances: Floats, target_range: tuple[float, float]) -> Floats:
    """Return `compute_bounds` of the widest target ranges that the nodes' moments allow.

    By Samuelson's inequality, n values lie within sqrt(n - 1) standard deviations of their mean.
    """
    deviations = np.sqrt(variances * np.maximum(sizes - 1, 0))
    return compute_bounds(*np.clip([means - deviations, means + deviations], *target_range))
