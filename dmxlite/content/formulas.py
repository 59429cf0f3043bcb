"""Reads a regression node as a formula, in the mean-centred form that the SSAS mining legend prints."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dmxlite.content.nodes import ValueType
from dmxlite.content.reading import ContentTree, NodeRecord

# The rounding error that each printed number may add to an estimate, relative to the estimate's magnitude.
_RELATIVE_TOLERANCE = 2e-8
_MAX_Z_SCORE = 10  # the distance from a regressor's mean up to which the tolerance holds


class Term(NamedTuple):
    """One regressor, with its coefficient and its own mean and variance."""

    name: str
    coefficient: float
    mean: float
    variance: float


class Formula(NamedTuple):
    """`centre + Σ coefficient * (regressor - mean)`, where `centre` is the estimate at the regressors' means.

    `mean` and `variance` are the target's. `bounds` is the (lower, upper) limit to which a tree node with
    regressors clips its estimate.
    """

    centre: float
    terms: Sequence[Term]
    mean: float
    variance: float
    residual_variance: float
    bounds: tuple[float, ...] = ()


def read_formula(content: ContentTree, node: NodeRecord) -> Formula:
    """Return the formula in the distribution of `node`."""
    rows = content.get_distribution(node)
    coefficients, means, (target,), (intercept,) = (
        [row for row in rows if row.type == type]
        for type in (ValueType.COEFFICIENT, ValueType.STATISTICS, ValueType.CONTINUOUS, ValueType.INTERCEPT)
    )
    terms = [
        Term(coefficient.name, float(coefficient.value), float(mean.value), mean.variance)
        for coefficient, mean in zip(coefficients, means, strict=True)
    ]
    centre = float(intercept.value) + sum(term.coefficient * term.mean for term in terms)
    bounds = tuple(
        float(row.value) for row in rows if row.type in (ValueType.LOWER_BOUND, ValueType.UPPER_BOUND)
    )
    return Formula(centre, terms, float(target.value), target.variance, intercept.variance, bounds)


def round_formula(formula: Formula) -> Formula:
    """Round the numbers of `formula` for printing, so that they reproduce its estimates to six digits."""
    deviation = formula.variance**0.5
    tolerance = _RELATIVE_TOLERANCE * max(abs(formula.centre), deviation)
    if deviation:  # a target far from zero must still resolve its own variation
        tolerance = min(tolerance, 1e-4 * deviation)

    def round_number(value: float, sensitivity: float = 1) -> float:
        """`sensitivity` is the change in the estimate per unit of `value`. At least four digits are kept."""
        step = min(tolerance / sensitivity if sensitivity else math.inf, abs(value) / 1e3)
        return round(value, -math.floor(math.log10(step))) if 0 < step < math.inf else value

    terms = [
        term._replace(
            coefficient=round_number(term.coefficient, _MAX_Z_SCORE * term.variance**0.5),
            mean=round_number(term.mean, abs(term.coefficient)),
        )
        for term in formula.terms
    ]
    bounds = tuple(map(round_number, formula.bounds))
    return formula._replace(centre=round_number(formula.centre), terms=terms, bounds=bounds)


def split_explained_variance(formula: Formula) -> Iterator[tuple[str, float]]:
    """Yield (regressor, explained variance), in proportion to the squared standardized coefficients."""
    effects = [term.coefficient * term.coefficient * term.variance for term in formula.terms]
    scale = (formula.variance - formula.residual_variance) / (sum(effects) or 1)
    return ((term.name, effect * scale) for term, effect in zip(formula.terms, effects, strict=True))
