"""Trains linear regression from the Gram matrix of the centered variables, with mean imputation."""

from collections.abc import Collection
from functools import partial, reduce

import numpy as np

from dmxlite.algorithms.common.parameters import Parameters
from dmxlite.algorithms.common.regression import (
    Formula,
    Moments,
    fit_formula,
    parse_forced_regressors,
)
from dmxlite.algorithms.linear_regression.model import LinearRegression
from dmxlite.cases.attributes import Attribute
from dmxlite.cases.block import Block
from dmxlite.cases.training import AttributeSpace, TrainingCases, leaks_target
from dmxlite.common.arrays import Floats, iter_slices, replace_nan_with_zero
from dmxlite.common.identifiers import format_count, format_names, quote_name
from dmxlite.runtime.thread_pool import map_in_order

_CHUNK_CELLS = 200_000  # design matrix cells that fit in the processor cache
_MIN_CHUNK_CASES = 4096


def train(cases: TrainingCases, parameters: Parameters) -> LinearRegression:
    space = cases.space
    forced_names = parse_forced_regressors(space.encoder.columns, parameters)
    complete_targets = [target for target in space.targets if not space.marginals.get_counts(target)[0]]
    # Targets without NULLs are fitted on the same cases, so they share one pass.
    groups = [complete_targets, *([target] for target in space.targets if target not in complete_targets)]
    formulas = {}
    for targets in filter(None, groups):
        variables = sorted({*space.inputs, *targets}, key=lambda attribute: attribute.index)
        required = None if targets is complete_targets else targets[0]
        moments, value_counts = _compute_moments(cases, variables, required)
        for target in targets:
            formulas[target.index] = _fit_target(
                cases, target, variables, moments, value_counts, forced_names
            )
    return LinearRegression(space, formulas)


def _fit_target(
    cases: TrainingCases,
    target: Attribute,
    variables: list[Attribute],
    moments: Moments,
    value_counts: Floats,
    forced_names: Collection[str],
) -> Formula:
    """Fit `target` to the inputs among `variables`, and report the regressors that are dropped."""
    indices = [
        index
        for index, variable in enumerate(variables)
        if variable in cases.space.inputs and not leaks_target(variable, target)
    ]
    candidates = [variables[index] for index in indices]
    forced_indices = [index for index, candidate in enumerate(candidates) if candidate.name in forced_names]
    formula = fit_formula(moments.select([*indices, variables.index(target)]), forced_indices)
    regressors = np.array([candidates[index].index for index in formula.regressors], np.int64)
    if dropped_names := [candidate.name for candidate in candidates if candidate.index not in regressors]:
        cases.report.add_notice(
            f"the formula for {quote_name(target.name)} leaves out "
            f"{format_count(len(dropped_names), 'regressor')} "
            f"that would not improve the fit: {format_names(dropped_names)}"
        )
    # Imputed means shrink a variance, so rescale it to the non-missing values.
    variances = formula.variances * moments.size / value_counts[indices][formula.regressors]
    return formula._replace(regressors=regressors, variances=variances)


def _compute_moments(
    cases: TrainingCases, variables: list[Attribute], required: Attribute | None
) -> tuple[Moments, Floats]:
    """Return the moments and non-missing counts of `variables`, over the cases that have `required`."""
    means, value_counts = _get_marginal_means(cases.space, variables)
    case_count = cases.space.case_count
    if required is not None:
        sums, value_counts = cases.blocks.sum(partial(_sum_deviations, variables, means, required))
        means = means + sums / np.maximum(value_counts, 1)
        case_count = int(cases.space.marginals.get_counts(required)[1])
    has_missing = value_counts < case_count
    gram = cases.blocks.sum(partial(_compute_gram_matrix, variables, means, has_missing, required))
    return Moments.from_sums(case_count, gram[-1, :-1], gram[:-1, :-1], means), value_counts


def _get_marginal_means(space: AttributeSpace, variables: list[Attribute]) -> tuple[Floats, Floats]:
    """Return each variable's mean and non-missing count. A nested key is 1 or 0, and never missing."""
    counts = np.array([space.marginals.get_counts(variable)[1] for variable in variables], np.float64)
    is_continuous = [variable.is_continuous for variable in variables]
    means = space.marginals.mean[[variable.index for variable in variables]]
    return np.where(is_continuous, means, counts / space.case_count), np.where(
        is_continuous, counts, space.case_count
    )


def _select_columns(block: Block, variables: list[Attribute], required: Attribute | None) -> list[np.ndarray]:
    if required is not None:
        block = block.take(np.flatnonzero(~np.isnan(block.get_column(required))))
    return [block.get_column(variable) for variable in variables]


def _sum_deviations(
    variables: list[Attribute], means: Floats, required: Attribute, block: Block
) -> tuple[Floats, Floats]:
    """Return each variable's sum of deviations from `means`, and its non-missing count."""
    columns = _select_columns(block, variables, required)
    centered_columns = (column - mean for column, mean in zip(columns, means, strict=True))
    totals = [(np.nansum(column), np.count_nonzero(column == column)) for column in centered_columns]
    sums, counts = np.array(totals).T
    return sums, counts


def _compute_gram_matrix(
    variables: list[Attribute],
    means: Floats,
    has_missing: np.ndarray,
    required: Attribute | None,
    block: Block,
) -> Floats:
    """Return the Gram matrix of the centered `variables` followed by a constant 1."""
    columns = _select_columns(block, variables, required)
    width = len(columns) + 1

    def compute_chunk(rows: slice) -> Floats:
        design = np.empty((width, len(columns[0][rows])))
        design[-1] = 1
        for centered, column, mean, needs_imputation in zip(
            design, columns, means, has_missing, strict=False
        ):
            np.subtract(column[rows], mean, out=centered)
            if needs_imputation:
                replace_nan_with_zero(centered, out=centered)
        return np.asarray(np.dot(design, design.T))

    # A single block leaves the thread pool idle, so its chunks use it.
    chunks = iter_slices(len(columns[0]), max(_CHUNK_CELLS // width, _MIN_CHUNK_CASES))
    return reduce(np.add, map_in_order(compute_chunk, chunks))
