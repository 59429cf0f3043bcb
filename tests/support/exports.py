"""Models to export and cases to score, with dmxlite's own predictions as the oracle."""

from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dmxlite
from dmxlite.common.identifiers import quote_name

TREES, BAYES, LINEAR = "Microsoft_Decision_Trees", "Microsoft_Naive_Bayes", "Microsoft_Linear_Regression"
LOGISTIC, NETWORK, CLUSTERS = (
    "Microsoft_Logistic_Regression",
    "Microsoft_Neural_Network",
    "Microsoft_Clustering",
)
ADDITIVE = "Additive_Model"
K_MEANS = f"{CLUSTERS} (CLUSTERING_METHOD = 4)"


class Example(NamedTuple):
    """A connection with the trained model `m`, the cases to score, and the targets in their order."""

    con: dmxlite.Connection
    cases: pa.Table
    targets: list[str]

    def export(self, path, options=""):
        self.con.execute(f"EXPORT MINING MODEL m TO @path {options}", {"path": str(path)})
        return path.read_bytes().decode()

    def predict_expected(self, target):
        """Each case's prediction and its probability."""
        name = quote_name(target)
        items = f"Predict({name}), PredictProbability({name})"
        items = "Cluster(), ClusterProbability()" if target == "$CLUSTER" else items
        self.con.register("scored", self.cases)
        result = self.con.execute(f"SELECT {items} FROM m NATURAL PREDICTION JOIN scored AS t").to_arrow()
        return [column.to_pylist() for column in result.columns]


def train_export_example(columns, algorithm, training, cases, targets):
    con = dmxlite.connect()
    con.register("training", training)
    con.execute(f"CREATE MINING MODEL m ({columns}) USING {algorithm}; INSERT INTO m FROM training")
    return Example(con, cases, targets)


def assert_columns_match(actual, expected):
    """Compare floats to 1e-9 (relative above 1), and other values exactly."""
    assert len(actual) == len(expected) > 0
    if any(isinstance(value, float) for value in expected):
        actual, expected = np.array(actual, float), np.array(expected, float)
        assert np.max(np.abs(actual - expected) / np.maximum(np.abs(expected), 1)) <= 1e-9
    else:
        assert list(actual) == expected


def corrupt_values(table, unseen, seed=0):
    """Set some values of each column to NULL, and some text to `unseen` or to padded upper case."""
    generator, columns = np.random.default_rng(seed), {}
    for name in table.column_names:
        values, draws = table[name].to_pylist(), generator.random(len(table))
        for index in np.flatnonzero(draws < 0.15) if name != "id" else ():
            if draws[index] < 0.05:
                values[index] = None
            elif isinstance(values[index], str):
                values[index] = unseen if draws[index] < 0.1 else values[index].upper() + "  "
        columns[name] = pa.array(values, table[name].type)
    return pa.table(columns)


_ADULT_TEXT_COLUMNS = "workclass education marital_status occupation relationship race sex native_country"
_ADULT_NUMERIC_COLUMNS = "age fnlwgt education_num capital_gain capital_loss"


def _declare_adult_columns(numbers, target, texts=_ADULT_TEXT_COLUMNS):
    inputs = [f"{name} TEXT DISCRETE" for name in texts.split()]
    inputs += [f"{name} LONG {numbers}" for name in _ADULT_NUMERIC_COLUMNS.split()]
    return ", ".join(["id LONG KEY", *inputs, *filter(None, [target])])


_INCOME, _HOURS = "income TEXT DISCRETE PREDICT", "hours_per_week DOUBLE CONTINUOUS PREDICT"
ADULT_MODELS = {
    "tree": (_declare_adult_columns("CONTINUOUS", _INCOME), TREES),
    "regression tree": (_declare_adult_columns("CONTINUOUS REGRESSOR", _HOURS), TREES),
    "naive bayes": (_declare_adult_columns("DISCRETIZED", _INCOME), BAYES),
    "linear": (_declare_adult_columns("CONTINUOUS", _HOURS, ""), LINEAR),
    "logistic": (_declare_adult_columns("CONTINUOUS", _INCOME), LOGISTIC),
    "network": (_declare_adult_columns("CONTINUOUS", _INCOME), f"{NETWORK} (HIDDEN_NODE_RATIO = 0.5)"),
    "additive": (_declare_adult_columns("CONTINUOUS", _INCOME), f"{ADDITIVE} (MAXIMUM_INTERACTIONS = 5)"),
    "em": (_declare_adult_columns("CONTINUOUS", None), CLUSTERS),
    "em with a target": (_declare_adult_columns("CONTINUOUS", _INCOME), CLUSTERS),
    "k-means": (_declare_adult_columns("CONTINUOUS", None), K_MEANS),
}


@cache
def train_adult(data, model_name, training_count=6000, scored_count=1000):
    table = pq.read_table(data / "public" / "adult.parquet")
    columns, algorithm = ADULT_MODELS[model_name]
    target = columns.rsplit(", ", 1)[1].split()[0] if "PREDICT" in columns else "$CLUSTER"
    return train_export_example(
        columns,
        algorithm,
        table[:training_count],
        corrupt_values(table[-scored_count:], "Atlantis"),
        [target],
    )


SPECIAL_NAME = 'it\'s "a" [b] `c` \\ <&> --é'
SPECIAL_STATES = [
    "O'Brien \"x\"", "back\\slash\\", "'); DROP TABLE cases; --", "]]> <a> &amp;", " leading", "", "Missing",
    "two\r\nGO\nlines\t", "${x} $(y) %s ?", "ΟΔΟΣ", "İzmir", "1", "NULL", "😀",
]  # fmt: skip


def generate_mixed_cases(size, seed):
    """Return columns of every data type, each correlated with a latent group."""
    generator = np.random.default_rng(seed)
    group = generator.integers(0, 4, size)

    def draw_noisy_codes(count=4):
        return (
            np.where(
                generator.random(size) < 0.7,
                group + 4 * generator.integers(0, 4, size),
                generator.integers(0, 16, size),
            )
            % count
        )

    x, start = generator.normal(size=size) + group, datetime(1969, 12, 1)
    return pa.table(
        {
            "id": np.arange(size),
            SPECIAL_NAME: [SPECIAL_STATES[index] for index in draw_noisy_codes(len(SPECIAL_STATES))],
            "Many": [f"s{index}" for index in draw_noisy_codes(16)],
            "Count": draw_noisy_codes() - 1,
            "Ratio": draw_noisy_codes() / 10,
            "Flag": draw_noisy_codes(2) > 0,
            "Day": [start + timedelta(days=int(index), hours=6) for index in draw_noisy_codes()],
            "Note": [None if index else f"n{row}" for row, index in enumerate(draw_noisy_codes(2))],
            "X": x,
            "Band": x + generator.normal(size=size),
            "Moment": [
                start + timedelta(seconds=int(offset * 2e6)) for offset in x + generator.normal(size=size)
            ],
            "Label": [SPECIAL_STATES[index] for index in draw_noisy_codes()],
            "Amount": np.where(group % 2, 3 * x, -2 * x) + generator.normal(size=size),
            "Whole": np.round(np.where(group % 2, 30 * x, -20 * x) + generator.normal(size=size)).astype(int),
        }
    )


_DISCRETE_COLUMNS = f"""{quote_name(SPECIAL_NAME)} TEXT DISCRETE, Many TEXT DISCRETE, [Count] LONG DISCRETE {{0}},
    Ratio DOUBLE DISCRETE, Flag BOOLEAN DISCRETE {{0}}, [Day] DATE DISCRETE {{0}},
    Note TEXT DISCRETE MODEL_EXISTENCE_ONLY {{0}}, Band DOUBLE DISCRETIZED {{0}}, Label TEXT DISCRETE PREDICT"""
_CONTINUOUS_COLUMNS = (
    "X DOUBLE CONTINUOUS {0}, Amount DOUBLE CONTINUOUS PREDICT_ONLY, Whole LONG CONTINUOUS PREDICT_ONLY"
)
_ALL_COLUMNS = f"{_DISCRETE_COLUMNS.format('PREDICT')}, {_CONTINUOUS_COLUMNS.format('{0}')}, Moment DATE CONTINUOUS PREDICT"
_STATE_TARGETS, _NUMBER_TARGETS = ["Count", "Flag", "Day", "Note", "Band", "Label"], ["Amount", "Whole"]
_ALL_TARGETS = [*_STATE_TARGETS, *_NUMBER_TARGETS, "Moment"]
MIXED_TYPE_MODELS = {
    "tree": (_ALL_COLUMNS.format("REGRESSOR"), f"{TREES} (COMPLEXITY_PENALTY = 0.01, MINIMUM_SUPPORT = 3)", _ALL_TARGETS),
    "naive bayes": (f"{_DISCRETE_COLUMNS.format('PREDICT')}, Moment DATE DISCRETIZED", f"{BAYES} (MAXIMUM_STATES = 15)", _STATE_TARGETS),
    "linear": (f"{_CONTINUOUS_COLUMNS.format('')}, Moment DATE CONTINUOUS, [Count] LONG CONTINUOUS", LINEAR, _NUMBER_TARGETS),
    "logistic": (_ALL_COLUMNS.format(""), f"{LOGISTIC} (MAXIMUM_STATES = 15)", _ALL_TARGETS),
    "network": (f"{_DISCRETE_COLUMNS.format('')}, {_CONTINUOUS_COLUMNS.format('')}", f"{NETWORK} (HIDDEN_NODE_RATIO = 0.3)", ["Label", *_NUMBER_TARGETS]),
    "additive": (_ALL_COLUMNS.format(""), f"{ADDITIVE} (MAXIMUM_INTERACTIONS = 1)", _ALL_TARGETS),
    "em": (_ALL_COLUMNS.format(""), f"{CLUSTERS} (CLUSTER_COUNT = 3, MAXIMUM_STATES = 15)", _ALL_TARGETS),
    "k-means": (_ALL_COLUMNS.format(""), f"{CLUSTERS} (CLUSTER_COUNT = 3, CLUSTERING_METHOD = 4)", _ALL_TARGETS),
}  # fmt: skip


@cache
def train_mixed_types(model_name):
    columns, algorithm, targets = MIXED_TYPE_MODELS[model_name]
    training = generate_mixed_cases(800, 1)
    training = pa.concat_tables([training[:500], corrupt_values(training[500:], None)])
    return train_export_example(
        f"id LONG KEY, {columns}",
        algorithm,
        training,
        corrupt_values(generate_mixed_cases(300, 2), "new"),
        targets,
    )


def _train_small(columns, algorithm, training, cases=None, targets=("y",)):
    training = pa.table({"id": np.arange(len(training["y"])), **training})
    cases = (
        training if cases is None else pa.table({"id": np.arange(len(next(iter(cases.values())))), **cases})
    )
    return train_export_example(f"id LONG KEY, {columns}", algorithm, training, cases, list(targets))


def train_deep_tree():
    """Each binary split separates one state from the rest."""
    states = [f"s{index}" for index in range(70)] * 30
    algorithm = f"{TREES} (SPLIT_METHOD = 1, COMPLEXITY_PENALTY = 0.01, SCORE_METHOD = 1)"
    return _train_small(
        "x TEXT DISCRETE, y TEXT DISCRETE PREDICT",
        algorithm,
        {"x": states, "y": states},
        {"x": [*states[:70], "new", None]},
    )


def train_for_extreme_inputs(algorithm):
    """Inputs far from the training cases, where EXP overflows and underflows."""
    x = np.random.default_rng(0).normal(size=200) / 10
    training = {"x": x, "y": np.where(x > 0, "up", "down")}
    extreme_values = [0.0, 50.0, -50.0, 1e6, -1e6, 1e200, -1e308, 1e-320, float("nan"), None]
    return _train_small(
        "x DOUBLE CONTINUOUS, y TEXT DISCRETE PREDICT", algorithm, training, {"x": pa.array(extreme_values)}
    )


def train_bounded_tree(target_type):
    """Two leaves with a formula and one without, and cases on both sides of their bounds."""
    x, group = np.arange(300.0) % 100, np.arange(300) // 100
    training = {"x": x, "g": group, "y": np.choose(group, [2 * x, 900 - 3 * x, -500])}
    cases = {"x": [-1e9, -30.0, -5.0, 50.0, 105.0, 130.0, 1e9, None] * 3, "g": np.arange(24) // 8}
    columns = f"x DOUBLE CONTINUOUS REGRESSOR, g LONG DISCRETE, y {target_type} CONTINUOUS PREDICT"
    return _train_small(columns, TREES, training, cases)


def train_three_states_for_outliers():
    x = np.random.default_rng(0).normal(size=200)
    training = {"x": x, "y": np.digitize(x, [-0.5, 0.5])}
    return _train_small(
        "x DOUBLE CONTINUOUS, y LONG DISCRETE PREDICT", LOGISTIC, training, {"x": [0.4, 1e3, -1e6]}
    )


def train_cluster_without_target(method, gap, content_type):
    """The middle cluster has no y, and the others lie so far off that their weights underflow."""
    x = np.random.default_rng(0).normal(size=400) + np.repeat([-2 * gap, gap, gap, 0], 100)
    training = {"x": x, "y": [1.0] * 100 + [2.0] * 200 + [None] * 100}
    algorithm = f"{CLUSTERS} (CLUSTER_COUNT = 3, CLUSTERING_METHOD = {method})"
    cases = {"x": [-2.0 * gap, -gap / 3, 0.0, gap / 3, gap]}
    return _train_small(
        f"x DOUBLE CONTINUOUS, y DOUBLE {content_type} PREDICT_ONLY", algorithm, training, cases
    )


def train_with_outlier(algorithm, outlier):
    """One training value dominates the spread of x, so all other z-scores nearly coincide."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=600)
    training = {"x": np.r_[outlier, x[1:]], "g": generator.choice(list("abcd"), 600), "y": 2 * x}
    return _train_small(
        "x DOUBLE CONTINUOUS, g TEXT DISCRETE, y DOUBLE CONTINUOUS PREDICT", algorithm, training
    )


def train_half_integer_means():
    """The means are -2.5 and 2.5."""
    training = {"x": ["a", "a", "b", "b"] * 50, "y": [-2, -3, 2, 3] * 50}
    return _train_small("x TEXT DISCRETE, y LONG CONTINUOUS PREDICT", TREES, training)


def train_tied_states():
    training = {"x": ["a", "a", "b", "b"] * 9, "y": ["q", "p"] * 18}
    return _train_small("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", BAYES, training)


def train_single_state(algorithm):
    training = {"x": ["a", "b"] * 20, "y": ["only"] * 40}
    return _train_small("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", algorithm, training)


def train_sparse_columns(algorithm, content, target):
    """`e` is known only to exist, and `never` was always NULL in training."""
    generator = np.random.default_rng(0)
    exists, nulls = generator.random(300) < 0.5, pa.nulls(300, pa.float64())
    training = {
        "e": pa.array(generator.normal(size=300), mask=~exists),
        "never": nulls,
        "x": (x := generator.normal(size=300)),
        "y": 5 * exists + x if target == "CONTINUOUS" else 1.0 * (exists + x > 0.5),
    }
    columns = f"e DOUBLE {content} MODEL_EXISTENCE_ONLY, never DOUBLE {content}, x DOUBLE {content}, y DOUBLE {target} PREDICT"
    return _train_small(columns, algorithm, training, {**training, "never": x})


def train_unmodelled_target():
    x = np.arange(200) % 4
    columns = "x LONG DISCRETE, y LONG DISCRETE PREDICT_ONLY, z DOUBLE CONTINUOUS PREDICT_ONLY, w LONG DISCRETE PREDICT_ONLY"
    training = {"x": x, "y": x, "z": x / 3, "w": x // 3}
    return _train_small(columns, f"{TREES} (MAXIMUM_OUTPUT_ATTRIBUTES = 1)", training, targets="yzw")


def train_aliased_columns():
    """Two aliases of one column, with names that collide with the query's generated names."""
    con, cases = dmxlite.connect(), generate_mixed_cases(400, 3)
    con.register("training", cases)
    con.execute(
        """CREATE MINING STRUCTURE s (id LONG KEY, X DOUBLE CONTINUOUS, Label TEXT DISCRETE);
        ALTER MINING STRUCTURE s ADD MINING MODEL m (id, X AS source, Label AS dmx_state_1, Label AS y PREDICT)
        USING Microsoft_Logistic_Regression; INSERT INTO MINING STRUCTURE s FROM training"""
    )
    return Example(
        con, cases.select(["id", "X", "Label"]).rename_columns(["id", "source", "dmx_state_1"]), ["y"]
    )


def train_special_capitals():
    training = {"x": ["ΟΔΟΣ", "οδος", "İ", "É", "e"] * 20, "y": list("abcde") * 20}
    cases = {"x": ["οδοσ", "ΟΔΟΣ ", "οδος", "i", "İ", "I", "é", "É", "E", "e\u00a0", " e"]}
    return _train_small("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", BAYES, training, cases)


def train_normalization_forms():
    """Each state is trained in one Unicode normalization form, and scored in both."""
    states = ["Zürich", normalize("NFD", "Genève"), "İzmir", "서울", "Zurich"]
    training = {"x": states * 20, "y": list("abcde") * 20}
    cases = {"x": [normalize(form, state) for state in (*states, "GENÈVE ") for form in ("NFC", "NFD")]}
    return _train_small("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", BAYES, training, cases)


def train_partly_composed_text():
    """Vietnamese text from Windows is neither NFC nor NFD."""
    training = {"x": ["a", "b", "Vi\u00ea\u0323t"] * 20, "y": list("abc") * 20}
    return _train_small("x TEXT DISCRETE, y TEXT DISCRETE PREDICT", BAYES, training)


def train_millisecond_thresholds(content_type, algorithm):
    """Every timestamp lies on a split threshold or a bucket edge."""
    steps = np.arange(40).repeat(12)
    training = {
        "x": np.datetime64("2024-03-01T08:00:00", "us") + steps.astype("timedelta64[ms]"),
        "y": steps % 2,
    }
    return _train_small(f"x DATE {content_type}, y LONG DISCRETE PREDICT", algorithm, training)


EDGE_CASES = {
    "milliseconds, tree": partial(train_millisecond_thresholds, "CONTINUOUS", f"{TREES} (SCORE_METHOD = 1)"),
    "milliseconds, buckets": partial(train_millisecond_thresholds, "DISCRETIZED(EQUAL_AREAS, 40)", BAYES),
    "deep tree": train_deep_tree,
    "bounded tree, double": partial(train_bounded_tree, "DOUBLE"),
    "bounded tree, long": partial(train_bounded_tree, "LONG"),
    "extremes, logistic": partial(train_for_extreme_inputs, LOGISTIC),
    "extremes, network": partial(train_for_extreme_inputs, NETWORK),
    "extremes, tree": partial(train_for_extreme_inputs, TREES),
    "extremes, em": partial(train_for_extreme_inputs, f"{CLUSTERS} (CLUSTER_COUNT = 2)"),
    "outliers among three states": train_three_states_for_outliers,
    "training outlier of 1e12, k-means": partial(train_with_outlier, K_MEANS, 1e12),
    "training outlier of 1e9, k-means": partial(train_with_outlier, K_MEANS, 1e9),
    "training outlier, em": partial(train_with_outlier, CLUSTERS, 1e8),
    "training outlier, network": partial(train_with_outlier, NETWORK, 1e12),
    "training outlier, tree": partial(train_with_outlier, TREES, 1e12),
    "sparse, tree": partial(train_sparse_columns, TREES, "CONTINUOUS", "CONTINUOUS"),
    "sparse, bayes": partial(
        train_sparse_columns, f"{BAYES} (MINIMUM_DEPENDENCY_PROBABILITY = 0)", "DISCRETIZED", "DISCRETE"
    ),
    "sparse, network": partial(train_sparse_columns, NETWORK, "CONTINUOUS", "DISCRETE"),
    "sparse, em": partial(
        train_sparse_columns, f"{CLUSTERS} (CLUSTER_COUNT = 2)", "DISCRETIZED", "CONTINUOUS"
    ),
    "no state in a cluster, em": partial(train_cluster_without_target, 1, 36, "DISCRETE"),
    "no state in a cluster, k-means": partial(train_cluster_without_target, 3, 36, "DISCRETE"),
    "no number in a cluster, em": partial(train_cluster_without_target, 1, 300, "CONTINUOUS"),
    "unmodelled target": train_unmodelled_target,
    "half-integer means": train_half_integer_means,
    "tie": train_tied_states,
    "one state, bayes": partial(train_single_state, BAYES),
    "one state, network": partial(train_single_state, NETWORK),
    "one state, em": partial(train_single_state, CLUSTERS),
    "aliases": train_aliased_columns,
    "special capitals": train_special_capitals,
    "accents": train_normalization_forms,
    "partly composed": train_partly_composed_text,
}
