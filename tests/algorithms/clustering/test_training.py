"""Cluster recovery by Microsoft_Clustering, across parameters and degenerate data."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import dmxlite
from support.mixture_oracle import Mixture, find_continuous_row
from support.queries import create_and_train, fetch_column, fetch_content, fetch_rows
from support.synthetic_clusters import format_columns, generate_clusters

METHODS = [1, 2, 3, 4]
X = "x DOUBLE CONTINUOUS"


@pytest.fixture(autouse=True, scope="module")
def _one_thread_for_scikit_learn():
    """Its threads spin while they wait, which takes seconds on a busy machine."""
    with threadpool_limits(1):
        yield


def train_model(con, table, parameters="", columns=None):
    return create_and_train(con, "m", columns or format_columns(table), f"Clustering({parameters})", table)


def predict_column(con, item, table):
    return fetch_column(con, f"SELECT {item} FROM m NATURAL PREDICTION JOIN @rows AS t", {"rows": table})


def get_supports(con):
    return fetch_column(con, "SELECT NODE_SUPPORT FROM m.CONTENT WHERE NODE_TYPE = 5")


def to_matrix(table):
    return np.column_stack(table.columns)


@pytest.mark.parametrize(
    ("size", "clusters", "shape", "parameters"),
    [
        (20_000, 5, {}, ""),
        (20_000, 5, {"model": 1}, ", CLUSTERING_METHOD = 2"),
        (150_000, 5, {"model": 2}, ", SAMPLE_SIZE = 5000"),
        (30_000, 10, {"continuous_count": 8, "weight_concentration": 1.0, "model": 5}, ""),
        (20_000, 5, {"continuous_count": 0, "discrete_count": 8}, ""),
        (20_000, 8, {"continuous_count": 2, "discrete_count": 6}, ""),
    ],
)
def test_overlapping_sorted_clusters_are_recovered(con, size, clusters, shape, parameters):
    training, test = (
        generate_clusters(n, clusters, seed=seed, **shape) for seed, n in enumerate((size, 10_000))
    )
    train_model(con, training.table, f"CLUSTER_COUNT = {clusters}{parameters}")
    attainable = adjusted_rand_score(test.clusters, test.bayes_clusters)
    assert attainable < 0.9
    assert (
        adjusted_rand_score(test.clusters, predict_column(con, "Cluster()", test.table)) > attainable - 0.03
    )
    assert sum(get_supports(con)) == pytest.approx(size, abs=clusters)


@pytest.mark.parametrize("model", [1, 13])
def test_merge_move_frees_a_cluster_for_a_small_component(con, model):
    training, test = (
        generate_clusters(size, 10, continuous_count=8, weight_concentration=1.0, model=model, seed=seed)
        for seed, size in enumerate((30_000, 10_000))
    )
    train_model(con, training.table)
    attainable = adjusted_rand_score(test.clusters, test.bayes_clusters)
    assert (
        adjusted_rand_score(test.clusters, predict_column(con, "Cluster()", test.table)) > attainable - 0.03
    )


def test_many_clusters_are_recovered_the_same_on_any_number_of_threads(con, monkeypatch):
    synthetic, actual = generate_clusters(10_000, 30, continuous_count=8, separation=2), []
    for threads in ("1", "3"):
        monkeypatch.setenv("DMXLITE_THREADS", threads)
        train_model(con, synthetic.table, "CLUSTER_COUNT = 30")
        actual.append(fetch_content(con, "m"))
    assert actual[0] == actual[1]
    attainable = adjusted_rand_score(synthetic.clusters, synthetic.bayes_clusters)
    assert (
        adjusted_rand_score(synthetic.clusters, predict_column(con, "Cluster()", synthetic.table))
        > attainable - 0.01
    )


@pytest.mark.parametrize("model", range(3))
def test_held_out_likelihood_is_no_worse_than_scikit_learns(con, model):
    training, test = (generate_clusters(20_000, 5, model=model, seed=seed).table for seed in (0, 1))
    train_model(con, training, "CLUSTER_COUNT = 5")
    peer = GaussianMixture(5, covariance_type="diag", random_state=0).fit(to_matrix(training))
    assert np.log(predict_column(con, "PredictCaseLikelihood(NONNORMALIZED)", test)).mean() >= peer.score(
        to_matrix(test)
    )


def test_em_reaches_the_same_optimum_as_scikit_learn(con):
    table = generate_clusters(3_000, 3, continuous_count=2, separation=3, model=2).table
    train_model(con, table, "CLUSTER_COUNT = 3, STOPPING_TOLERANCE = 0.001")
    peer = GaussianMixture(3, covariance_type="diag", tol=1e-10, max_iter=500, random_state=0).fit(
        to_matrix(table)
    )
    order, mixture = np.argsort(-peer.weights_), Mixture(con, "m")
    actual = [find_continuous_row(cluster["x0"]) for cluster in mixture.clusters]
    assert mixture.weights == pytest.approx(peer.weights_[order], abs=1e-3)
    assert [float(row["ATTRIBUTE_VALUE"]) for row in actual] == pytest.approx(peer.means_[order, 0], abs=2e-3)
    assert [row["VARIANCE"] for row in actual] == pytest.approx(peer.covariances_[order, 0], abs=2e-3)


@pytest.mark.parametrize("parameters", ["CLUSTERING_METHOD = 3, SAMPLE_SIZE = 8000", "CLUSTERING_METHOD = 4"])
def test_k_means_inertia_matches_scikit_learn(con, parameters):
    table = generate_clusters(10_000, 6).table
    train_model(con, table, f"CLUSTER_COUNT = 6, {parameters}")
    scores, actual = (
        (to_matrix(table) - to_matrix(table).mean(0)) / to_matrix(table).std(0),
        np.array(predict_column(con, "Cluster()", table)),
    )
    scatter = sum(scores[actual == name].var(axis=0).sum() * np.sum(actual == name) for name in set(actual))
    assert scatter < 1.002 * KMeans(6, n_init=5, random_state=0).fit(scores).inertia_


@pytest.mark.parametrize(("clusters", "method"), [(2, 1), (4, 3), (7, 1)])
def test_the_number_of_clusters_can_be_chosen(con, clusters, method):
    train_model(
        con,
        generate_clusters(5_000, clusters, discrete_count=3, separation=2.5).table,
        f"CLUSTER_COUNT = 0, CLUSTERING_METHOD = {method}",
    )
    assert len(get_supports(con)) == clusters


def test_baskets_alone_form_clusters(con):
    random, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], 400)
    baskets = [
        [{"Item": int(item)} for item in 10 * kind + random.choice(12, 4, replace=False)] for kind in kinds
    ]
    table = pa.table({"Id": np.arange(1200), "Items": baskets})
    train_model(con, table, "CLUSTER_COUNT = 3", "Id LONG KEY, Items TABLE (Item LONG KEY)")
    assert adjusted_rand_score(kinds, predict_column(con, "Cluster()", table)) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "values", [[1.0], [1.0, 9.0], [1.0, 1.1, 9.0, 9.1, 9.2], [4.0] * 50, [0.0, 7.0] * 30]
)
def test_fewer_distinct_cases_than_clusters(con, method, values):
    result = train_model(con, {"x": values}, f"CLUSTERING_METHOD = {method}", X)
    assert 1 <= len(get_supports(con)) <= len(set(values))
    assert sum(Mixture(con, "m").weights) == pytest.approx(1)
    assert any("where CLUSTER_COUNT is 10" in notice for notice in result.notices)
    assert all(
        0 < probability <= 1 for probability in predict_column(con, "ClusterProbability()", {"x": values})
    )
    if len(values) > 2 and len(set(values)) > 1:
        assert len(set(predict_column(con, "Cluster()", {"x": [min(values), max(values)]}))) == 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [0, 3])
def test_constant_empty_and_extreme_columns_are_tolerated(con, method, count):
    kinds, noise = np.repeat([0, 1, 2], 100), np.random.default_rng(0).normal(size=300)
    table = {
        "Far": 1e12 + 20 * kinds + noise,
        "Tiny": 1e-140 * (20 * kinds + noise[::-1]),
        "Same": np.full(300, 3.3),
        "Nothing": pa.nulls(300, pa.float64()),
        "Unnamed": pa.nulls(300, pa.string()),
        "Day": [
            datetime(2024, 1, 1) + timedelta(days=int(100 * kind + index % 9))
            for index, kind in enumerate(kinds)
        ],
    }
    continuous_count = ", ".join(f"{name} DOUBLE CONTINUOUS" for name in list(table)[:4])
    columns = f"{continuous_count}, Unnamed TEXT DISCRETE, Day DATE CONTINUOUS"
    train_model(con, table, f"CLUSTER_COUNT = {count}, CLUSTERING_METHOD = {method}", columns)
    assert adjusted_rand_score(kinds, predict_column(con, "Cluster()", table)) == 1
    assert set(predict_column(con, "Predict(Same)", table)) == {3.3}
    assert (
        set(predict_column(con, "Predict(Nothing)", table))
        == set(predict_column(con, "Predict(Unnamed)", table))
        == {None}
    )
    assert "2024-" in fetch_content(con, "m")["001"]["NODE_DESCRIPTION"]
    assert fetch_rows(con, "CALL GetClusterProfiles(m)")


def test_clusters_are_recovered_despite_an_outlier(con):
    values = np.random.default_rng(0).normal(size=4_000) + [0, 10] * 2_000
    train_model(con, {"x": np.append(values, 1e7)}, "CLUSTER_COUNT = 3", X)
    assert get_supports(con) == [2_000, 2_000, 1]


@pytest.mark.parametrize("method", [1, 3])
def test_minimum_support(con, method):
    table = generate_clusters(2_000, 8, weight_concentration=1.0, separation=4).table
    train_model(con, table, f"CLUSTER_COUNT = 8, CLUSTERING_METHOD = {method}")
    assert min(get_supports(con)) < 200
    train_model(
        con,
        table,
        f"CLUSTER_COUNT = 8, CLUSTERING_METHOD = {method}, MINIMUM_SUPPORT = 200, SAMPLE_SIZE = 500",
    )
    assert min(get_supports(con)) >= 200 and len(get_supports(con)) > 2
    train_model(con, table, f"CLUSTERING_METHOD = {method}, MINIMUM_SUPPORT = 5000")
    assert get_supports(con) == [2_000]


@pytest.mark.parametrize(
    "parameter",
    ["CLUSTER_SEED = 1", "MODELLING_CARDINALITY = 1", "SAMPLE_SIZE = 100", "STOPPING_TOLERANCE = 500"],
)
def test_each_search_parameter_has_an_effect(con, parameter):
    table, actual = generate_clusters(1_000, 3).table, []
    for parameters in ("", "", parameter):
        train_model(con, table, parameters)
        actual.append(Mixture(con, "m").weights)
    assert actual[0] == actual[1] != actual[2]


def test_predict_only_and_dropped_inputs_do_not_affect_the_clusters(con):
    table = generate_clusters(1_000, 3, continuous_count=2, discrete_count=1).table
    train_model(con, table.select(["x0", "x1"]), "CLUSTER_COUNT = 3")
    alone = Mixture(con, "m").weights
    train_model(con, table, "CLUSTER_COUNT = 3", format_columns(table) + " PREDICT_ONLY")
    assert Mixture(con, "m").weights == alone and "t0" in Mixture(con, "m").population
    train_model(con, table, "CLUSTER_COUNT = 3, MAXIMUM_INPUT_ATTRIBUTES = 2")
    assert Mixture(con, "m").weights == alone and "t0" not in Mixture(con, "m").population
    share = table["t0"].to_pylist().count("g") / 1_000
    assert predict_column(con, "PredictProbability(t0, 'g')", table) == pytest.approx([share] * 1_000)


def test_result_is_independent_of_thread_count_over_many_blocks(con, monkeypatch):
    table, actual = generate_clusters(140_000, 3, continuous_count=2, discrete_count=1).table, []
    for threads in "13":
        monkeypatch.setenv("DMXLITE_THREADS", threads)
        train_model(con, table, "CLUSTER_COUNT = 3")
        actual.append(fetch_content(con, "m"))
    assert actual[0] == actual[1]


def test_cluster_count_above_the_limit_is_rejected(con):
    with pytest.raises(dmxlite.Error, match="more than the limit of 1,000"):
        train_model(con, {"x": np.arange(5_000.0)}, "CLUSTER_COUNT = 2000", X)


def test_unsupervised_clusters_separate_mushroom_classes(con, data):
    table = pq.read_table(data / "public/mushroom.parquet").drop_columns("id")
    inputs = ", ".join(f"[{name}] TEXT DISCRETE" for name in table.column_names if name != "type")
    train_model(con, table, "CLUSTER_COUNT = 20", f"{inputs}, [type] TEXT DISCRETE PREDICT_ONLY")
    assert np.mean(np.array(predict_column(con, "[type]", table)) == table["type"].to_pylist()) > 0.97


@pytest.mark.parametrize("method", METHODS)
def test_constant_cluster_reports_its_exact_value(con, method):
    random, group = np.random.default_rng(0), np.arange(3000) % 3
    y = np.choose(group, [0, 0.1, random.normal(777.7, 1000, 3000)])
    table = pa.table({"x": 100 * group + random.normal(size=3000), "y": y})
    parameters = f"CLUSTER_COUNT = 3, CLUSTERING_METHOD = {method}"
    train_model(con, table, parameters, f"{X}, y DOUBLE CONTINUOUS PREDICT_ONLY")
    means = "SELECT ATTRIBUTE_VALUE FROM NODE_DISTRIBUTION WHERE VALUETYPE = 3 AND VARIANCE = 0"
    assert set(fetch_column(con, f"SELECT FLATTENED ({means}) FROM m.CONTENT")) - {None} == {"0", "0.1"}


@pytest.mark.parametrize("method", METHODS)
def test_all_missing_target_in_a_cluster_predicts_the_marginal(con, method):
    x = np.random.default_rng(0).normal(size=400) + np.repeat([-600, 300, 300, 0], 100)
    y = [1.0] * 100 + [4.0] * 200 + [None] * 100
    columns = f"{X}, state DOUBLE DISCRETE PREDICT_ONLY, number DOUBLE CONTINUOUS PREDICT_ONLY"
    table = pa.table({"x": x, "state": y, "number": y})
    train_model(con, table, f"CLUSTER_COUNT = 3, CLUSTERING_METHOD = {method}", columns)
    items = "state, PredictProbability(state), number, PredictVariance(number)"
    (actual,) = fetch_rows(con, f"SELECT {items} FROM m NATURAL PREDICTION JOIN (SELECT 0 AS x) AS t")
    assert actual == pytest.approx((4, 0, 3, np.var(y[:300])))
