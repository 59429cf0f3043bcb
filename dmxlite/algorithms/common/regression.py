"""Least squares from moments, with regressor selection, and the content rows of a formula."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from dmxlite.algorithms.common.parameters import Parameter, Parameters
from dmxlite.common.arrays import Floats, Ints
from dmxlite.common.columns import Column, ContentType, find_column
from dmxlite.common.errors import ProgrammingError
from dmxlite.common.identifiers import quote_name, suggest_name
from dmxlite.common.stored_schema import stored
from dmxlite.content.nodes import DistributionRow, ValueType

# A regressor with less than this share of its variance unexplained by the others is collinear.
_COLLINEARITY_TOLERANCE = 1e-12
# Residuals below this share of the target's variance are rounding; it keeps a perfect fit's gain finite.
_RESIDUAL_TOLERANCE = 1e-14
# A diagonal entry of the inverse below this fraction of its initial value has lost precision: refactorize.
_CANCELLATION_TOLERANCE = 1e-8
_NAME_IN_LIST = re.compile(r"\[((?:[^\]]|\]\])*)\]|([^,\s{}][^,{}]*)")

FORCE_REGRESSOR = Parameter(
    "FORCE_REGRESSOR",
    str,
    "",
    "a list of columns, such as '[Age],[Income]'",
    lambda value: True,
    "Continuous inputs that a formula uses whatever their score.",
)


class Moments(NamedTuple):
    """Sufficient statistics of `size` cases: the (p,) `mean` and the centred (p, p) `scatter` matrix."""

    size: float
    mean: Floats
    scatter: Floats

    @classmethod
    def from_sums(cls, count: float, sums: Floats, products: Floats, origin: Floats | float = 0.0) -> Moments:
        """Return moments from the sums and cross products of values shifted by `origin`.

        `origin` must be close to the means to avoid catastrophic cancellation.
        """
        shift = sums / max(count, 1)
        return cls(count, origin + shift, products - np.outer(sums, shift))

    def select(self, variables: Sequence[int]) -> Moments:
        return Moments(self.size, self.mean[variables], self.scatter[np.ix_(variables, variables)])


@stored(
    "regression.formula", "regressors", "coefficients", "gains", "means", "variances", "mean", "variance",
    "residual_variance",
)  # fmt: skip
class Formula(NamedTuple):
    """A linear model: target = mean + sum(coefficients * (x - means)). Arrays are per selected regressor.

    `regressors` holds indices into the candidates. Variances have divisor n; `residual_variance` is the mean
    squared residual times (n + 0.01) / (n + 1), as SSAS prints it.
    """

    regressors: Ints
    coefficients: Floats
    gains: Floats
    means: Floats
    variances: Floats
    mean: float
    variance: float
    residual_variance: float

    @property
    def intercept(self) -> float:
        return self.mean - float(self.coefficients @ self.means)


def compute_score_gain(count: float, log_ratio: Floats | float) -> Floats | float:
    """Return SSAS's score gain of a regressor; `log_ratio` is ln(RSS without it / RSS with it)."""
    prior = math.lgamma((count + 3) / 2) - math.lgamma((count + 2) / 2) - math.lgamma(1.5)
    return (count + 3) / 2 * log_ratio + prior - math.log(count + 0.01) - math.log(2)


def compute_residual_factor(count: Floats | float) -> Floats | float:
    """Return the factor from the mean squared residual of `count` cases to SSAS's variance."""
    return (count + 0.01) / (count + 1)


def fit_formula(moments: Moments, forced: Collection[int] = (), max_regressors: int | None = None) -> Formula:
    """Regress the last variable on the others, with backward elimination of negative-gain regressors.

    Constant and collinear candidates are dropped even if `forced`; the first of a collinear set is retained.
    With `max_regressors`, elimination continues until that many remain, or only `forced` ones.
    """
    count, mean, scatter = moments
    target = len(mean) - 1
    sums = np.maximum(np.diag(scatter), 0)
    varies = sums > count * (np.finfo(float).eps * mean) ** 2
    scale = np.sqrt(np.where(varies, sums, 1))
    correlation = scatter / np.outer(scale, scale) * np.outer(varies, varies)
    order = sorted(range(target), key=lambda candidate: candidate not in forced)
    selected, gains = _eliminate_backward(correlation, count, order, forced, max_regressors)
    # Solve again, because removing regressors accumulates rounding error.
    standardised = np.linalg.solve(correlation[selected[:, None], selected], correlation[selected, target])
    unexplained = correlation[target, target] - float(standardised @ correlation[selected, target])
    variances = sums * varies / max(count, 1)
    residual_variance = (
        (unexplained > _RESIDUAL_TOLERANCE) * unexplained * variances[target] * compute_residual_factor(count)
    )
    coefficients = standardised * scale[target] / scale[selected]
    summary = float(mean[target]), float(variances[target]), abs(float(residual_variance))
    return Formula(selected, coefficients, gains, mean[selected], variances[selected], *summary)


def _eliminate_backward(
    correlation: Floats, count: float, order: list[int], forced: Collection[int], max_regressors: int | None
) -> tuple[Ints, Floats]:
    """Add the candidates in `order`, apply backward elimination, and return the rest with their gains."""
    target = len(correlation) - 1
    factor, entered = np.zeros((target, target + 1)), list[int]()
    for candidate in order:
        row = _compute_schur_row(correlation, factor[: len(entered)], candidate)
        # Each regressor needs a case of its own, beside the intercept's.
        if row[candidate] > _COLLINEARITY_TOLERANCE and (
            max_regressors is not None or len(entered) + 1 < count
        ):
            factor[len(entered)] = row / math.sqrt(row[candidate])
            entered.append(candidate)
    factor, root = factor[: len(entered)], np.zeros((target, len(entered)))
    root[entered] = np.linalg.inv(np.triu(factor[:, entered]))
    inverse, weights = root @ root.T, root @ factor[:, target]
    residual = correlation[target, target] - factor[:, target] @ factor[:, target]
    # Taking a regressor out is the same elimination, on the inverse.
    selected, inflation = np.array(sorted(entered), np.int64), inverse.diagonal().copy()
    is_forced, removed = np.array([index in forced for index in range(target)], bool), np.zeros_like(root.T)
    while True:
        explained = weights[selected] ** 2 / inflation[selected]
        gains = np.asarray(
            compute_score_gain(count, np.log1p(explained / max(residual, _RESIDUAL_TOLERANCE)))
        )
        optional = np.where(is_forced[selected], np.inf, gains)
        is_within_limit = (
            max_regressors is None or len(selected) <= max_regressors or is_forced[selected].all()
        )
        if is_within_limit and optional.min(initial=0) >= 0:
            return selected, gains
        worst, removed_count = int(selected[optional.argmin()]), len(entered) - len(selected)
        row = _compute_schur_row(inverse, removed[:removed_count], worst)
        removed[removed_count] = row / math.sqrt(row[worst])
        residual += weights[worst] ** 2 / row[worst]
        weights -= row * (weights[worst] / row[worst])
        inflation -= removed[removed_count] ** 2
        selected = selected[selected != worst]
        if (inflation < _CANCELLATION_TOLERANCE * inverse.diagonal())[selected].any():
            return _eliminate_backward(
                correlation, count, [index for index in entered if index in selected], forced, max_regressors
            )


def _compute_schur_row(matrix: Floats, factor: Floats, pivot: int) -> Floats:
    """Return row `pivot` of the Schur complement of `matrix` after the Cholesky steps in `factor`."""
    row: Floats = matrix[pivot] - factor[:, pivot] @ factor
    return row


def build_formula_rows(formula: Formula, candidates: Sequence[str]) -> list[DistributionRow]:
    """Return the rows that follow the target's histogram: three per regressor, then the intercept."""
    rows = []
    for position, coefficient, gain, mean, variance in zip(
        *(field.tolist() for field in formula[:5]), strict=True
    ):
        name = candidates[position]
        rows += [
            DistributionRow(name, coefficient, 0, 0, variance, ValueType.COEFFICIENT),
            DistributionRow(name, gain, 0, 0, 0, ValueType.SCORE_GAIN),
            DistributionRow(name, mean, 0, 0, variance, ValueType.STATISTICS),
        ]
    return [
        *rows,
        DistributionRow("", formula.intercept, 0, 0, formula.residual_variance, ValueType.INTERCEPT),
    ]


def parse_forced_regressors(columns: Sequence[Column], parameters: Parameters) -> list[str]:
    """Return the declared names of the columns that FORCE_REGRESSOR lists."""
    candidates = [
        candidate
        for candidate in columns
        if candidate.content is ContentType.CONTINUOUS and candidate.is_input and not candidate.existence_only
    ]
    forced = []
    for delimited, bare in _NAME_IN_LIST.findall(parameters.get(FORCE_REGRESSOR.name) or ""):
        name = delimited.replace("]]", "]") or bare
        if (column := find_column(candidates, name)) is None:
            raise ProgrammingError(
                f"FORCE_REGRESSOR names {quote_name(name)}, which is not a continuous input of the model",
                hint=suggest_name(name, [candidate.name for candidate in candidates]),
            )
        forced.append(column.name)
    return forced
