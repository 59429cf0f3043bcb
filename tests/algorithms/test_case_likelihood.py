"""PredictCaseLikelihood() ranks cases by the model's density."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from support.mixture_oracle import Mixture, find_continuous_row
from support.queries import create_and_train, fetch_column, fetch_rows

JOIN = "FROM m NATURAL PREDICTION JOIN m_data AS t"


def train_on_matrix(con, algorithm, matrix):
    frame = {f"x{index}": values for index, values in enumerate(matrix.T)}
    create_and_train(con, "m", ", ".join(f"{name} DOUBLE CONTINUOUS" for name in frame), algorithm, frame)


@pytest.mark.parametrize(
    "algorithm",
    [
        "Clustering(CLUSTER_COUNT = 3)",
        "Clustering(CLUSTER_COUNT = 3, CLUSTERING_METHOD = 4)",
        "Sequence_Clustering(CLUSTER_COUNT = 3)",
    ],
)
def test_both_forms_rank_outliers_lowest(con, algorithm):
    matrix = np.random.default_rng(1).normal(size=(1500, 4))
    matrix[:20] *= 25
    train_on_matrix(con, algorithm, matrix)
    scaled, density = np.transpose(
        fetch_rows(con, f"SELECT PredictCaseLikelihood(), PredictCaseLikelihood(NONNORMALIZED) {JOIN}")
    )
    assert (np.diff(scaled[np.lexsort((scaled, density))]) >= 0).all()
    assert scaled[:20].max() < np.quantile(scaled[20:], 0.05)


def test_ranking_survives_density_underflow_and_distant_clusters(con):
    random = np.random.default_rng(2)
    matrix = 1e4 * (random.normal(size=(200, 120)) + 20 * (np.arange(200) % 2)[:, None])
    train_on_matrix(con, "Clustering(CLUSTER_COUNT = 2)", matrix)
    matrix[:5] *= np.arange(2, 7)[:, None]
    con.register("m_data", {f"x{index}": values for index, values in enumerate(matrix.T)})
    mixture, cluster_logs = Mixture(con, "m"), []
    for weight, cluster in zip(mixture.weights, mixture.clusters, strict=True):
        moments = [find_continuous_row(attribute) for attribute in cluster.values()]
        means = [float(row["ATTRIBUTE_VALUE"]) for row in moments]
        deviations = np.sqrt([row["VARIANCE"] for row in moments])
        cluster_logs.append(np.log(weight) + norm.logpdf(matrix, means, deviations).sum(axis=1))
    assert not any(fetch_column(con, f"SELECT PredictCaseLikelihood(NONNORMALIZED) {JOIN}"))
    scaled = np.array(fetch_column(con, f"SELECT PredictCaseLikelihood() {JOIN}"))
    assert (np.diff(scaled[np.argsort(logsumexp(cluster_logs, axis=0))]) > 0).all()
