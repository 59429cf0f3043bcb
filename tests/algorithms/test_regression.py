"""Regressor selection from moments, against refitting the cases for every step."""

import numpy as np
import pytest

from dmxlite.algorithms.common.regression import Moments, compute_score_gain, fit_formula


def select_by_refitting(x, y, forced):
    def compute_residual(columns):
        return np.square(y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y)[0]).sum()

    selected = list(range(x.shape[1]))
    while True:
        ratios = [
            compute_residual([index for index in selected if index != removed]) / compute_residual(selected)
            for removed in selected
        ]
        gains = compute_score_gain(len(y), np.log(ratios))
        optional = np.where(np.isin(selected, forced), np.inf, gains)
        if optional.min() >= 0:
            return selected, gains
        del selected[optional.argmin()]


@pytest.mark.parametrize("forced", [[], [1, 17]])
@pytest.mark.parametrize("separation", [1, 1e-5])
def test_regressors_leave_as_they_would_by_refitting(separation, forced):
    random = np.random.default_rng(1)
    x = random.normal(size=(300, 20)) + random.normal(size=(300, 1))
    x[:, 1] = x[:, 0] + separation * x[:, 1]
    y = x[:, [0, 4, 9]] @ [2, -1, 0.5] + random.normal(size=300)
    x, y = x - x.mean(axis=0), y - y.mean()
    variables = np.column_stack([x, y])
    formula = fit_formula(Moments(300, np.zeros(21), variables.T @ variables), forced)
    selected, gains = select_by_refitting(x, y, forced)
    assert separation == 1 or not {0, 1} <= set(
        selected
    )  # with both collinear columns, the moments hold only five digits
    assert formula.regressors.tolist() == selected
    assert formula.gains == pytest.approx(gains, rel=1e-9)
