"""Training Naive Bayes and linear regression from a frame."""

import duckdb
import numpy as np
import pyarrow as pa
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from benchmarks.data import (
    compute_log_loss,
    count_frame_bytes,
    format_column_list,
    get_input_names,
    make_train_test_frames,
    score_frame,
    train_model,
)
from benchmarks.harness import Comparison, Implementation, benchmark

SIZES = (1_000, 100_000, 1_000_000, 10_000_000)


def compare_naive_bayes(frame, test, parameters="", with_scikit_learn=True):
    texts = get_input_names(test)[0]
    database = duckdb.connect()
    grouping_sets = ", ".join(f"({name}, label)" for name in texts)

    def count_in_duckdb():
        # DuckDB scans Arrow far faster than it scans pandas text, and the conversion copies nothing.
        database.register(
            "cases", frame if isinstance(frame, pa.Table) else pa.table(frame[[*texts, "label"]])
        )
        columns = ", ".join(texts)
        query = f"SELECT {columns}, label, count(*) FROM cases GROUP BY GROUPING SETS ({grouping_sets})"
        return database.sql(query).arrow().read_all()

    def fit_in_scikit_learn():
        encoder = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
        )
        pipeline = make_pipeline(encoder, FunctionTransformer(lambda codes: codes + 1), CategoricalNB())
        return pipeline.fit(frame[texts], frame["label"])

    peers = {"DuckDB, counts only": Implementation(count_in_duckdb)}
    if with_scikit_learn:
        peers["scikit-learn"] = Implementation(
            fit_in_scikit_learn,
            lambda model: metrics.log_loss(
                test["label"], model.predict_proba(test[texts]), labels=model.classes_
            ),
        )
    dmxlite_run = Implementation(
        lambda: train_model(frame, format_column_list(test), f"Naive_Bayes({parameters})"),
        lambda con: compute_log_loss(con, test),
    )
    goals = {"scikit-learn": 20 if len(frame) == 1_000_000 else 2, "DuckDB, counts only": 1}
    return Comparison(dmxlite_run, peers, "log loss", count_frame_bytes(frame), goals)


@benchmark("Naive Bayes, 8 text inputs", *SIZES)
def build_naive_bayes(size):
    frame, test = make_train_test_frames(size, numbers=0)
    return compare_naive_bayes(frame, test, with_scikit_learn=size <= 1_000_000)


def compare_regression(frame, test, parameters=""):
    numbers = get_input_names(frame)[1]
    has_nulls = frame[numbers].isna().any().any()

    def impute_means(rows):
        return rows[numbers].fillna(frame[numbers].mean()) if has_nulls else rows[numbers]

    def compute_error(estimates):
        return np.sqrt(np.mean((np.asarray(estimates) - test["amount"]) ** 2))

    dmxlite_run = Implementation(
        lambda: train_model(frame, format_column_list(frame, "amount"), f"Linear_Regression({parameters})"),
        lambda con: compute_error(score_frame(con, "amount", test)[0]),
    )
    peer = Implementation(
        lambda: LinearRegression().fit(impute_means(frame), frame["amount"]),
        lambda model: compute_error(model.predict(impute_means(test))),
    )
    return Comparison(
        dmxlite_run,
        {"scikit-learn": peer},
        "RMSE",
        count_frame_bytes(frame),
        {"scikit-learn": 3 if len(frame) == 1_000_000 else 2},
    )


@benchmark("Linear regression, 8 inputs", *SIZES)
def build_regression(size):
    frame, test = (frame.drop(columns="label") for frame in make_train_test_frames(size, texts=0))
    return compare_regression(frame, test)
