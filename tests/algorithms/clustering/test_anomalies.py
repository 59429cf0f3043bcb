"""PredictAnomalyScore and PredictAnomalyExplanation."""

import numpy as np
import pandas as pd
import pytest

import dmxlite
from support.queries import fetch_column, fetch_records, fetch_rows, fetch_value

JOIN = "FROM m NATURAL PREDICTION JOIN @cases AS t"


@pytest.fixture
def customers(con):
    """Two segments, in which the plan follows the age, trained as model m."""
    rng = np.random.default_rng(0)
    is_senior = rng.random(2000) < 0.5
    cases = pd.DataFrame(
        {
            "Age": rng.normal(np.where(is_senior, 65, 25), 3),
            "Calls": rng.normal(20, 4, 2000),
            "Plan": np.where(is_senior, "landline", "mobile"),
        }
    )
    con.execute("CREATE MINING MODEL m FROM @cases USING Clustering (CLUSTER_COUNT = 2)", {"cases": cases})
    return cases


def score_cases(con, cases):
    return np.array(fetch_column(con, f"SELECT PredictAnomalyScore() {JOIN}", {"cases": cases}))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"Age": 25, "Calls": 90, "Plan": "mobile"}, "Calls"),
        ({"Age": 25, "Calls": 20, "Plan": "satellite"}, "Plan"),
        ({"Age": 1e90, "Calls": 20, "Plan": "landline"}, "Age"),
        ({"Age": 25, "Calls": np.nan, "Plan": "mobile"}, "Calls"),
    ],
)
def test_an_unusual_value_scores_high_and_is_named(con, customers, case, cause):
    (score,) = score_cases(con, [case])
    assert np.quantile(score_cases(con, customers), 0.99) < score < 1
    assert (
        fetch_rows(con, f"SELECT FLATTENED PredictAnomalyExplanation(1) {JOIN}", {"cases": [case]})[0][0]
        == cause
    )


def test_an_unusual_combination_of_common_values_scores_higher(con, customers):
    usual, unusual = score_cases(con, {"Age": [25, 25], "Calls": [20, 20], "Plan": ["mobile", "landline"]})
    assert unusual > usual + 0.05


def test_contributions_add_up_to_the_score(con, customers):
    query = f"SELECT PredictAnomalyScore() AS s, PredictAnomalyExplanation() AS e {JOIN} WHERE t.Age > 30"
    for row in fetch_records(con, query, {"cases": customers[:50]}):
        contributions = [item["$CONTRIBUTION"] for item in row["e"]]
        assert contributions == sorted(contributions, reverse=True)
        assert sum(contributions) == pytest.approx(row["s"])


def test_a_column_that_the_source_lacks_adds_nothing(con, customers):
    rows = fetch_rows(con, f"SELECT FLATTENED PredictAnomalyExplanation() {JOIN}", {"cases": {"Calls": [30]}})
    assert [row[0] for row in rows] == ["Calls"]


def test_one_cluster_matches_the_documented_formula(con):
    values = np.random.default_rng(0).normal(5, 2, 500)
    con.execute(
        "CREATE MINING MODEL m FROM @cases USING Clustering (CLUSTER_COUNT = 1)", {"cases": {"x": values}}
    )
    surprisal = 5.5 * np.log1p((12 - values.mean()) ** 2 / values.var() / 10)
    assert score_cases(con, {"x": [12]})[0] == pytest.approx(surprisal / (surprisal + 1), rel=1e-3)


@pytest.mark.parametrize("method", [1, 3])
def test_outliers_with_a_cluster_of_their_own_score_high(con, method):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    cases.iloc[:40] = rng.normal(8, 0.05, (40, 3))
    con.execute(
        f"CREATE MINING MODEL m FROM @cases USING Clustering (CLUSTERING_METHOD = {method})", {"cases": cases}
    )
    clusters = fetch_column(con, f"SELECT Cluster() {JOIN}", {"cases": cases})
    assert not set(clusters[:40]) & set(clusters[40:])
    scores = score_cases(con, cases)
    assert scores[:40].min() > scores[40:].max()


def test_no_cluster_is_anomalous_among_clusters_of_equal_size(con):
    rng = np.random.default_rng(0)
    groups = np.arange(3000) % 10
    cases = pd.DataFrame(20 * np.eye(10)[groups] + rng.normal(size=(3000, 10))).add_prefix("x")
    con.execute("CREATE MINING MODEL m FROM @cases USING Clustering", {"cases": cases})
    assert np.ptp(np.bincount(groups, score_cases(con, cases)) / 300) < 0.05


def test_a_nested_table_and_a_constant_column_are_scored(con):
    cases = [
        {"Id": index, "k": 7.0, "Items": [{"Item": "tea"}, {"Item": ["jam", "bun"][index % 2]}]}
        for index in range(200)
    ]
    con.execute(
        "CREATE MINING MODEL m (Id LONG KEY, k DOUBLE CONTINUOUS, Items TABLE (Item TEXT KEY)) USING Clustering; INSERT INTO m FROM @cases",
        {"cases": cases},
    )
    usual, without_tea, other_constant = score_cases(
        con, [cases[0], {"k": 7.0, "Items": [{"Item": "jam"}]}, cases[0] | {"k": 9.0}]
    )
    assert usual < min(without_tea, other_constant) <= max(without_tea, other_constant) < 1


def test_other_algorithms_reject_the_function(con):
    con.execute(
        "CREATE MINING MODEL m PREDICT y FROM @cases USING Naive_Bayes",
        {"cases": {"x": ["a", "b"] * 9, "y": ["c", "d"] * 9}},
    )
    with pytest.raises(dmxlite.Error, match="PredictAnomalyScore"):
        fetch_value(con, "SELECT PredictAnomalyScore() FROM m")
