"""Naive Bayes and linear regression on wide, high-cardinality, sparse and fragmented inputs."""

import numpy as np
import pyarrow as pa
from sklearn.linear_model import LinearRegression

from benchmarks.data import (
    count_frame_bytes,
    get_input_names,
    make_mixed_frame,
    make_train_test_frames,
    score_frame,
    train_model,
)
from benchmarks.harness import Comparison, Implementation, benchmark
from benchmarks.suites.naive_bayes_and_regression import compare_naive_bayes, compare_regression

NO_LIMITS = "MAXIMUM_INPUT_ATTRIBUTES = 0"


@benchmark("Naive Bayes, 500 columns", 20_000)
def build_wide_naive_bayes(size):
    return compare_naive_bayes(*make_train_test_frames(size, texts=500, numbers=0), NO_LIMITS)


@benchmark("Naive Bayes, 50,000 states a column", 300_000)
def build_many_states(size):
    frame, test = make_train_test_frames(size, texts=4, numbers=0, states=50_000)
    return compare_naive_bayes(frame, test, "MAXIMUM_STATES = 0, MINIMUM_DEPENDENCY_PROBABILITY = 0")


@benchmark("Naive Bayes, 50 classes, 40% NULLs, sorted", 300_000)
def build_many_classes(size):
    frame, test = make_train_test_frames(size, numbers=0, classes=50, nulls=0.4)
    return compare_naive_bayes(frame.sort_values("label", ignore_index=True), test)


@benchmark("Naive Bayes, pandas object columns", 300_000)
def build_object_columns(size):
    frame, test = make_train_test_frames(size, numbers=0)
    return compare_naive_bayes(frame.astype(object), test)


@benchmark("Naive Bayes, Arrow chunks of 100 rows", 1_000_000)
def build_small_chunks(size):
    frame, test = make_train_test_frames(size, numbers=0)
    table = pa.Table.from_batches(pa.table(frame).to_batches(100))
    return compare_naive_bayes(table, test, with_scikit_learn=False)


@benchmark("Linear regression, 500 columns", 50_000)
def build_wide_regression(size):
    return compare_regression(*make_train_test_frames(size, texts=0, numbers=500), NO_LIMITS)


@benchmark("Linear regression, 40% NULLs", 1_000_000)
def build_regression_with_nulls(size):
    return compare_regression(*make_train_test_frames(size, texts=0, nulls=0.4))


@benchmark("Linear regression, 40 targets", 300_000)
def build_many_targets(size):
    frame, rng = make_mixed_frame(size, texts=0), np.random.default_rng(1)
    inputs, targets = get_input_names(frame)[1], [f"y{index}" for index in range(40)]
    frame[targets] = frame[inputs].to_numpy() @ rng.normal(size=(8, 40)) + rng.normal(size=(size, 40))
    columns = ", ".join(
        f"{name} DOUBLE CONTINUOUS" + " PREDICT_ONLY" * (name in targets) for name in inputs + targets
    )
    dmxlite_run = Implementation(
        lambda: train_model(frame, columns, "Linear_Regression"),
        lambda con: np.std(score_frame(con, "y7", frame)[0].to_numpy() - frame["y7"].to_numpy()),
    )
    peer = Implementation(
        lambda: LinearRegression().fit(frame[inputs], frame[targets]),
        lambda model: np.std(model.predict(frame[inputs])[:, 7] - frame["y7"]),
    )
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "RMSE", count_frame_bytes(frame))
