"""Every measure against scikit-learn or a plain formula, on the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import dmxlite
from dmxlite.evaluation.ranking import Ranking
from support.queries import fetch_records, fetch_rows

COLUMNS = """Id LONG KEY, Colour TEXT DISCRETE, Band DOUBLE DISCRETIZED, X DOUBLE CONTINUOUS,
    Bought TEXT DISCRETE, Grade LONG DISCRETE, Amount DOUBLE CONTINUOUS"""


def generate_cases(size, seed=0):
    random = np.random.default_rng(seed)
    x, colour = random.normal(size=size), random.integers(0, 7, size)
    amount = 2 * x + colour / 2 + random.normal(size=size)
    frame = pd.DataFrame(
        {
            "Id": np.arange(size),
            "Colour": np.array(list("abcdefg"))[colour],
            "Band": x,
            "X": x,
            "Bought": np.where(amount > 3, "Yes", "No"),
            "Grade": np.digitize(amount, [0, 2, 4]),
            "Amount": amount + 1e6,
        }
    ).astype({"Grade": "Int64"})
    frame.loc[::50, ["Bought", "Grade", "Amount"]] = None
    return frame


@pytest.fixture(scope="module", params=[900, 70_000], ids=["one block", "two blocks"])
def shop(request):
    with dmxlite.connect() as con:
        con.register("cases", generate_cases(request.param))
        con.execute(f"""
            CREATE MINING STRUCTURE s ({COLUMNS}) WITH HOLDOUT (30 PERCENT);
            ALTER MINING STRUCTURE s ADD MINING MODEL two (Id, Colour, Band, Bought PREDICT) USING Naive_Bayes;
            ALTER MINING STRUCTURE s ADD MINING MODEL many (Id, Colour, Band, Grade PREDICT) USING Naive_Bayes;
            ALTER MINING STRUCTURE s ADD MINING MODEL line (Id, X, Amount PREDICT) USING Linear_Regression;
            ALTER MINING STRUCTURE s ADD MINING MODEL some (Id, Band, Bought AS Sold PREDICT)
                USING Naive_Bayes WITH FILTER(Colour <> 'a');
            INSERT INTO s FROM cases""")
        yield con


def predict_cases(con, model, target, items, where="IsTestCase()"):
    return con.execute(f"""
        SELECT t.{target} AS actual, {items} FROM {model} NATURAL PREDICTION JOIN
        (SELECT * FROM s.CASES WHERE {where} AND {target} IS NOT NULL) AS t""").to_pandas()


def get_measures(con, call):
    return {row["Measure"]: row["Value"] for row in fetch_records(con, f"CALL {call}")}


@pytest.mark.parametrize(
    ("arguments", "state", "threshold"), [("", "Yes", 0.5), (", 'bought', 'no', 0.8", "No", 0.8)]
)
def test_binary_metrics(shop, arguments, state, threshold):
    actual_rows = predict_cases(shop, "two", "Bought", f"PredictProbability(Bought, '{state}') AS p")
    truth, called = actual_rows.actual == state, actual_rows.p >= threshold
    counts = metrics.confusion_matrix(truth, called)
    assert get_measures(shop, f"Evaluate(two{arguments})") == pytest.approx(
        {
            "Cases": len(actual_rows),
            "Accuracy": metrics.accuracy_score(truth, called),
            "AUC": metrics.roc_auc_score(truth, actual_rows.p),
            "Log Loss": metrics.log_loss(truth, actual_rows.p),
            "Precision": metrics.precision_score(truth, called),
            "Recall": metrics.recall_score(truth, called),
            "F1": metrics.f1_score(truth, called),
            "Average Precision": metrics.average_precision_score(truth, actual_rows.p),
            "Brier Score": metrics.brier_score_loss(truth, actual_rows.p),
            "True Positive": counts[1, 1],
            "False Positive": counts[0, 1],
            "True Negative": counts[0, 0],
            "False Negative": counts[1, 0],
        },
        rel=1e-12,
    )


@pytest.mark.filterwarnings("ignore:The y_p.* values do not sum to one")
def test_multiclass_metrics(shop):
    items = ", ".join(f"PredictProbability(Grade, {grade}) AS p{grade}" for grade in range(4))
    actual_rows = predict_cases(shop, "many", "Grade", f"Grade, {items}")
    matrix = actual_rows[[f"p{grade}" for grade in range(4)]].to_numpy()
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual_rows.actual, actual_rows.Grade, average="macro"
    )
    assert get_measures(shop, "Evaluate(many)") == pytest.approx(
        {
            "Cases": len(actual_rows),
            "Accuracy": metrics.accuracy_score(actual_rows.actual, actual_rows.Grade),
            "AUC": metrics.roc_auc_score(np.eye(4)[actual_rows.actual], matrix),
            "Log Loss": metrics.log_loss(actual_rows.actual, matrix),
            "Precision": precision,
            "Recall": recall,
            "F1": f1,
        },
        rel=1e-12,
    )
    one = get_measures(shop, "Evaluate(many, 'Grade', '2')")
    assert one["AUC"] == pytest.approx(metrics.roc_auc_score(actual_rows.actual == 2, actual_rows.p2))
    pairs = {
        (int(a), int(b)): n
        for a, b, n in fetch_rows(shop, "CALL SystemGetClassificationMatrix(many, 2, 'Grade')")
    }
    assert pairs == dict(np.ndenumerate(metrics.confusion_matrix(actual_rows.Grade, actual_rows.actual)))


def test_regression_metrics(shop):
    from scipy.stats import norm

    actual_rows = predict_cases(shop, "line", "Amount", "Amount, PredictStdev(Amount) AS spread")
    rmse = metrics.root_mean_squared_error(actual_rows.actual, actual_rows.Amount)
    mae = metrics.mean_absolute_error(actual_rows.actual, actual_rows.Amount)
    assert get_measures(shop, "Evaluate(line)") == pytest.approx(
        {
            "Cases": len(actual_rows),
            "RMSE": rmse,
            "MAE": mae,
            "R2": metrics.r2_score(actual_rows.actual, actual_rows.Amount),
            "Bias": (actual_rows.Amount - actual_rows.actual).mean(),
        },
        rel=1e-10,
    )
    density = norm.logpdf(actual_rows.actual, actual_rows.Amount, actual_rows.spread).mean()
    assert get_measures(shop, "SystemGetAccuracyResults(s, 2, 'Amount')") == pytest.approx(
        {"Root Mean Square Error": rmse, "Mean Absolute Error": mae, "Log Score": density}
    )


@pytest.mark.parametrize(("data_set", "where"), [(1, "IsTrainingCase()"), (2, "IsTestCase()"), (3, "TRUE")])
def test_accuracy_results(shop, data_set, where):
    items = "Bought, PredictProbability(Bought) AS r, PredictProbability(Bought, t.Bought) AS p"
    actual_rows = predict_cases(shop, "two", "Bought", items, where)
    counts = metrics.confusion_matrix(
        actual_rows.actual == "Yes", (actual_rows.Bought == "Yes") & (actual_rows.r > 0.7)
    )
    share = actual_rows.actual.map(actual_rows.actual.value_counts(normalize=True))
    result = shop.execute(f"CALL SystemGetAccuracyResults([s], [two], {data_set}, 'Bought', 'Yes', 0.7)")
    assert result.columns == [
        *("ModelName", "AttributeName", "AttributeState", "PartitionIndex", "PartitionSize"),
        *("Test", "Measure", "Value"),
    ]
    assert result.fetchall() == [
        ("two", "Bought", "Yes", 0, len(actual_rows), test, measure, pytest.approx(value))
        for test, measure, value in [
            ("Classification", "True Positive", counts[1, 1]),
            ("Classification", "False Positive", counts[0, 1]),
            ("Classification", "True Negative", counts[0, 0]),
            ("Classification", "False Negative", counts[1, 0]),
            ("Likelihood", "Log Score", np.log(actual_rows.p).mean()),
            ("Likelihood", "Lift", np.log(actual_rows.p / share).mean()),
            ("Likelihood", "Root Mean Square Error", np.sqrt(((1 - actual_rows.r) ** 2).mean())),
        ]
    ]
    without_state = get_measures(
        shop, f"SystemGetAccuracyResults(s, two, {data_set}, 'Bought', NULL, NULL, 'ignored')"
    )
    right = (actual_rows.Bought == actual_rows.actual).sum()
    assert (without_state["Pass"], without_state["Fail"]) == (right, len(actual_rows) - right)


def test_the_filter_applies_when_the_set_asks_for_it(shop):
    def get_partition_sizes(data_set):
        actual_rows = fetch_records(shop, f"CALL SystemGetAccuracyResults(s, {data_set}, 'Bought')")
        return {row["ModelName"]: row["PartitionSize"] for row in actual_rows}

    tested = predict_cases(shop, "two", "Bought", "t.Colour")
    passing = (tested.Colour != "a").sum()
    assert get_partition_sizes(2) == {"two": len(tested), "some": len(tested)}
    assert get_partition_sizes(6) == {"two": len(tested), "some": passing}
    evaluated = shop.execute("CALL Evaluate(some)")
    assert evaluated.fetchone() == ("Cases", passing)
    assert any("its filter left out" in notice for notice in evaluated.notices)


def test_the_lift_table_is_the_gains_curve(shop):
    actual_rows = predict_cases(shop, "two", "Bought", "PredictProbability(Bought, 'Yes') AS p")
    truth = actual_rows.actual == "Yes"
    false, true, _ = metrics.roc_curve(truth, actual_rows.p, drop_intermediate=False)
    taken = (true * truth.sum() + false * (~truth).sum()) / len(actual_rows)
    table = shop.execute("CALL SystemGetLiftTable(two, 2, 'Bought', 'Yes')").to_pandas()
    assert list(table.Percentile) == list(range(101))
    assert list(table.Value) == pytest.approx(100 * np.interp(np.arange(101) / 100, taken, true))
    assert set(zip(table.TotalCases, table.TotalAttributeValueCases, strict=True)) == {
        (len(actual_rows), truth.sum())
    }
    ranked = np.sort(actual_rows.p)[::-1]
    assert list(table.Probability[[0, 50, 100]]) == [
        ranked[0],
        ranked[(len(actual_rows) - 1) // 2],
        ranked[-1],
    ]
    overall = fetch_rows(shop, "CALL SystemGetLiftTable(many, 2, 'Grade')")
    assert overall[-1][1] == pytest.approx(100 * get_measures(shop, "Evaluate(many)")["Accuracy"])


@pytest.mark.parametrize("model", ["two", "many", "line"])
def test_a_source_gives_what_the_same_holdout_does(shop, model):
    from_source = get_measures(shop, f"Evaluate({model}) FROM (SELECT * FROM s.CASES WHERE IsTestCase())")
    assert from_source == pytest.approx(get_measures(shop, f"Evaluate({model})"))


@pytest.mark.parametrize(
    ("model", "target", "unseen_state"), [("two", "Bought", "Maybe"), ("many", "Grade", 9)]
)
def test_unseen_state_is_misclassified_and_null_is_skipped(shop, model, target, unseen_state):
    labeled = generate_cases(300, seed=1).dropna()
    shop.register("known", labeled)
    shop.register(
        "odd", pd.concat([labeled, labeled[:40].assign(**{target: unseen_state}), generate_cases(1)])
    )
    before, result = (
        get_measures(shop, f"Evaluate({model}) FROM known"),
        shop.execute(f"CALL Evaluate({model}) FROM odd"),
    )
    after = dict(result.fetchall())
    assert after["Cases"] == len(labeled) + 40
    assert after["Accuracy"] == pytest.approx(before["Accuracy"] * len(labeled) / (len(labeled) + 40))
    assert after["Log Loss"] > before["Log Loss"] + 1
    assert any("40 cases" in notice and "miss" in notice for notice in result.notices)
    assert any("left out 1 case" in notice for notice in result.notices)


def test_quantized_ranking_is_accurate_and_independent_of_chunking():
    random = np.random.default_rng(0)
    p = 1 / (1 + np.exp(random.normal(size=20_000) * 8))
    is_positive = random.random(len(p)) < p
    unchunked, merged = (
        Ranking.from_probabilities(p, is_positive, 2000),
        Ranking.from_probabilities(p[:0], is_positive[:0], 2000),
    )
    for chunk in np.array_split(np.arange(len(p)), 7):
        merged = merged.merge(Ranking.from_probabilities(p[chunk], is_positive[chunk], 2000))
    assert len(unchunked.keys) <= 2000
    assert np.array_equal(merged.keys, unchunked.keys)
    assert merged.compute_auc() == pytest.approx(metrics.roc_auc_score(is_positive, p), abs=1e-4)


def test_cross_validation_is_stratified_seeded_and_does_not_modify_the_model(shop):
    before = fetch_rows(shop, "SELECT * FROM two.CONTENT")
    call = "CALL SystemGetCrossValidationResults(s, two, 7, 0, 'Bought', 'Yes')"
    table = shop.execute(call).to_pandas()
    folds = table.pivot(index="PartitionIndex", columns="Measure", values="Value")
    assert list(folds.index) == list(range(1, 8))
    training = predict_cases(shop, "two", "Bought", "Bought", "IsTrainingCase()")
    for state, names in (
        ("Yes", ["True Positive", "False Negative"]),
        ("No", ["True Negative", "False Positive"]),
    ):
        sizes = folds[names].sum(axis=1)
        assert sizes.sum() == (training.actual == state).sum()
        assert sizes.max() - sizes.min() <= 1
    accuracy = folds[["True Positive", "True Negative"]].sum().sum() / len(training)
    assert accuracy == pytest.approx((training.actual == training.Bought).mean(), abs=0.03)
    assert shop.execute(call).to_pandas().equals(table)
    assert fetch_rows(shop, "SELECT * FROM two.CONTENT") == before


def test_leave_one_out_equals_scikit_learn(con):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import LeaveOneOut, cross_val_score

    frame = generate_cases(21).dropna()
    con.register("cases", frame)
    con.execute(f"""CREATE MINING STRUCTURE s ({COLUMNS}); INSERT INTO s FROM cases;
        ALTER MINING STRUCTURE s ADD MINING MODEL untrained (Id, X, Amount PREDICT) USING Linear_Regression""")
    actual_rows = fetch_records(con, "CALL SystemGetCrossValidationResults(s, 20, 'Amount')")
    theirs = cross_val_score(
        LinearRegression(), frame[["X"]], frame.Amount, cv=LeaveOneOut(), scoring="neg_mean_absolute_error"
    )
    ours = [row["Value"] for row in actual_rows if row["Measure"] == "Mean Absolute Error"]
    assert sorted(ours) == pytest.approx(sorted(-theirs))


def test_cross_validation_respects_max_cases(shop):
    result = shop.execute("CALL SystemGetCrossValidationResults(s, many, 4, 400, 'Grade')")
    tested = sum(row[4] for row in result if row[6] == "Pass")
    skipped = sum(
        int(notice.split("left out ")[1].split()[0]) for notice in result.notices if "NULL" in notice
    )
    assert tested + skipped == 400


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Evaluate(two, 'Colour')", "does not predict"),
        ("Evaluate(two, 'Bought', 'Yse')", "has no state 'Yse'"),
        ("Evaluate(two, 'Bought', 'Yes', 50)", "threshold from 0 to 1"),
        ("Evaluate(many, 'Grade', NULL, 0.5)", "only with a state"),
        ("Evaluate(line, 'Amount', 3)", "takes no state"),
        ("Evaluate(two) FROM (SELECT Colour FROM s.CASES)", "no column for .Bought."),
        ("Evaluate(two) FROM (SELECT Bought FROM s.CASES)", "matches an input"),
        ("Evaluate(two) FROM (SELECT * FROM s.CASES WHERE Id < 0)", "no case to be tested"),
        ("Evaluate(s)", "is a structure"),
        ("SystemGetAccuracyResults(s, 4, 'Bought')", "needs a data set"),
        ("SystemGetAccuracyResults(s, two, many)", "needs more arguments"),
        ("SystemGetAccuracyResults(s, two, 2)", "needs a target"),
        ("SystemGetAccuracyResults(s, line, 2, 'Bought')", "is no model that predicts"),
        ("SystemGetAccuracyResults(s, 2, 'Nothing')", "has no model that predicts"),
        ("SystemGetCrossValidationResults(s, 1, 0, 'Bought')", "from 2 to 256 folds"),
        ("SystemGetCrossValidationResults(s, 5, 3, 'Bought')", "cannot fill 5 folds"),
        ("SystemGetClusterAccuracyResults(s, 2)", "has no clustering model"),
        ("SystemGetLiftTable(line, 2, 'Amount')", "needs a discrete target"),
        ("GetRules('two', 0, 100)", "NODE_TYPE = 8"),
        ("System.GetNodeGraph('two', '', 60)", "not supported"),
    ],
)
def test_invalid_call_raises(shop, call, message):
    with pytest.raises(dmxlite.Error, match=message):
        shop.execute(f"CALL {call}")


def test_without_holdout_or_source_the_error_names_the_fix(con):
    con.register("cases", generate_cases(100))
    con.execute("""CREATE MINING MODEL m (Colour TEXT DISCRETE, Bought TEXT DISCRETE PREDICT) USING Naive_Bayes;
        INSERT INTO m FROM cases""")
    with pytest.raises(dmxlite.Error, match="WITH HOLDOUT.*FROM"):
        con.execute("CALL Evaluate(m)")
    con.execute("DELETE FROM MINING STRUCTURE m_Structure.CASES")
    with pytest.raises(dmxlite.Error, match=r"Evaluate\(\[m\]\) FROM"):
        con.execute("CALL Evaluate(m)")
    assert get_measures(con, "Evaluate(m) FROM cases")["Cases"] == 98
