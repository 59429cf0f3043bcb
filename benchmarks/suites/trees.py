"""Training one decision tree from a frame, and scoring with it. Peers get as many leaves as we grow."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
lazy import lightgbm
lazy import xgboost

import dmxlite
from benchmarks.data import (
    compute_log_loss,
    count_frame_bytes,
    format_column_list,
    get_input_names,
    make_mixed_frame,
    make_train_test_frames,
    score_frame,
    train_model,
)
from benchmarks.harness import Comparison, Implementation, benchmark

TEST_ROWS = 50_000
SCORES = "label, PredictProbability(label)"


def count_leaves(con):
    return max(con.execute("SELECT COUNT(*) FROM m.CONTENT WHERE NODE_TYPE = 4").fetchone()[0], 2)


def to_categorical(frame):
    texts, numbers = get_input_names(frame)
    return frame[texts + numbers].astype(dict.fromkeys(texts, "category"))


def fit_lightgbm_tree(frame, target, leaf_count, linear=False):
    """Use LightGBM's native API, because its scikit-learn wrapper encodes text labels slowly."""
    options = {"learning_rate": 1, "num_leaves": leaf_count, "force_col_wise": True, "verbose": -1}
    labels = frame[target]
    if target == "label":
        labels, classes = pd.factorize(labels, sort=True)
        multiclass_options = {"objective": "multiclass", "num_class": len(classes)}
        options |= multiclass_options if len(classes) > 2 else {"objective": "binary"}
    cases = lightgbm.Dataset(to_categorical(frame), labels)
    if not linear:
        return lightgbm.train(options, cases, 1)
    # The leaves of its first tree are always constants, so a stump of no weight goes first.
    after_stump = lightgbm.reset_parameter(learning_rate=[1e-9, 1], num_leaves=[2, leaf_count])
    return lightgbm.train(options | {"linear_tree": True}, cases, 2, callbacks=[after_stump])


def fit_xgboost_tree(frame, leaf_count):
    """Fit one tree for a binary target."""
    labels = pd.factorize(frame["label"], sort=True)[0]
    cases = xgboost.QuantileDMatrix(to_categorical(frame), labels, enable_categorical=True)
    options = {"objective": "binary:logistic", "eta": 1, "grow_policy": "lossguide"}
    return xgboost.train(options | {"max_depth": 0, "max_leaves": leaf_count}, cases, 1)


def fit_scikit_learn_tree(frame, target, leaf_count):
    texts, numbers = get_input_names(frame)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    tree_class = DecisionTreeClassifier if target == "label" else DecisionTreeRegressor
    columns = make_column_transformer((encoder, texts), ("passthrough", numbers))
    tree = tree_class(max_leaf_nodes=leaf_count, min_samples_leaf=10, random_state=0)
    return make_pipeline(columns, tree).fit(frame, frame[target])


def compare_training(
    frame, test, target="label", parameters="", regressors=False, with_scikit_learn=False, with_xgboost=False
):
    columns = format_column_list(frame, target, "DOUBLE CONTINUOUS" + " REGRESSOR" * regressors)

    def train():
        return train_model(frame, columns, f"Decision_Trees({parameters})")

    def compute_dmxlite_loss(con):
        if target == "label":
            return compute_log_loss(con, test)
        return metrics.root_mean_squared_error(test[target], score_frame(con, target, test)[0].to_numpy())

    def compute_peer_loss(predictions):
        if target == "label":
            return metrics.log_loss(test[target], predictions, labels=sorted(frame[target].unique()))
        return metrics.root_mean_squared_error(test[target], predictions)

    leaf_count = count_leaves(train())
    peers = {
        "LightGBM": Implementation(
            lambda: fit_lightgbm_tree(frame, target, leaf_count, regressors),
            lambda model: compute_peer_loss(model.predict(to_categorical(test))),
        )
    }
    if with_xgboost:
        peers["XGBoost"] = Implementation(
            lambda: fit_xgboost_tree(frame, leaf_count),
            lambda model: compute_peer_loss(model.inplace_predict(to_categorical(test))),
        )
    if with_scikit_learn:
        peers["scikit-learn"] = Implementation(
            lambda: fit_scikit_learn_tree(frame, target, leaf_count),
            lambda model: compute_peer_loss(
                model.predict_proba(test) if target == "label" else model.predict(test)
            ),
        )
    goals = {"scikit-learn": 30 if len(frame) == 1_000_000 else 2}
    measure = "log loss" if target == "label" else "RMSE"
    return Comparison(
        Implementation(train, compute_dmxlite_loss), peers, measure, count_frame_bytes(frame), goals
    )


@benchmark("Decision tree, 16 inputs", 1_000, 100_000, 1_000_000, 10_000_000)
def build_default_tree(size):
    return compare_training(*make_train_test_frames(size, TEST_ROWS), with_scikit_learn=size <= 100_000)


@benchmark("Decision tree of about 300 leaves", 1_000_000)
def build_small_tree(size):
    return compare_training(
        *make_train_test_frames(size, TEST_ROWS),
        parameters="MINIMUM_SUPPORT = 0.0025",
        with_scikit_learn=True,
        with_xgboost=True,
    )


@benchmark("Regression tree", 100_000, 1_000_000)
def build_regression_tree(size):
    return compare_training(
        *make_train_test_frames(size, TEST_ROWS), "amount", with_scikit_learn=size <= 100_000
    )


@benchmark("Regression tree, 8 regressors", 100_000)
def build_linear_tree(size):
    return compare_training(*make_train_test_frames(size, TEST_ROWS), "amount", regressors=True)


@benchmark("Decision tree, 500 columns", 20_000)
def build_wide_tree(size):
    frame, test = make_train_test_frames(size, 10_000, texts=250, numbers=250)
    return compare_training(frame, test)


@benchmark("Decision tree, 50,000 states", 100_000)
def build_tree_of_many_states(size):
    return compare_training(*make_train_test_frames(size, TEST_ROWS, states=50_000))


@benchmark("Decision tree, 50 classes", 100_000)
def build_tree_of_many_classes(size):
    return compare_training(*make_train_test_frames(size, TEST_ROWS, classes=50), with_scikit_learn=True)


@benchmark("Decision tree, 30% NULLs", 100_000)
def build_tree_with_nulls(size):
    return compare_training(*make_train_test_frames(size, TEST_ROWS, nulls=0.3))


@benchmark("Decision trees for 255 of 5,000 items", 100_000)
def build_basket_trees(size):
    rng = np.random.default_rng(0)
    baskets = np.arange(size).repeat(rng.integers(2, 12, size))
    weights = np.arange(1, 5001) ** -0.8
    items = rng.choice(5000, len(baskets), p=weights / weights.sum())
    dependent_lines = np.flatnonzero(rng.random(len(items)) < 0.3)
    items[dependent_lines] = (items[dependent_lines - 1] * 7 + 1) % 300
    lines = pa.table(pd.DataFrame({"id": baskets, "item": items}).drop_duplicates(ignore_index=True))

    def train():
        con = dmxlite.connect()
        con.register("baskets", {"id": np.arange(size)})
        con.register("lines", lines)
        con.execute(
            "CREATE MINING MODEL m (id LONG KEY, Items TABLE PREDICT (item LONG KEY)) USING Decision_Trees;"
            "INSERT INTO m FROM SHAPE {baskets} APPEND ({lines} RELATE id TO id) AS Items"
        )
        return con

    return Comparison(Implementation(train), {}, input_bytes=count_frame_bytes(lines))


def train_scoring_models():
    frame = make_mixed_frame(100_000)
    con = train_model(frame, format_column_list(frame), "Decision_Trees")
    leaf_count = count_leaves(con)
    return (
        con,
        fit_lightgbm_tree(frame, "label", leaf_count),
        fit_scikit_learn_tree(frame, "label", leaf_count),
    )


@benchmark("Scoring with a decision tree", 1_000, 100_000, 1_000_000, 10_000_000)
def build_scoring(size):
    con, booster, pipeline = train_scoring_models()
    frame = make_mixed_frame(size, seed=1).drop(columns=["label", "amount"])
    peers = {"LightGBM": Implementation(lambda: booster.predict(to_categorical(frame)))}
    if size <= 1_000_000:
        peers["scikit-learn"] = Implementation(lambda: pipeline.predict_proba(frame))
    return Comparison(
        Implementation(lambda: score_frame(con, SCORES, frame)), peers, input_bytes=count_frame_bytes(frame)
    )
