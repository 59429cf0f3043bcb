"""Cluster scores where expanding (z - center)^2 would cancel, against distances computed from the data."""

import numpy as np
import pytest

from support.queries import fetch_rows

PREDICT = "SELECT {} FROM m NATURAL PREDICTION JOIN @cases AS t"


def test_k_means_picks_the_nearest_center_beside_an_outlier(con):
    statement = """CREATE MINING MODEL m (x DOUBLE CONTINUOUS, g TEXT DISCRETE PREDICT)
        USING Microsoft_Clustering (CLUSTERING_METHOD = 4, CLUSTER_COUNT = 3); INSERT INTO m FROM @cases"""
    cases = {"x": [1e12, *[-1.0, -3.0] * 100, *[1.0, 3.0] * 100], "g": ["a"] * 201 + ["b"] * 200}
    con.execute(statement, {"cases": cases})
    values = np.linspace(-5, 5, 20)
    expected = [("a" if value < 0 else "b",) for value in values]
    assert fetch_rows(con, PREDICT.format("g"), {"cases": {"x": values}}) == expected


def test_the_density_of_a_narrow_cluster_is_gaussian(con):
    statement = """CREATE MINING MODEL m (x DOUBLE CONTINUOUS)
        USING Microsoft_Clustering (CLUSTER_COUNT = 2); INSERT INTO m FROM @cases"""
    con.execute(statement, {"cases": {"x": [0.0] * 9000 + [1.0] * 1000}})
    # The log of a Gaussian density is a parabola, so its third differences vanish.
    values = 1 + np.arange(-8, 9) * 2.0**-23
    densities = fetch_rows(
        con, PREDICT.format("PredictCaseLikelihood(NONNORMALIZED)"), {"cases": {"x": values}}
    )
    log_densities = np.log(densities).ravel()
    assert np.diff(log_densities, 2).max() < -0.01
    assert np.diff(log_densities, 3) == pytest.approx(0, abs=1e-7)
