"""Flags and functions that old scripts use, and that no golden script shows."""

import math

import pytest

from support.queries import create_and_train, fetch_rows


@pytest.mark.parametrize("algorithm", ["Decision_Trees", "Naive_Bayes", "Logistic_Regression", "Clustering"])
def test_missing_wins_only_where_it_is_included(con, algorithm):
    frame = {"x": ["p"] * 100, "y": [None] * 80 + ["a"] * 20}
    create_and_train(con, "m", "x TEXT DISCRETE, y TEXT DISCRETE PREDICT", algorithm, frame)
    query = (
        "SELECT Predict(y{0}), PredictProbability(y{0}) FROM m NATURAL PREDICTION JOIN (SELECT 'p' AS x) AS t"
    )
    actual = [fetch_rows(con, query.format(flag))[0] for flag in ("", ", EXCLUDE_NULL", ", INCLUDE_NULL")]
    assert [state for state, _ in actual] == ["a", "a", None]
    assert [probability for _, probability in actual] == pytest.approx([0.2, 0.2, 0.8], abs=0.05)


def test_case_angles_and_logarithms(con):
    actual = fetch_rows(con, "SELECT LCase('ÄB'), Cos(2), Tan(2), Ln(2), Log(100), Excel!Log(100)")
    assert actual == [pytest.approx(("äb", math.cos(2), math.tan(2), math.log(2), math.log(100), 2))]
