"""CompareModels, CrossValidate, ProfitCurve, EvaluateRecommendations and the lift table's FROM."""

import numpy as np
import pytest

import dmxlite
from tests.support.queries import fetch_records, fetch_rows


@pytest.fixture
def classifiers(con):
    rng = np.random.default_rng(0)
    for name in ("train", "test"):
        x = rng.integers(0, 6, 300)
        con.register(name, {"x": x.astype(str), "y": np.where(rng.random(300) < x / 8, "Yes", "No")})
    for name, algorithm in (("a", "Naive_Bayes"), ("b", "Decision_Trees")):
        con.execute(f"CREATE MINING MODEL {name} PREDICT y FROM train USING {algorithm}")
    return con


def test_compared_models_have_the_measures_of_evaluate(classifiers):
    expected = [
        {"Model": name, **dict(fetch_rows(classifiers, f"CALL Evaluate({name}) FROM test"))} for name in "ab"
    ]
    assert fetch_records(classifiers, "CALL CompareModels(a, b) FROM test") == expected
    classifiers.execute("CREATE MINING MODEL c PREDICT x FROM train USING Naive_Bayes")
    with pytest.raises(dmxlite.ProgrammingError, match="same target"):
        classifiers.execute("CALL CompareModels(a, c) FROM test")


def test_cross_validation_summarizes_the_ssas_folds(classifiers):
    folds = fetch_records(classifiers, "CALL SystemGetCrossValidationResults(a, 4, 0, 'y')")
    accuracies = [row["Value"] / row["PartitionSize"] for row in folds if row["Measure"] == "Pass"]
    summary = {name: values for name, *values in fetch_rows(classifiers, "CALL CrossValidate(a, 4)")}
    assert summary["Accuracy"] == pytest.approx([np.mean(accuracies), np.std(accuracies, ddof=1)])
    with pytest.raises(dmxlite.ProgrammingError, match="folds, got 1"):
        classifiers.execute("CALL CrossValidate(a, 1)")


def test_profit_and_lift_match_a_plain_loop(classifiers):
    query = "SELECT PredictProbability(y, 'Yes'), t.y FROM a NATURAL PREDICTION JOIN test AS t"
    scored, expected = fetch_rows(classifiers, query), []
    for threshold in sorted({probability for probability, _ in scored}, reverse=True):
        labels = [label for probability, label in scored if probability >= threshold]
        hit_count = labels.count("Yes")
        expected.append((threshold, len(labels), hit_count, 30 * hit_count - 7 * len(labels) - 100))
    assert fetch_rows(classifiers, "CALL ProfitCurve(a, 'Yes', 30, 7, 100) FROM test") == expected
    lift = fetch_records(classifiers, "CALL SystemGetLiftTable(a, 2, 'y', 'Yes') FROM test")
    _, case_counts, hit_counts, _ = zip(*expected, strict=True)
    assert lift[50]["Value"] == pytest.approx(100 * np.interp(150, case_counts, hit_counts) / hit_counts[-1])


def to_order_lines(baskets):
    return {
        "OrderId": [index for index, basket in enumerate(baskets) for _ in basket],
        "Product": [item for basket in baskets for item in basket],
    }


def test_rules_find_the_hidden_item_that_popularity_misses(con):
    con.register("lines", to_order_lines([["tea", "jam"]] * 60 + [["gin", "lime"]] * 20))
    con.register("test", to_order_lines([["tea", "jam"]] * 3 + [["gin", "lime"], ["tea"]]))
    create = "CREATE OR REPLACE MINING MODEL m PREDICT Product PER OrderId FROM lines USING Association_Rules"
    con.execute(create)
    expected = {"Baskets": 4, "Hit Rate": 1, "Popularity Hit Rate": 0.75, "Mean Reciprocal Rank": 1}
    assert dict(fetch_rows(con, "CALL EvaluateRecommendations(m, 1) FROM test")) == expected
    con.execute(f"{create} (MINIMUM_SUPPORT = 0.5) WITH HOLDOUT (25 PERCENT)")
    measures = dict(fetch_rows(con, "CALL EvaluateRecommendations(m, 1)"))
    assert measures["Baskets"] == 20
    assert measures["Hit Rate"] == measures["Popularity Hit Rate"] < 1


@pytest.mark.parametrize(
    ("clause", "path", "min_hit_rate"),
    [
        ("Model PER OrderNumber", "adventureworks/vAssocSeqLineItems.parquet", 0.58),
        ("item PER basket_id", "public/groceries.parquet", 0),
    ],
)
def test_untuned_recommendations_beat_popularity(con, data, clause, path, min_hit_rate):
    con.execute(f"CREATE MINING MODEL m PREDICT {clause} FROM '{data / path}' WITH HOLDOUT (30 PERCENT)")
    measures = dict(fetch_rows(con, "CALL EvaluateRecommendations(m, 3)"))
    assert measures["Hit Rate"] > max(min_hit_rate, measures["Popularity Hit Rate"])
