"""Untuned trees on real data, against a scikit-learn tree tuned by cross-validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from support.queries import create_and_train, fetch_column

DEMOGRAPHICS = """Age LONG CONTINUOUS, YearlyIncome DOUBLE CONTINUOUS, CommuteDistance TEXT DISCRETE,
    EnglishEducation TEXT DISCRETE, EnglishOccupation TEXT DISCRETE, Gender TEXT DISCRETE,
    HouseOwnerFlag TEXT DISCRETE, MaritalStatus TEXT DISCRETE, NumberCarsOwned LONG DISCRETE,
    NumberChildrenAtHome LONG DISCRETE, Region TEXT DISCRETE, TotalChildren LONG DISCRETE"""


def test_bike_buyers(con, data):
    frame = pd.read_parquet(data / "adventureworks" / "vTargetMail.parquet")
    training, test = train_test_split(frame, test_size=0.3, random_state=0)
    create_and_train(con, "m", f"{DEMOGRAPHICS}, BikeBuyer LONG DISCRETE PREDICT", "Decision_Trees", training)
    actual = fetch_column(con, "SELECT BikeBuyer FROM m NATURAL PREDICTION JOIN @test AS t", {"test": test})
    assert (actual == test["BikeBuyer"]).mean() >= 0.76


def test_long_tailed_input_matches_an_unbinned_tree(con):
    random = np.random.default_rng(0)
    inputs = pd.DataFrame(random.lognormal(size=(16_000, 8))).add_prefix("x")
    y = 3 * inputs["x0"] + random.normal(size=len(inputs))
    columns = ", ".join(f"{name} DOUBLE CONTINUOUS" for name in [*inputs, "y"]) + " PREDICT"
    create_and_train(con, "m", columns, "Decision_Trees", inputs.assign(y=y)[:8000])
    our_result = fetch_column(
        con, "SELECT y FROM m NATURAL PREDICTION JOIN @test AS t", {"test": inputs[8000:]}
    )
    peer = DecisionTreeRegressor(min_samples_leaf=10, random_state=0).fit(inputs[:8000], y[:8000])
    assert root_mean_squared_error(y[8000:], our_result) <= 1.03 * root_mean_squared_error(
        y[8000:], peer.predict(inputs[8000:])
    )


def load_public_dataset(data, name):
    if name in ("breast_cancer", "wine"):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
        return frame.rename(columns=lambda column_name: column_name.replace(" ", "_").replace("/", "_"))
    return pd.read_parquet(data / "public" / f"{name}.parquet")


@pytest.mark.parametrize(
    ("name", "target", "ignored", "repeats"),
    [
        ("adult", "income", ["id", "split"], 1),
        ("titanic", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"], 8),
        ("mushroom", "type", ["id"], 1),
        ("california_housing", "median_house_value", ["id"], 1),
        ("breast_cancer", "target", [], 8),
        ("wine", "target", [], 8),
    ],
)
def test_public_sets(con, data, name, target, ignored, repeats):
    inputs = load_public_dataset(data, name).drop(columns=ignored)
    y = inputs.pop(target)
    is_number = y.nunique() > 3
    y = y if is_number else (y == y.max()).astype(int)
    declared = [
        f"{column_name} {'DOUBLE CONTINUOUS' if inputs[column_name].dtype.kind in 'if' else 'TEXT DISCRETE'}"
        for column_name in inputs
    ]
    declared.append(f"y {'DOUBLE CONTINUOUS' if is_number else 'LONG DISCRETE'} PREDICT")
    query = (
        f"SELECT {'y' if is_number else 'PredictProbability(y, 1)'} FROM m NATURAL PREDICTION JOIN @test AS t"
    )
    metric = root_mean_squared_error if is_number else roc_auc_score
    tree = (DecisionTreeRegressor if is_number else DecisionTreeClassifier)(random_state=0)
    search = GridSearchCV(
        tree, {"min_samples_leaf": [5, 15, 50, 150]}, cv=3, scoring="r2" if is_number else "roc_auc"
    )
    dummies, our_result, peer_result = pd.get_dummies(inputs).astype(float), 0, 0
    for seed in range(repeats):
        training, test = train_test_split(inputs.index, test_size=0.3, random_state=seed)
        create_and_train(con, "m", ", ".join(declared), "Decision_Trees", inputs.assign(y=y).loc[training])
        our_result += metric(y[test], fetch_column(con, query, {"test": inputs.loc[test]})) / repeats
        peer, unseen = search.fit(dummies.loc[training], y[training]), dummies.loc[test]
        peer_result += (
            metric(y[test], peer.predict(unseen) if is_number else peer.predict_proba(unseen)[:, 1]) / repeats
        )
    assert our_result <= 1.03 * peer_result if is_number else our_result >= peer_result - 0.01


@pytest.mark.parametrize("seed", range(1, 6))
def test_nearly_separable_cases_are_ranked_well(con, seed):
    frame = datasets.load_breast_cancer(as_frame=True).frame
    training, test = train_test_split(frame, test_size=0.3, random_state=seed, stratify=frame["target"])
    con.execute("CREATE MINING MODEL m PREDICT target FROM @cases USING Decision_Trees", {"cases": training})
    query = "SELECT PredictProbability(target, 1) FROM m NATURAL PREDICTION JOIN @test AS t"
    search = GridSearchCV(
        DecisionTreeClassifier(random_state=0), {"min_samples_leaf": [5, 15, 40]}, cv=3, scoring="roc_auc"
    )
    search.fit(training.drop(columns="target"), training["target"])
    peer_auc = search.score(test.drop(columns="target"), test["target"])
    assert roc_auc_score(test["target"], fetch_column(con, query, {"test": test})) >= peer_auc - 0.02


def test_many_skewed_regressors_beat_constant_leaves(con):
    random = np.random.default_rng(0)
    inputs = pd.DataFrame(random.lognormal(sigma=1.5, size=(1500, 25))).add_prefix("x")
    y = np.log(inputs.iloc[:, :5]).sum(axis=1) + random.normal(size=len(inputs))
    statement = "CREATE MINING MODEL m PREDICT y FROM @cases USING Decision_Trees"
    con.execute(statement, {"cases": inputs.assign(y=y)[:1000]})
    estimates = fetch_column(
        con, "SELECT y FROM m NATURAL PREDICTION JOIN @test AS t", {"test": inputs[1000:]}
    )
    peer = DecisionTreeRegressor(min_samples_leaf=10, random_state=0).fit(inputs[:1000], y[:1000])
    peer_rmse = root_mean_squared_error(y[1000:], peer.predict(inputs[1000:]))
    assert root_mean_squared_error(y[1000:], estimates) < peer_rmse
