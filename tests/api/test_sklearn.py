"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dmxlite
from dmxlite.sklearn import DMXClassifier, DMXRegressor


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(
        {
            "Age": np.where(rng.random(400) < 0.05, np.nan, rng.uniform(20, 70, 400)),
            "Plan": rng.choice(["basic", "plus"], 400),
            "Shop": pd.Categorical(rng.integers(0, 3, 400)),
            "target": rng.random(400) < 0.5,
        },
        index=rng.permutation(400),
    )
    return features, np.where((features.Age > 45) & (features.Plan == "plus"), "Yes", "No")


@pytest.mark.parametrize(
    "estimator", [DMXClassifier("Logistic_Regression"), DMXRegressor("Decision_Trees")], ids=repr
)
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_regression_equals_scikit_learns():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.arange(200), rng.normal(size=200)])  # a row number is still a feature
    target = features @ [0.5, 3] + rng.normal(size=200)
    expected = LinearRegression().fit(features, target).predict(features)
    pipeline = make_pipeline(StandardScaler(), DMXRegressor("Linear_Regression"))
    np.testing.assert_allclose(
        pipeline.fit(features, target).predict(features), expected, rtol=1e-9, atol=1e-9
    )


@pytest.mark.parametrize("algorithm", ["AUTO", "Decision_Trees", "Naive_Bayes"])
def test_cross_validation_on_a_frame_of_mixed_types(customers, algorithm):
    assert cross_val_score(DMXClassifier(algorithm), *customers, cv=3, scoring="roc_auc").min() > 0.95


def test_grid_search_passes_the_parameters(customers):
    grid = {"parameters": [{"MINIMUM_SUPPORT": 1000}, {"MINIMUM_SUPPORT": 5}]}
    search = GridSearchCV(DMXClassifier("Decision_Trees"), grid, cv=2, scoring="roc_auc").fit(*customers)
    assert search.best_params_ == {"parameters": {"MINIMUM_SUPPORT": 5}}
    assert search.cv_results_["mean_test_score"][0] == 0.5


def test_a_pickle_predicts_alike_and_holds_no_training_case(customers):
    features, labels = customers
    classifier = DMXClassifier("Decision_Trees").fit(features, labels)
    data = pickle.dumps(classifier)
    restored = pickle.loads(data)
    np.testing.assert_array_equal(restored.predict_proba(features), classifier.predict_proba(features))
    assert features.Age.dropna().to_numpy()[:2].tobytes() not in data
    captions = [row[0] for row in restored.connection_.execute("SELECT NODE_CAPTION FROM model.CONTENT")]
    assert "Plan = 'plus'" in captions


def test_a_polars_frame_gives_the_same_model(customers):
    features, labels = customers[0].drop(columns="Shop"), customers[1]
    probabilities = [
        DMXClassifier("Decision_Trees").fit(frame, labels).predict_proba(frame)
        for frame in (features, pl.from_pandas(features))
    ]
    np.testing.assert_array_equal(*probabilities)


def test_labels_that_dmx_would_merge_stay_distinct():
    features, labels = np.arange(300)[:, None] % 3, np.array(["a", "A", "a "] * 100)
    assert DMXClassifier("Decision_Trees").fit(features, labels).predict(features).tolist() == labels.tolist()


def test_an_unknown_parameter_is_an_error(customers):
    with pytest.raises(dmxlite.ProgrammingError, match="MINIMUM_SUPPORT"):
        DMXClassifier("Decision_Trees", {"MINIMUM_SUPORT": 5}).fit(*customers)
