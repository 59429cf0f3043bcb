"""Training neural networks and logistic regressions from a frame, and scoring with them."""

import warnings

import numpy as np
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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

SINGLETONS = 100
LOGISTIC, NETWORK = "Logistic_Regression", "Neural_Network"


def make_classification_frames(size, **shape):
    return (frame.drop(columns="amount") for frame in make_train_test_frames(size, **shape))


def create_peer_pipeline(algorithm, frame):
    """Return an unfitted pipeline. The network uses early stopping, its fastest way to a good loss."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    texts, numbers = get_input_names(frame)
    imputers = [SimpleImputer(add_indicator=True)] * bool(frame[numbers].isna().any().any())
    encoding = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), texts), (make_pipeline(*imputers, StandardScaler()), numbers)
    )
    model = (
        LogisticRegression() if algorithm == LOGISTIC else MLPClassifier(early_stopping=True, random_state=0)
    )
    return make_pipeline(encoding, model)


def compare_training(algorithm, frame, test, parameters="", with_peer=True):
    pipeline = create_peer_pipeline(algorithm, test)
    dmxlite_run = Implementation(
        lambda: train_model(frame, format_column_list(frame), f"{algorithm}({parameters})"),
        lambda con: compute_log_loss(con, test),
    )
    peer = Implementation(
        lambda: pipeline.fit(frame, frame["label"]),
        lambda model: metrics.log_loss(test["label"], model.predict_proba(test), labels=model.classes_),
    )
    return Comparison(
        dmxlite_run, {"scikit-learn": peer} if with_peer else {}, "log loss", count_frame_bytes(frame)
    )


@benchmark("Logistic regression, 16 inputs", 1_000, 100_000, 1_000_000, 10_000_000)
def build_logistic_regression(size):
    return compare_training(LOGISTIC, *make_classification_frames(size), with_peer=size <= 1_000_000)


@benchmark("Logistic regression, 500 inputs", 20_000)
def build_wide_logistic_regression(size):
    return compare_training(
        LOGISTIC, *make_classification_frames(size, texts=100, numbers=400), "MAXIMUM_INPUT_ATTRIBUTES = 0"
    )


@benchmark("Logistic regression, 50,000 states", 200_000)
def build_logistic_regression_of_many_states(size):
    return compare_training(
        LOGISTIC, *make_classification_frames(size, texts=1, states=50_000), "MAXIMUM_STATES = 0"
    )


@benchmark("Logistic regression, 50 classes", 50_000)
def build_logistic_regression_of_many_classes(size):
    return compare_training(LOGISTIC, *make_classification_frames(size, classes=50))


@benchmark("Neural network, 16 inputs", 1_000, 100_000, 1_000_000, 10_000_000)
def build_network(size):
    return compare_training(NETWORK, *make_classification_frames(size), with_peer=size <= 100_000)


@benchmark("Neural network, 30% NULLs, sorted by target", 50_000)
def build_network_with_sorted_nulls(size):
    frame, test = make_classification_frames(size, nulls=0.3)
    return compare_training(NETWORK, frame.sort_values("label"), test)


def train_scoring_models(algorithm):
    frame = make_mixed_frame(5_000, seed=1)
    return train_model(frame, format_column_list(frame), algorithm), create_peer_pipeline(
        algorithm, frame
    ).fit(frame, frame["label"])


def compare_scoring(algorithm, size):
    (con, pipeline), frame = train_scoring_models(algorithm), make_mixed_frame(size)

    def compute_accuracy(labels):
        return np.mean(np.asarray(labels) == frame["label"])

    def score_in_scikit_learn():
        probabilities = pipeline.predict_proba(frame)
        return pipeline.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    dmxlite_run = Implementation(
        lambda: score_frame(con, "label, PredictProbability(label)", frame),
        lambda table: compute_accuracy(table[0]),
    )
    peer = Implementation(score_in_scikit_learn, lambda columns: compute_accuracy(columns[0]))
    return Comparison(dmxlite_run, {"scikit-learn": peer}, "accuracy", count_frame_bytes(frame))


@benchmark("Logistic regression, scoring", 1_000, 1_000_000)
def build_logistic_scoring(size):
    return compare_scoring(LOGISTIC, size)


@benchmark("Neural network, scoring", 1_000, 1_000_000)
def build_network_scoring(size):
    return compare_scoring(NETWORK, size)


@benchmark("Neural network, singleton predictions", SINGLETONS)
def build_network_singletons(size):
    (con, pipeline), frame = train_scoring_models(NETWORK), make_mixed_frame(size)
    texts, numbers = get_input_names(frame)
    cases = frame[texts + numbers].to_dict("records")
    rows = [frame[index : index + 1] for index in range(size)]
    values = ", ".join(f"@{name} AS {name}" for name in texts + numbers)
    query = f"SELECT PredictProbability(label) FROM m NATURAL PREDICTION JOIN (SELECT {values}) AS t"
    dmxlite_run = Implementation(lambda: [con.execute(query, case).fetchone() for case in cases])
    peer = Implementation(lambda: [pipeline.predict_proba(row).max() for row in rows])
    return Comparison(dmxlite_run, {"scikit-learn": peer}, goals={"scikit-learn": 5})
