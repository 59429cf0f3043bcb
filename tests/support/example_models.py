"""A small trained model for any algorithm, derived from its declaration, so that a new one joins unasked."""

import numpy as np

from dmxlite.algorithms.registry import find_algorithm, list_algorithms
from dmxlite.common.columns import ContentType

ALGORITHM_NAMES = [algorithm.name for algorithm in list_algorithms()]
ITEMS = ["tea", "jam", "bread", "milk", "soap"]


def generate_example_cases(size=600):
    random = np.random.default_rng(7)
    group = random.integers(0, 3, size)

    def sample_correlated(values):
        return np.array(values)[
            np.where(random.random(size) < 0.8, group, random.integers(0, 3, size))
        ].tolist()

    def add_nulls(values):
        return [
            None if is_null else value
            for value, is_null in zip(values, random.random(size) < 0.05, strict=True)
        ]

    x = random.normal(size=size) + 2 * group
    baskets = [[ITEMS[(first + step) % 5] for step in range(random.integers(1, 4))] for first in group]
    return {
        "Id": np.arange(size),
        "Colour": add_nulls(sample_correlated(["red", "green", "it's <blue>"])),
        "Size": add_nulls(x.tolist()),
        "Band": x + random.normal(size=size),
        "Label": sample_correlated(["low", "middle", "high"]),
        "Amount": 3 * x + 10 * np.sin(np.arange(size) * np.pi / 6) + random.normal(size=size),
        "Items": [[{"Step": step, "Item": item} for step, item in enumerate(basket)] for basket in baskets],
    }


def build_example_columns(algorithm):
    if ContentType.KEY_TIME in algorithm.inputs:
        return "Id LONG KEY TIME, Amount DOUBLE CONTINUOUS PREDICT"
    is_sequence = ContentType.KEY_SEQUENCE in algorithm.inputs
    nested = "Step LONG KEY SEQUENCE, Item TEXT DISCRETE" if is_sequence else "Item TEXT KEY"
    candidates = [
        ("Colour TEXT DISCRETE", ContentType.DISCRETE in algorithm.inputs),
        (
            "Size DOUBLE CONTINUOUS" + " REGRESSOR" * algorithm.supports_regressors,
            ContentType.CONTINUOUS in algorithm.inputs,
        ),
        ("Band DOUBLE DISCRETIZED", ContentType.DISCRETIZED in algorithm.inputs),
        ("Label TEXT DISCRETE PREDICT", ContentType.DISCRETE in algorithm.targets),
        ("Amount DOUBLE CONTINUOUS PREDICT_ONLY", ContentType.CONTINUOUS in algorithm.targets),
        (
            f"Items TABLE {'PREDICT' * (ContentType.TABLE in algorithm.targets)} ({nested})",
            ContentType.TABLE in algorithm.inputs,
        ),
    ]
    return ", ".join(["Id LONG KEY", *(text for text, allowed in candidates if allowed)])


def train_example(con, algorithm_name, name="m", size=600):
    """Train `name` on the frame `example`, which stays registered."""
    con.register("example", generate_example_cases(size))
    columns = build_example_columns(find_algorithm(algorithm_name))
    con.execute(
        f"CREATE MINING MODEL {name} ({columns}) USING {algorithm_name}; INSERT INTO {name} FROM example"
    )


def build_prediction_query(algorithm_name, name="m"):
    """A query that shows all that the example model predicts. It needs the frame `example`."""
    algorithm = find_algorithm(algorithm_name)
    if ContentType.KEY_TIME in algorithm.inputs:
        return f"SELECT PredictTimeSeries(Amount, 8) AS Amount FROM {name}"
    items = [
        ("Label, PredictProbability(Label) AS p, PredictSupport(Label) AS n", ContentType.DISCRETE),
        ("Amount, PredictStdev(Amount) AS spread", ContentType.CONTINUOUS),
        ("Predict(Items, 2) AS Items", ContentType.TABLE),
    ]
    listed = ", ".join(text for text, content in items if content in algorithm.targets)
    return f"SELECT {listed} FROM {name} NATURAL PREDICTION JOIN example AS t"
