"""The procedures that describe a model's attributes, and those of Naive Bayes and clustering."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import dmxlite
from support.example_models import ALGORITHM_NAMES, train_example
from support.queries import create_and_train, fetch_column, fetch_records, fetch_rows, fetch_value


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    a, b, noise = rng.normal(size=(3, 3000))
    return pd.DataFrame(
        {
            "A": a,
            "B": b,
            "Noise": noise,
            "Y": 3 * a + b + rng.normal(size=3000),
            "Sign": np.where(a > 0, "plus", "minus"),
            "Size": np.where(b > 1, "big", "small"),
            "Class": np.array(["low", "middle", "high"])[np.digitize(2 * a + b, [-1, 1])],
        }
    )


@pytest.fixture
def target_node_id(con, frame):
    create_and_train(
        con, "m", "Sign TEXT DISCRETE, Size TEXT DISCRETE, Class TEXT DISCRETE PREDICT", "Naive_Bayes", frame
    )
    return fetch_value(con, "SELECT NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_TYPE = 9")


@pytest.mark.parametrize("keep_cases", [True, False])
def test_regressor_importance_is_coefficient_times_mean_absolute_difference(con, frame, keep_cases):
    columns = ", ".join(f"{name} DOUBLE CONTINUOUS" for name in ("Noise", "B", "A", "Y"))
    create_and_train(con, "m", columns + " PREDICT", "Linear_Regression", frame)
    if not keep_cases:
        con.execute("DELETE FROM MINING STRUCTURE m_Structure.CASES")
    result = con.execute("CALL GetAttributeImportance(m)")
    mean_absolute_difference = 2 / np.sqrt(np.pi)  # between two standard normal values
    assert result.columns == ["ATTRIBUTE_NAME", "IMPORTANCE", "MEAN_CHANGE", "TARGET_NAME"]
    assert result.fetchall() == [
        (
            name,
            pytest.approx(slope / 4, abs=0.02),
            pytest.approx(slope * mean_absolute_difference, rel=0.07),
            "Y",
        )
        for name, slope in (("A", 3), ("B", 1), ("Noise", 0))
    ]
    assert bool(result.notices) != keep_cases


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHM_NAMES if "Time_Series" not in name])
def test_every_algorithm_that_predicts_has_importances_with_or_without_cases(con, algorithm):
    train_example(con, algorithm)
    for _ in range(2):
        actual = con.execute("CALL GetAttributeImportance(m)").to_pandas()
        assert (actual.ATTRIBUTE_NAME != actual.TARGET_NAME).all()
        assert actual.groupby("TARGET_NAME").IMPORTANCE.sum().max() == pytest.approx(1)
        con.execute("DELETE FROM MINING STRUCTURE m_Structure.CASES")
    assert fetch_column(con, "CALL GetPredictableAttributes('m')") == [
        row[1] for row in fetch_rows(con, "CALL GetModelAttributes('m')") if row[4]
    ]


def test_the_keys_of_a_nested_table_are_inputs_and_targets(con):
    rng = np.random.default_rng(0)
    tea, soap = rng.random((2, 500)) < 0.4
    baskets = [
        [{"Item": item} for item in ["tea", "jam"] * a + ["soap"] * b]
        for a, b in zip(tea.tolist(), soap.tolist(), strict=True)
    ]
    create_and_train(
        con,
        "m",
        "Id LONG KEY, Items TABLE PREDICT (Item TEXT KEY)",
        "Naive_Bayes",
        {"Id": range(500), "Items": baskets},
    )
    assert fetch_rows(con, "CALL GetAttributeImportance(m, 'Items(jam)')")[0][:2] == (
        "Items(tea)",
        pytest.approx(1, abs=0.01),
    )
    assert fetch_column(con, "CALL GetAttributeImportance(m)")[-1] == "Items(soap)"
    assert dict(fetch_rows(con, "CALL Evaluate(m, 'Items(jam)') FROM m_data"))["True Positive"] == tea.sum()
    with pytest.raises(dmxlite.Error, match="name one key"):
        con.execute("CALL Evaluate(m, 'Items') FROM m_data")


def test_the_lists_of_attributes_and_states(con, target_node_id):
    assert fetch_rows(con, "CALL System.GetPredictableAttributes('m')") == [("Class", target_node_id)]
    assert fetch_rows(
        con, "SELECT ATTRIBUTE_NAME, IS_INPUT, IS_PREDICTABLE FROM (CALL GetModelAttributes(m)) AS a"
    ) == [
        ("Sign", True, False),
        ("Size", True, False),
        ("Class", True, True),
    ]
    first, *states = fetch_column(con, f"CALL System.GetAttributeValues('m', '{target_node_id}')")
    assert (first, sorted(states)) == ("Missing", ["high", "low", "middle"])


def test_characteristics_and_histograms_are_frequencies_within_a_state(con, frame, target_node_id):
    high = frame[frame.Class == "high"]
    shares = {
        (name, state): share
        for name in ("Sign", "Size")
        for state, share in high[name].value_counts(normalize=True).items()
    }
    actual = fetch_rows(con, f"CALL GetAttributeCharacteristics('m', '{target_node_id}', 'high', 1, 0.1)")
    assert [row[:3] for row in actual] == [
        (*key, pytest.approx(shares[key]))
        for key in sorted(shares, key=shares.get, reverse=True)
        if shares[key] > 0.1
    ]
    node = fetch_value(
        con, "SELECT NODE_UNIQUE_NAME FROM m.CONTENT WHERE NODE_TYPE = 10 AND ATTRIBUTE_NAME = 'Size'"
    )
    histogram = fetch_rows(con, f"CALL GetAttributeHistogram('m', '{target_node_id}', '{node}')")
    assert {(row[0], row[2]): row[3] for row in histogram if row[3]} == dict(
        frame.groupby(["Class", "Size"]).size()
    )
    assert fetch_rows(con, "CALL GetAttributeHistogram(m, Class, Size)") == histogram


def test_discrimination_is_half_the_g_statistic(con, frame, target_node_id):
    call = f"CALL System.GetAttributeDiscrimination('m', '{target_node_id}', 'high', 1, {{}}, 0.0005, {{}})"
    for other, cases in (("'All other states', 2", frame), ("'low', 1", frame[frame.Class != "middle"])):
        scores = {row[:2]: row[2] for row in fetch_rows(con, call.format(other, "false"))}
        table = pd.crosstab(cases.Size, cases.Class == "high")
        gain = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic / 2
        assert (scores["Size", "big"], scores["Size", "small"]) == pytest.approx((gain, -gain))
    assert abs(fetch_rows(con, call.format("'', 2", "true"))[0][2]) == 100
    with pytest.raises(dmxlite.Error, match="no predictable node '7'"):
        con.execute("CALL GetAttributeDiscrimination('m', '7', 'high', 1, 'low', 1, 0, true)")


def test_clusters_are_scored_by_mean_case_likelihood(con, frame):
    columns = "A DOUBLE CONTINUOUS, Sign TEXT DISCRETE, Noise DOUBLE CONTINUOUS"
    create_and_train(con, "m", columns, "Clustering(CLUSTER_COUNT = 2)", frame, "WITH HOLDOUT (600 CASES)")
    holdout_join = "m NATURAL PREDICTION JOIN (SELECT * FROM m_Structure.CASES WHERE IsTestCase()) AS t"
    mean = np.mean(fetch_column(con, f"SELECT PredictCaseLikelihood() FROM {holdout_join}"))
    assert fetch_rows(con, "CALL SystemGetClusterAccuracyResults(m_Structure, 2)") == [
        ("m", None, None, 0, 600, "Clustering", "Case Likelihood", pytest.approx(mean))
    ]
    folds = fetch_records(con, "CALL SystemGetClusterCrossValidationResults(m_Structure, m, 3, 1500)")
    assert [(row["PartitionIndex"], row["PartitionSize"]) for row in folds] == [(1, 500), (2, 500), (3, 500)]
    assert [row["Value"] for row in folds] == pytest.approx([mean] * 3, abs=0.05)
    assert fetch_rows(con, "CALL GetAttributeImportance(m)")[-1][::3] == ("Noise", "$CLUSTER")
