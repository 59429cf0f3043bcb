"""Grows ARTXP trees: each slice is a case whose inputs are lagged values, and each leaf is a regression.

Regressions are fitted to the differenced series, so that forecasts keep their trend and seasonality, and are
then expanded to formulas over the undifferenced values.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.regression import Formula, Moments, fit_formula
from dmxlite.algorithms.decision_trees.pruning import BranchCondition, TreeNode, build_tree
from dmxlite.algorithms.decision_trees.tree import Branch, Tree
from dmxlite.algorithms.time_series.lag_trees import TIME_TERM, LagRegression, LagTree, Term
from dmxlite.algorithms.time_series.seasonality import SeriesStructure
from dmxlite.algorithms.time_series.settings import Settings
from dmxlite.algorithms.time_series.tuning import TUNING
from dmxlite.cases.attributes import Attribute
from dmxlite.common.arrays import Floats, Ints, Mask


class Split(NamedTuple):
    """`is_below` marks the slices at which `term` is less than `threshold`."""

    term: Term
    threshold: float
    gain: float
    is_below: Mask


class LagDesign(NamedTuple):
    """The cases of a node. `table` is (n_slices, n_terms + 1) differenced values, with the target last.

    `difference_lag` is 0 for no differencing.
    """

    variable: int
    difference_lag: int
    slices: Ints
    terms: list[Term]
    table: Floats


class TreeGrower:
    """Grows a tree per variable of the (n_variables, n_slices) `values`."""

    def __init__(
        self,
        values: Floats,
        structures: Mapping[int, SeriesStructure],
        columns: Sequence[Attribute],
        settings: Settings,
        end_lags: Ints,
    ) -> None:
        self._values = values
        self._structures = structures
        self._columns = columns
        self._settings = settings
        self._end_lags = end_lags.repeat(len(columns))
        self._starts = np.isnan(values).sum(axis=1)
        self._is_input = np.resize([column.is_input for column in columns], len(values))

    def grow(self, variable: int) -> LagTree:
        design = self._build_autoregressive_design(variable)
        formula = _fit_regression(design)
        # An input-only variable is forecast from its own lags alone.
        is_target = self._columns[variable % len(self._columns)].is_predictable
        if is_target and (cross_terms := self._select_cross_terms(design, formula)):
            design = self._build_design(
                variable, design.difference_lag, design.slices, design.terms + cross_terms
            )
            formula = _fit_regression(design)
        nodes, splits, regressions = [(design, formula)], [], []
        for design, formula in nodes:  # breadth first, since each split appends its two sides
            splits.append(
                split := self._find_best_split(design, formula)
                if len(nodes) < TUNING.max_tree_nodes
                else None
            )
            regressions.append(self._build_node_regression(design, None if split else formula))
            for child_mask in (split.is_below, ~split.is_below) if split else ():
                child_design = design._replace(
                    slices=design.slices[child_mask], table=design.table[child_mask]
                )
                nodes.append((child_design, _fit_regression(child_design)))
        series_stdev = float(self._values[variable, self._starts[variable] :].std())
        return LagTree(*_assemble_tree(splits), tuple(regressions), series_stdev)

    def _get_lagged_values(self, terms: Sequence[Term], slices: Ints, difference_lag: int = 0) -> Floats:
        """Return the (n_slices, n_terms) values of `terms`, differenced at `difference_lag`."""
        variables, lags = np.array(terms, np.int64).reshape(-1, 2).T
        lagged_slices = slices[:, None] - lags
        values: Floats = self._values[variables, lagged_slices]
        if difference_lag:
            values -= self._values[variables, lagged_slices - difference_lag]
        return values

    def _build_design(self, variable: int, difference_lag: int, slices: Ints, terms: list[Term]) -> LagDesign:
        table = self._get_lagged_values([*terms, (variable, 0)], slices, difference_lag)
        return LagDesign(variable, difference_lag, slices, terms, table)

    def _build_autoregressive_design(self, variable: int) -> LagDesign:
        """Return the design whose terms are the recent and seasonal lags of `variable` itself."""
        structure, end = self._structures[variable], self._values.shape[1]
        difference_lag = structure.seasonal_lag or min(structure.differences, 1)
        first_slice = int(self._starts[variable]) + difference_lag
        slice_count = end - first_slice
        lags = set(range(1, min(TUNING.max_lag_count, slice_count // 10 + (slice_count >= 8)) + 1))
        for period in structure.periods:
            lags |= {lag for lag in (period, period + 1) if lag <= slice_count // 3}
            lags |= set(range(period, min(TUNING.max_lag_count * period, slice_count // 4) + 1, period))
        slices = np.arange(max(first_slice + max(lags, default=0), end - TUNING.fit_window), end)
        return self._build_design(variable, difference_lag, slices, [(variable, lag) for lag in sorted(lags)])

    def _select_cross_terms(self, design: LagDesign, formula: Formula) -> list[Term]:
        """Return lags of other variables that explain the residuals, corrected for multiple testing."""
        variables, slice_count = self._list_cross_variables(design.variable), len(design.slices)
        if not len(variables) or not formula.residual_variance or slice_count < 12:
            return []
        residuals = design.table[:, -1] - design.table[:, formula.regressors] @ formula.coefficients
        residuals -= residuals.mean()
        lags = np.array(sorted({1, *(lag for _, lag in design.terms)}))
        r_squared = self._compute_r_squared(design, residuals, variables, lags)
        degrees_of_freedom = slice_count - len(formula.regressors) - 2
        gains = -degrees_of_freedom * np.log1p(-np.minimum(r_squared.ravel(), 1 - 1e-12))
        best = np.argsort(-gains, kind="stable")[: TUNING.max_cross_terms]
        best = best[gains[best] > 2 * math.log(r_squared.size) + math.log(slice_count) + 4]
        return [(int(variables[index // len(lags)]), int(lags[index % len(lags)])) for index in best]

    def _list_cross_variables(self, variable: int) -> Ints:
        """Return the other input variables that the tree of `variable` may read."""
        if len(self._values) <= TUNING.max_cross_variables:
            variables = np.arange(len(self._values))
        else:
            series_start = variable // len(self._columns) * len(self._columns)
            variables = np.arange(series_start, series_start + len(self._columns))
        # The slices of series that end at different times do not line up.
        variables = variables[self._end_lags[variables] == self._end_lags[variable]]
        return np.asarray(variables[self._is_input[variables] & (variables != variable)])

    def _compute_r_squared(self, design: LagDesign, residuals: Floats, variables: Ints, lags: Ints) -> Floats:
        """Return the (n_variables, n_lags) squared correlations with `residuals`; 0 where data is missing."""
        first_slice = int(design.slices[0] - lags[-1] - design.difference_lag)
        series = self._values[variables, max(first_slice, 0) :]
        series = np.pad(series, ((0, 0), (max(-first_slice, 0), 0)), constant_values=np.nan)
        if design.difference_lag:
            series = series[:, design.difference_lag :] - series[:, : -design.difference_lag]
        r_squared = np.zeros((len(variables), len(lags)))
        unit_residuals = residuals / np.linalg.norm(residuals)
        for lag_index, start in enumerate((lags[-1] - lags).tolist()):
            window = series[:, start : start + len(residuals)]
            window = window - window.mean(axis=1, keepdims=True)
            squared_norms = np.vecdot(window, window)
            projections = window @ unit_residuals
            np.divide(projections**2, squared_norms, out=r_squared[:, lag_index], where=squared_norms > 0)
        return r_squared

    def _find_best_split(self, design: LagDesign, formula: Formula) -> Split | None:
        """Return the split on time or on a lag that lowers the BIC most, or None if none does."""
        slice_count, complexity_penalty = len(design.slices), self._settings.complexity_penalty
        term_positions = sorted({*formula.regressors.tolist(), *range(min(1, len(design.terms)))})
        min_leaf_size = max(self._settings.minimum_support, 2 * len(term_positions) + 2)
        if slice_count < 2 * min_leaf_size or complexity_penalty == 1 or not formula.residual_variance:
            return None
        lag_terms = [design.terms[position] for position in term_positions]
        inputs = np.column_stack([design.slices, self._get_lagged_values(lag_terms, design.slices)])
        ranks = np.arange(1, TUNING.threshold_count + 1) * slice_count // (TUNING.threshold_count + 1)
        thresholds = np.sort(inputs, axis=0)[ranks]
        left_masks = (inputs < thresholds[:, None]).transpose(2, 0, 1).reshape(-1, slice_count)
        left_sizes = left_masks.sum(axis=1)
        candidates = np.flatnonzero(np.minimum(left_sizes, slice_count - left_sizes) >= min_leaf_size)
        if not len(candidates):
            return None
        gains = _compute_split_gains(design.table[:, [*term_positions, -1]], left_masks[candidates])
        best = int(gains.argmax())
        parameter_penalty = math.log(slice_count) - 2 * math.log1p(-complexity_penalty)
        split_penalty = (len(term_positions) + 2) * parameter_penalty + 2 * math.log(len(candidates))
        if gains[best] <= split_penalty:
            return None
        column, threshold_index = divmod(int(candidates[best]), TUNING.threshold_count)
        is_below, threshold = left_masks[candidates[best]], float(thresholds[threshold_index, column])
        if column:
            threshold = _choose_threshold(float(inputs[is_below, column].max()), threshold)
        return Split(
            [TIME_TERM, *lag_terms][column], threshold, float(gains[best] - split_penalty) / 2, is_below
        )

    def _build_node_regression(self, design: LagDesign, formula: Formula | None) -> LagRegression:
        """Expand `formula` to undifferenced terms. Without a formula, keep only the mean and variance."""
        weights: dict[Term, float] = {}
        for term, weight in _iter_undifferenced_terms(design, formula) if formula else ():
            weights[term] = weights.get(term, 0.0) + weight
        terms = sorted(weights)
        table = self._get_lagged_values([*terms, (design.variable, 0)], design.slices)
        means, variances = table.mean(axis=0), table.var(axis=0)
        undifferenced = Formula(
            np.arange(len(terms)),
            np.array([weights[term] for term in terms]),
            np.zeros(len(terms)),
            means[:-1],
            variances[:-1],
            float(means[-1]),
            float(variances[-1]),
            formula.residual_variance if formula else float(variances[-1]),
        )
        return LagRegression(len(table), undifferenced, tuple(terms))


def _compute_split_gains(table: Floats, left_masks: Mask) -> Floats:
    """Return the deviance reduction from regressing the last column separately on both sides of each mask.

    table: (n_slices, n_regressors + 1). left_masks: (n_candidates, n_slices).
    """
    slice_count = len(table)
    table = table - table.mean(axis=0)
    table = np.column_stack([np.ones(slice_count), table / np.maximum(table.std(axis=0), 1e-300)])
    width = table.shape[1]
    products = (table[:, :, None] * table[:, None, :]).reshape(slice_count, -1)
    parent_gram, left_grams = products.sum(axis=0), left_masks @ products
    grams = np.concatenate([left_grams, parent_gram - left_grams, parent_gram[None]]).reshape(
        -1, width, width
    )
    # The last diagonal element of an inverse Gram matrix is 1 over the residual sum of squares.
    residual_sums = 1 / np.linalg.inv(grams + 1e-9 * slice_count * np.eye(width))[:, -1, -1]
    gains: Floats = slice_count * np.log(residual_sums[-1] / residual_sums[:-1].reshape(2, -1).sum(axis=0))
    return gains


def _choose_threshold(low: float, high: float) -> float:
    """Return the midpoint of two values, rounded to three decimals if that keeps it between them."""
    middle = (low + high) / 2
    return next(
        (rounded for rounded in (round(middle, 3), float(f"{middle:.15g}")) if low < rounded <= high), high
    )


def _assemble_tree(splits: list[Split | None]) -> tuple[Tree, tuple[Term, ...]]:
    """Return the tree whose nodes have `splits` in breadth-first order, and its distinct split terms."""
    split_terms = tuple(dict.fromkeys(split.term for split in splits if split))
    nodes = [TreeNode(np.zeros(0)) for _ in splits]
    unassigned_nodes = iter(nodes[1:])
    for node, split in zip(nodes, splits, strict=True):
        if split:
            node.children = below, above = [next(unassigned_nodes), next(unassigned_nodes)]
            below.condition = BranchCondition(Branch.RANGE, high=split.threshold)
            above.condition = BranchCondition(Branch.RANGE, low=split.threshold)
            node.attribute, node.gain = split_terms.index(split.term), split.gain
    return build_tree(nodes), split_terms


def _iter_undifferenced_terms(design: LagDesign, formula: Formula) -> Iterator[tuple[Term, float]]:
    if design.difference_lag:
        yield (design.variable, design.difference_lag), 1.0
    for position, coefficient in zip(formula.regressors.tolist(), formula.coefficients.tolist(), strict=True):
        variable, lag = design.terms[position]
        yield (variable, lag), coefficient
        if design.difference_lag:
            yield (variable, lag + design.difference_lag), -coefficient


def _fit_regression(design: LagDesign) -> Formula:
    """Fit a ridge regression, then drop own lags, weakest first, until its forecasts are not explosive."""
    mean = design.table.mean(axis=0)
    centered = design.table - mean
    moments = Moments(len(centered), mean, centered.T @ centered)
    lags = np.array([lag * (variable == design.variable) for variable, lag in design.terms], np.int64)
    formula = fit_formula(moments)
    if residual_variance := formula.residual_variance:
        # Own lags are shrunk and selected leniently; `fit_formula` selects the other terms.
        own_positions = np.flatnonzero(lags)
        moments.scatter[own_positions, own_positions] += TUNING.lag_ridge_penalty * residual_variance
        inverse = np.linalg.inv(moments.scatter[own_positions[:, None], own_positions])
        explained = (inverse @ moments.scatter[own_positions, -1]) ** 2 / inverse.diagonal()
        formula = fit_formula(
            moments,
            own_positions[
                explained > TUNING.min_lag_contribution * len(centered) * residual_variance
            ].tolist(),
        )
    while _is_explosive(lags[formula.regressors], formula.coefficients):
        weakest = np.where(lags[formula.regressors], formula.gains, np.inf).argmin()
        retained_regressors = np.delete(formula.regressors, weakest)
        formula = fit_formula(moments.select([*retained_regressors.tolist(), len(lags)]))
        formula = formula._replace(regressors=retained_regressors[formula.regressors])
    return formula


def _is_explosive(lags: Ints, coefficients: Floats) -> bool:
    """Return whether an AR polynomial has a root clearly inside the unit circle. Lag 0 is ignored."""
    lags, coefficients = lags[lags > 0], coefficients[lags > 0]
    damped = coefficients * TUNING.max_error_growth ** -lags.astype(np.float64)
    if np.abs(damped).sum() < 1:
        return False
    # Argument principle: the winding number around 0 counts the roots inside the circle.
    polynomial = np.zeros(64 * int(lags.max()))
    polynomial[0], polynomial[lags] = 1, -damped
    frequency_response = np.fft.rfft(polynomial)
    return bool(abs(np.angle(frequency_response[1:] * frequency_response[:-1].conj()).sum()) > 1)
